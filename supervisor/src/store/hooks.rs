//! How far mailboxes have been read, and what the built-in hooks look up.

use anyhow::Result;
use rusqlite::params;
use serde_json::Value;

use super::sessions::Session;
use super::{Tx, json};

#[derive(Clone, Copy)]
pub struct Cursor {
    pub validity: u32,
    pub last_uid: u32,
}

pub fn cursor(tx: &Tx, mailbox: &str) -> Result<Option<Cursor>> {
    let sql = "SELECT validity, last_uid FROM mail_cursors WHERE mailbox = ?";
    tx.one(sql, [mailbox], |row| Ok(Cursor { validity: row.get(0)?, last_uid: row.get(1)? }))
}

pub fn save_cursor(tx: &Tx, mailbox: &str, cursor: Cursor) -> Result<()> {
    tx.change("REPLACE INTO mail_cursors VALUES (?, ?, ?)", params![mailbox, cursor.validity, cursor.last_uid])
        .map(drop)
}

/// The owner's side of the conversation that the latest reset ended, newest first.
pub fn ended_conversation(tx: &Tx, session: &Session, limit: u32) -> Result<Vec<Value>> {
    let sql = "SELECT ifnull(brief, body) AS body FROM transcript WHERE session = ? AND epoch = ? - 1
        AND profile = 'owner' AND body ->> 'role' IN ('user', 'assistant') ORDER BY id DESC LIMIT ?";
    tx.all(sql, params![session.id, session.epoch, limit], |row| json(row, "body"))
}
