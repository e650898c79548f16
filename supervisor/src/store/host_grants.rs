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

pub fn covers(tx: &Tx, session: &Session, host: &str, port: u16) -> Result<bool> {
    let sql =
        "SELECT 1 FROM host_grants WHERE agent = ? AND host = ? AND port = ? AND (session IS NULL OR session = ?)";
    Ok(tx.one(sql, params![session.key.agent(), host, port, session.id], |_| Ok(()))?.is_some())
}

pub fn list(tx: &Tx) -> Result<Vec<HostGrant>> {
    tx.all("SELECT id, agent, host, port FROM host_grants WHERE session IS NULL ORDER BY agent, host", [], |row| {
        Ok(HostGrant { id: row.get(0)?, agent: row.get(1)?, host: row.get(2)?, port: row.get(3)? })
    })
}

pub fn revoke(tx: &Tx, id: &str) -> Result<bool> {
    Ok(tx.change("DELETE FROM host_grants WHERE id = ?", [id])? > 0)
}
