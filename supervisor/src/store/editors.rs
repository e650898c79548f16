//! What is attached to a session, where its messages came from, and how editors find it.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use openclaw_backends::Message;
use openclaw_protocol::session_key::SessionKey;
use rusqlite::params;
use serde_json::{Value, json};

use super::inbox::InboxId;
use super::sessions::{self, Session};
use super::transcript::Entry;
use super::{Json, Tx};
use crate::inbox::Route;

/// What can be attached to a session.
pub enum Place<'a> {
    Chat(&'a Route),
    /// By the session that the thread began with.
    Editor(&'a Session),
}

impl Place<'_> {
    fn name(&self) -> String {
        match self {
            Self::Chat(Route { channel, account, chat }) => {
                format!("chat:{}", json!([channel, account, chat.id, chat.thread]))
            }
            Self::Editor(session) => format!("editor:{}", session.uuid),
        }
    }
}

pub fn attach(tx: &Tx, place: &Place, session: &Session) -> Result<()> {
    tx.change("REPLACE INTO attached VALUES (?, ?)", params![place.name(), session.id]).map(drop)
}

/// Whether it was attached.
pub fn detach(tx: &Tx, place: &Place) -> Result<bool> {
    Ok(tx.change("DELETE FROM attached WHERE place = ?", [place.name()])? > 0)
}

pub fn attached(tx: &Tx, place: &Place) -> Result<Option<Session>> {
    tx.one(
        "SELECT sessions.* FROM attached JOIN sessions ON id = session WHERE place = ?",
        [place.name()],
        sessions::read,
    )
}

pub fn record_provenance(tx: &Tx, key: &SessionKey, turn: InboxId, provenance: &Value) -> Result<()> {
    let sql = "INSERT INTO provenance SELECT id, ?, ? FROM sessions WHERE key = ?";
    tx.change(sql, params![turn, Json(provenance), key.as_str()]).map(drop)
}

/// Gives each message that opened a turn its `provenance`. `entries` are in order.
pub fn add_provenance(tx: &Tx, session: &Session, entries: &mut [Entry]) -> Result<()> {
    if tx.one("SELECT 1 FROM provenance WHERE session = ?", [session.id], |_| Ok(()))?.is_none() {
        return Ok(());
    }
    let sql =
        "SELECT min(t.id), p.body AS body FROM json_each(?) AS entry CROSS JOIN transcript t ON t.id = entry.value
        CROSS JOIN provenance p USING (session, turn) GROUP BY turn";
    let ids: Vec<_> = entries.iter().map(|entry| entry.id).collect();
    let read = |row: &rusqlite::Row| Ok((row.get(0)?, super::json(row, "body")?));
    let mut found: HashMap<i64, Value> = tx.all(sql, [Json(ids)], read)?.into_iter().collect();
    for entry in entries.iter_mut().filter(|entry| entry.body["role"] == "user") {
        if let Some(provenance) = found.remove(&entry.id) {
            entry.body["provenance"] = provenance;
        }
    }
    Ok(())
}

/// Sessions in which something was said, newest first, without subagents. With `folder`, those that work there.
pub fn spoken_in(tx: &Tx, folder: Option<&Path>, limit: u32, offset: u32) -> Result<Vec<Session>> {
    let sql = "SELECT * FROM sessions WHERE EXISTS (SELECT 1 FROM transcript WHERE session = sessions.id)
        AND key NOT GLOB 'agent:*:subagent:*'
        AND (?1 IS NULL OR ?1 IN (setup ->> 'editorFolder', setup ->> 'workspace'))
        ORDER BY updated_at DESC, id DESC LIMIT ?2 OFFSET ?3";
    tx.all(sql, params![folder.map(Path::to_string_lossy), limit, offset], sessions::read)
}

/// At most two, which is enough to tell that the start is ambiguous.
pub fn with_uuid_starting(tx: &Tx, start: &str) -> Result<Vec<Session>> {
    let sql = "SELECT * FROM sessions WHERE uuid >= lower(?1) AND uuid < lower(?1) || char(0x10ffff) LIMIT 2";
    tx.all(sql, [start], sessions::read)
}

pub fn with_mcp_servers(tx: &Tx) -> Result<Vec<Session>> {
    let sql = "SELECT * FROM sessions INDEXED BY sessions_with_servers WHERE setup -> 'mcpServers' IS NOT NULL
        ORDER BY updated_at";
    tx.all(sql, [], sessions::read)
}

pub fn first_message(tx: &Tx, session: &Session) -> Result<Option<Message>> {
    let sql = "SELECT ifnull(brief, body) AS body FROM transcript
        WHERE session = ? AND epoch = ? AND turn IS NOT NULL ORDER BY id LIMIT 1";
    tx.one(sql, params![session.id, session.epoch], |row| super::json(row, "body"))
}

/// Hands a session to another agent, without the hosts that were opened to the first.
pub fn rekey(tx: &Tx, session: &mut Session, key: SessionKey) -> Result<()> {
    tx.change("UPDATE sessions SET key = ? WHERE id = ?", params![key.as_str(), session.id])?;
    tx.change("DELETE FROM host_grants WHERE session = ?", [session.id])?;
    session.key = key;
    Ok(())
}

/// The chat that wrote to the session last.
pub fn last_route(tx: &Tx, key: &SessionKey) -> Result<Option<Route>> {
    let sql = "SELECT envelope -> '$.origin.route' AS route FROM inbox
        WHERE session_key = ? AND route IS NOT NULL ORDER BY id DESC LIMIT 1";
    tx.one(sql, [key.as_str()], |row| super::json(row, "route"))
}
