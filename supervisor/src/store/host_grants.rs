//! Hosts that a person allowed an agent to reach.

use anyhow::Result;
use rusqlite::params;

use super::Tx;
use super::sessions::Session;
use crate::random;

pub struct HostGrant {
    pub id: String,
    pub agent: String,
    pub host: String,
    pub port: u16,
}

/// For this conversation, or `always` for its agent.
pub fn add(tx: &Tx, session: &Session, always: bool, host: &str, port: u16) -> Result<()> {
    let row = params![random::uuid(), session.key.agent(), host, port, (!always).then_some(session.id)];
    tx.change("INSERT INTO host_grants VALUES (?, ?, ?, ?, ?)", row).map(drop)
}

/// A grant to the session's agent counts only if each agent in `above` has one too.
pub fn covers(tx: &Tx, session: &Session, above: &[String], host: &str, port: u16) -> Result<bool> {
    let sql = "SELECT 1 FROM host_grants WHERE agent = ? AND host = ? AND port = ? AND session IS ?";
    let has = |agent: &str, session: Option<i64>| -> Result<bool> {
        Ok(tx.one(sql, params![agent, host, port, session], |_| Ok(()))?.is_some())
    };
    let mut agents = above.iter().map(String::as_str).chain([session.key.agent()]);
    Ok(has(session.key.agent(), Some(session.id))?
        || agents.try_fold(true, |all, id| has(id, None).map(|it| all && it))?)
}

pub fn list(tx: &Tx) -> Result<Vec<HostGrant>> {
    tx.all("SELECT id, agent, host, port FROM host_grants WHERE session IS NULL ORDER BY agent, host", [], |row| {
        Ok(HostGrant { id: row.get(0)?, agent: row.get(1)?, host: row.get(2)?, port: row.get(3)? })
    })
}

pub fn revoke(tx: &Tx, id: &str) -> Result<bool> {
    Ok(tx.change("DELETE FROM host_grants WHERE id = ?", [id])? > 0)
}
