//! What was said in each session, in OpenClaw's message shape.

use anyhow::Result;
use openclaw_backends::Message;
use rusqlite::{Row, params};
use serde_json::{Value, json};

use super::inbox::InboxId;
use super::sessions::Session;
use super::{Json, Tx};
use crate::clock::{self, Millis};
use crate::redact;

pub struct Entry {
    pub id: i64,
    pub epoch: u32,
    pub at: Millis,
    pub is_reset: bool,
    /// A message, or the reason of a reset.
    pub body: Value,
}

pub struct Window<'a> {
    /// Only what was said under this profile.
    pub profile: Option<&'a str>,
    pub skip: u32,
    pub max_messages: u32,
    /// The newest message is returned even if it is larger.
    pub max_bytes: usize,
}

const INSERT: &str = "INSERT INTO transcript (session, epoch, turn, profile, at, body) VALUES (?, ?, ?, ?, ?, ?)";

pub fn append(tx: &Tx, session: &Session, turn: InboxId, profile: &str, message: &Message) -> Result<()> {
    let mut body = serde_json::to_value(message)?;
    redact::json(&mut body);
    tx.change(INSERT, params![session.id, session.epoch, turn, profile, clock::now(), Json(body)]).map(drop)
}

pub(super) fn mark_reset(tx: &Tx, session: &Session, reason: &str) -> Result<()> {
    let none = None::<i64>;
    tx.change(INSERT, params![session.id, session.epoch, none, none, clock::now(), Json(json!(reason))]).map(drop)
}

/// For a turn that will run again from its start.
pub fn forget_turn(tx: &Tx, session: &Session, turn: InboxId) -> Result<()> {
    let sql = "DELETE FROM transcript WHERE session = ? AND epoch = ? AND turn = ?";
    tx.change(sql, params![session.id, session.epoch, turn]).map(drop)
}

/// The latest messages since the last reset, oldest first.
pub fn recent(tx: &Tx, session: &Session, window: &Window) -> Result<Vec<Entry>> {
    let sql = "SELECT * FROM transcript WHERE session = ?1 AND epoch = ?2 AND turn IS NOT NULL
        AND (?3 IS NULL OR profile = ?3) ORDER BY id DESC LIMIT ?4 OFFSET ?5";
    let params = params![session.id, session.epoch, window.profile, window.max_messages, window.skip];
    let mut entries = up_to(tx, sql, params, window.max_bytes)?;
    entries.reverse();
    Ok(entries)
}

pub fn count(tx: &Tx, session: &Session) -> Result<u32> {
    let sql = "SELECT count(*) FROM transcript WHERE session = ? AND epoch = ?";
    let entries: u32 = tx.one(sql, params![session.id, session.epoch], |row| row.get(0))?.unwrap_or_default();
    Ok(entries.saturating_sub((session.epoch > 0).into()))
}

/// About `max_bytes` of the whole transcript, from just after the entry `(epoch, id)`.
pub fn page(tx: &Tx, session: &Session, after: (u32, i64), max_bytes: usize) -> Result<Vec<Entry>> {
    let sql = "SELECT * FROM transcript WHERE session = ? AND (epoch, id) > (?, ?) ORDER BY epoch, id";
    up_to(tx, sql, params![session.id, after.0, after.1], max_bytes)
}

fn up_to(tx: &Tx, sql: &str, params: impl rusqlite::Params, max_bytes: usize) -> Result<Vec<Entry>> {
    let mut statement = tx.prepare_cached(sql)?;
    let mut rows = statement.query(params)?;
    let (mut entries, mut bytes) = (Vec::new(), 0);
    while let Some(row) = rows.next()? {
        bytes += row.get_ref("body")?.as_bytes()?.len();
        if bytes > max_bytes && !entries.is_empty() {
            break;
        }
        entries.push(read(row)?);
    }
    Ok(entries)
}

fn read(row: &Row) -> rusqlite::Result<Entry> {
    Ok(Entry {
        id: row.get("id")?,
        epoch: row.get("epoch")?,
        at: row.get("at")?,
        is_reset: row.get::<_, Option<InboxId>>("turn")?.is_none(),
        body: super::json(row, "body")?,
    })
}
