//! What was said in each session, in OpenClaw's message shape.

use anyhow::Result;
use openclaw_backends::{Block, Message};
use openclaw_node::head_and_tail;
use rusqlite::{Row, params};
use serde_json::{Value, json};

use super::inbox::InboxId;
use super::models::{self, Checkpoint};
use super::sessions::Session;
use super::{Json, Tx};
use crate::clock::{self, Millis};
use crate::redact;

/// An entry's place in its session: its epoch and its id.
pub type Cursor = (u32, i64);

pub struct Entry {
    pub id: i64,
    pub epoch: u32,
    pub at: Millis,
    pub is_reset: bool,
    /// A message, or the reason of a reset.
    pub body: Value,
}

/// A text that is longer is cut in later turns, so that one message cannot push all others out of a model's view.
const MAX_RECALLED_CHARS: usize = 32_000;
/// Only this many of the latest messages keep their images.
const RECALLED_WITH_IMAGES: usize = 6;
const MAX_RECALLED_MESSAGES: u32 = 2000;
/// The embedded loop compacts long before these, so they cut only a history that another runtime has made.
const MAX_CONTEXT_MESSAGES: u32 = 10_000;
const MAX_CONTEXT_BYTES: usize = 96 << 20;
const APPEND: &str = "INSERT INTO transcript (session, epoch, turn, profile, at, brief, body, seq) VALUES
    (?1, ?2, ?3, ?4, ?5, ?6, ?7,
    1 + ifnull((SELECT seq FROM transcript WHERE session = ?1 AND epoch = ?2 ORDER BY id DESC LIMIT 1), 0))";

pub fn append(tx: &Tx, session: &Session, turn: InboxId, profile: &str, message: &Message) -> Result<()> {
    let mut body = serde_json::to_value(message)?;
    redact::json(&mut body);
    let text = body.to_string();
    let is_large = text.len() > MAX_RECALLED_CHARS || message.content().iter().any(|it| matches!(it, Block::Image(_)));
    let brief = is_large.then(|| shortened(body.clone(), false)).filter(|brief| *brief != body);
    tx.change(APPEND, params![session.id, session.epoch, turn, profile, clock::now(), brief.map(Json), text]).map(drop)
}

pub(super) fn mark_reset(tx: &Tx, session: &Session, reason: &str) -> Result<()> {
    models::forget_checkpoints(tx, session, None)?;
    let sql = "INSERT INTO transcript (session, epoch, at, body) VALUES (?, ?, ?, ?)";
    tx.change(sql, params![session.id, session.epoch, clock::now(), Json(reason)]).map(drop)
}

fn shortened(value: Value, keep_images: bool) -> Value {
    let inner = |value| shortened(value, keep_images);
    match value {
        Value::Object(_) if value["type"] == "image" && keep_images => value,
        Value::Object(_) if value["type"] == "image" => json!({"type": "text", "text": "[an image, no longer shown]"}),
        Value::Object(members) => {
            Value::Object(members.into_iter().map(|(key, member)| (key, inner(member))).collect())
        }
        Value::Array(items) => items.into_iter().map(inner).collect(),
        Value::String(text) if text.len() > MAX_RECALLED_CHARS => head_and_tail(&text, MAX_RECALLED_CHARS).into(),
        plain => plain,
    }
}

/// For a turn that will run again from its start.
pub fn forget_turn(tx: &Tx, session: &Session, turn: InboxId) -> Result<()> {
    models::forget_checkpoints(tx, session, Some(turn))?;
    let sql = "DELETE FROM transcript WHERE session = ?1 AND epoch = ?2 AND id > ifnull(
        (SELECT id FROM transcript WHERE session = ?1 AND epoch = ?2 AND turn IS NOT ?3 ORDER BY id DESC LIMIT 1), 0)";
    tx.change(sql, params![session.id, session.epoch, turn]).map(drop)
}

/// The latest messages since the last reset, oldest first. The newest is returned even if it is over `max_bytes`.
pub fn recent(tx: &Tx, session: &Session, skip: u32, max_messages: u32, max_bytes: usize) -> Result<Vec<Entry>> {
    let sql = "SELECT * FROM transcript WHERE session = ? AND epoch = ? AND turn IS NOT NULL
        ORDER BY id DESC LIMIT ? OFFSET ?";
    let mut entries = up_to(tx, sql, params![session.id, session.epoch, max_messages, skip], max_bytes, read)?;
    entries.reverse();
    Ok(entries)
}

/// The run id of each entry's turn, while the inbox has it.
pub fn run_ids(tx: &Tx, entries: &[Entry]) -> Result<Vec<Option<String>>> {
    let sql = "SELECT run_id FROM transcript t JOIN inbox i ON i.id = t.turn WHERE t.id = ?";
    entries.iter().map(|entry| tx.one(sql, [entry.id], |row| row.get(0))).collect()
}

/// The embedded loop's history: the checkpoint's messages and all that came after them, whole.
pub fn context(tx: &Tx, session: &Session, profile: &str, checkpoint: Option<Checkpoint>) -> Result<Vec<Message>> {
    let (mut messages, after) = checkpoint.map(|it| (it.messages, it.upto)).unwrap_or_default();
    let sql = "SELECT body FROM transcript WHERE session = ? AND epoch = ? AND profile = ? AND id > ? ORDER BY id DESC LIMIT ?";
    let params = params![session.id, session.epoch, profile, after, MAX_CONTEXT_MESSAGES];
    let newest_first = up_to(tx, sql, params, MAX_CONTEXT_BYTES, |row| super::json::<Message>(row, "body"))?;
    messages.extend(newest_first.into_iter().rev());
    Ok(messages)
}

/// The messages since `runtime` last spoke, or all of them, oldest first. The flag is false if they did not all fit.
pub fn unseen_by(
    tx: &Tx,
    session: &Session,
    profile: &str,
    runtime: Option<&str>,
    max_bytes: usize,
) -> Result<(Vec<Message>, bool)> {
    let sql = "SELECT ifnull(brief, body) AS body FROM transcript WHERE session = ? AND epoch = ? AND profile = ?
        ORDER BY id DESC";
    let mut statement = tx.prepare_cached(sql)?;
    let mut rows = statement.query(params![session.id, session.epoch, profile])?;
    let (mut messages, mut bytes) = (Vec::new(), 0);
    while let Some(row) = rows.next()?.filter(|_| bytes <= max_bytes) {
        let message = super::json(row, "body")?;
        if matches!(&message, Message::Assistant(said) if runtime.is_some() && said.runtime.as_deref() == runtime) {
            break;
        }
        bytes += row.get_ref("body")?.as_bytes()?.len();
        messages.push(message);
    }
    messages.reverse();
    Ok((messages, bytes <= max_bytes))
}

/// The profile of the session's latest turn.
pub fn last_profile(tx: &Tx, session: &Session) -> Result<Option<String>> {
    let sql =
        "SELECT profile FROM transcript WHERE session = ? AND turn IS NOT NULL ORDER BY epoch DESC, id DESC LIMIT 1";
    tx.one(sql, [session.id], |row| row.get(0))
}

pub fn last_row(tx: &Tx, session: &Session, profile: &str) -> Result<Option<i64>> {
    let sql = "SELECT id FROM transcript WHERE session = ? AND epoch = ? AND profile = ? ORDER BY id DESC LIMIT 1";
    tx.one(sql, params![session.id, session.epoch, profile], |row| row.get(0))
}

/// For a runtime that cannot compact: the end of the conversation under one profile, oldest first. Images do not count as bytes.
pub fn recall(tx: &Tx, session: &Session, profile: &str, max_bytes: usize) -> Result<Vec<Message>> {
    let sql = "SELECT id, epoch, turn, at, ifnull(brief, body) AS body FROM transcript
        WHERE session = ? AND epoch = ? AND profile = ? ORDER BY id DESC LIMIT ?";
    let mut entries =
        up_to(tx, sql, params![session.id, session.epoch, profile, MAX_RECALLED_MESSAGES], max_bytes, read)?;
    for entry in entries.iter_mut().take(RECALLED_WITH_IMAGES) {
        let sql = "SELECT body FROM transcript WHERE id = ? AND brief IS NOT NULL";
        if let Some(whole) = tx.one(sql, [entry.id], |row| super::json(row, "body"))? {
            entry.body = shortened(whole, true);
        }
    }
    entries.into_iter().rev().map(|entry| Ok(serde_json::from_value(entry.body)?)).collect()
}

/// The messages since the last reset.
pub fn count(tx: &Tx, session: &Session) -> Result<u32> {
    let sql = "SELECT 1 + (SELECT seq FROM transcript WHERE session = ?1 AND epoch = ?2 ORDER BY id DESC LIMIT 1)
        - (SELECT seq FROM transcript WHERE session = ?1 AND epoch = ?2 AND turn IS NOT NULL ORDER BY id LIMIT 1)";
    Ok(tx.one(sql, params![session.id, session.epoch], |row| row.get(0))?.flatten().unwrap_or(0))
}

/// At most about `max_bytes` of the whole transcript, from just after the entry `after`. It is empty only at the end.
pub fn page(tx: &Tx, session: &Session, after: Cursor, max_bytes: usize) -> Result<Vec<Entry>> {
    // SQLite would not seek to a pair of epoch and id, but walk the epoch from its start.
    let sql = "SELECT * FROM transcript WHERE session = ?1 AND epoch = ?2 AND id > ?3
        UNION ALL SELECT * FROM transcript WHERE session = ?1 AND epoch > ?2 ORDER BY epoch, id";
    up_to(tx, sql, params![session.id, after.0, after.1], max_bytes, read)
}

/// The first and the last entry of the turns that ended before then. The latest turn is never among them.
pub fn expired(tx: &Tx, session: &Session, before: Millis) -> Result<Option<(Cursor, Cursor)>> {
    let find = |rest: &str, values: &[&dyn rusqlite::ToSql]| {
        let sql = format!("SELECT epoch, id, turn FROM transcript WHERE session = ? {rest} LIMIT 1");
        let read = |row: &Row| Ok(((row.get(0)?, row.get(1)?), row.get::<_, Option<InboxId>>(2)?));
        tx.one(&sql, &*[params![session.id], values].concat(), read)
    };
    let newer = find("AND at >= ? ORDER BY epoch, id", params![before])?;
    let latest = find("ORDER BY epoch DESC, id DESC", &[])?;
    let Some(((epoch, id), turn)): Option<(Cursor, _)> = newer.or(latest) else { return Ok(None) };
    // All that was imported has turn 0.
    let in_its_epoch =
        find("AND epoch = ? AND id < ? AND (turn IS NOT ? OR turn = 0) ORDER BY id DESC", params![epoch, id, turn])?;
    let last = in_its_epoch.or(find("AND epoch < ? ORDER BY epoch DESC, id DESC", params![epoch])?);
    Ok(find("ORDER BY epoch, id", &[])?.zip(last).map(|((first, _), (last, _))| (first, last)))
}

/// Removes the entries up to `last`, and what belongs to them.
pub fn forget_until(tx: &Tx, session: &Session, last: Cursor) -> Result<()> {
    let values = params![session.id, last.0, last.1];
    let entries = "transcript WHERE session = ?1 AND epoch <= ?2 AND (epoch < ?2 OR id <= ?3)";
    tx.change(&format!("DELETE FROM provenance WHERE session = ?1 AND turn IN (SELECT turn FROM {entries})"), values)?;
    tx.change(&format!("DELETE FROM {entries}"), values)?;
    // The id of a removed entry may be given out again.
    tx.change("UPDATE checkpoints SET upto = 0 WHERE session = ? AND epoch = ? AND upto <= ?", values).map(drop)
}

fn up_to<T>(
    tx: &Tx,
    sql: &str,
    params: &[&dyn rusqlite::ToSql],
    max_bytes: usize,
    read: fn(&Row) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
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
