//! The events that wait for hooks, how far mailboxes have been read, and what the built-in hooks look up.

use anyhow::Result;
use openclaw_protocol::session_key::SessionKey;
use rusqlite::params;
use serde_json::Value;

use super::{Json, Tx, json};
use crate::hooks::Event;

#[derive(Clone, Copy)]
pub struct Cursor {
    pub validity: u32,
    pub last_uid: u32,
}

/// False if `most` are waiting for that hook already.
pub fn push_event(tx: &Tx, hook: &str, event: &Event, most: u32) -> Result<bool> {
    let sql = "INSERT INTO hook_events (hook, event) SELECT ?1, ?2
        WHERE (SELECT count(*) FROM hook_events WHERE hook = ?1) < ?3";
    Ok(tx.change(sql, params![hook, Json(event), most])? > 0)
}

/// The hook's oldest event with its id, and whether an earlier process had begun on it.
pub fn claim_event(tx: &Tx, hook: &str) -> Result<Option<(i64, bool, Event)>> {
    let sql = "UPDATE hook_events SET attempts = attempts + 1
        WHERE id = (SELECT min(id) FROM hook_events WHERE hook = ?) RETURNING id, attempts > 1, event";
    tx.one(sql, [hook], |row| Ok((row.get(0)?, row.get(1)?, json(row, "event")?)))
}

pub fn remove_event(tx: &Tx, id: i64) -> Result<()> {
    tx.change("DELETE FROM hook_events WHERE id = ?", [id]).map(drop)
}

pub fn remove_events_of_type(tx: &Tx, kind: &str) -> Result<()> {
    tx.change("DELETE FROM hook_events WHERE event ->> '$.json.type' = ?", [kind]).map(drop)
}

pub fn with_events(tx: &Tx) -> Result<Vec<String>> {
    tx.all("SELECT DISTINCT hook FROM hook_events", [], |row| row.get(0))
}

pub fn cursor(tx: &Tx, mailbox: &str) -> Result<Option<Cursor>> {
    let sql = "SELECT validity, last_uid FROM mail_cursors WHERE mailbox = ?";
    tx.one(sql, [mailbox], |row| Ok(Cursor { validity: row.get(0)?, last_uid: row.get(1)? }))
}

pub fn save_cursor(tx: &Tx, mailbox: &str, cursor: Cursor) -> Result<()> {
    tx.change("REPLACE INTO mail_cursors VALUES (?, ?, ?)", params![mailbox, cursor.validity, cursor.last_uid])
        .map(drop)
}

/// What the owner said and was answered before the reset that opened `epoch`, newest first. Jobs and beats are left out,
/// and so are turns whose sender is no longer on record. Turn 0 is what was imported.
pub fn ended_conversation(tx: &Tx, key: &SessionKey, epoch: u32, limit: u32) -> Result<Vec<Value>> {
    let sql = "SELECT ifnull(brief, body) AS body FROM transcript
        WHERE session = (SELECT id FROM sessions WHERE key = ?) AND epoch = ? - 1
        AND profile = 'owner' AND body ->> 'role' IN ('user', 'assistant')
        AND (turn = 0 OR EXISTS
            (SELECT 1 FROM inbox WHERE inbox.id = transcript.turn AND envelope ->> '$.origin.from' IS NOT 'delegate'))
        ORDER BY id DESC LIMIT ?";
    tx.all(sql, params![key.as_str(), epoch, limit], |row| json(row, "body"))
}
