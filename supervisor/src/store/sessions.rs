//! Sessions, and the handles of their conversations with CLIs.

use anyhow::{Context, Result};
use openclaw_backends::Usage;
use openclaw_protocol::session_key::SessionKey;
use rusqlite::{Row, params};

use super::{Json, Tx, json, named, transcript};
use crate::clock::{self, Millis};
use crate::lanes::QueueSettings;
use crate::random;
use crate::sessions::Setup;

#[derive(Debug, Clone)]
pub struct Session {
    pub id: i64,
    pub key: SessionKey,
    /// OpenClaw's `sessionId`.
    pub uuid: String,
    pub epoch: u32,
    pub label: Option<String>,
    /// What `/model` chose.
    pub model: Option<String>,
    /// What `/queue` chose.
    pub queue: QueueSettings,
    pub setup: Setup,
    pub input_tokens: i64,
    pub output_tokens: i64,
    pub aborted_last_run: bool,
    pub created_at: Millis,
    pub updated_at: Millis,
    pub last_turn_at: Option<Millis>,
}

#[derive(Default)]
pub struct Filter {
    pub agent: Option<String>,
    pub search: Option<String>,
}

const MATCHES: &str = "(?1 IS NULL OR instr(key, 'agent:' || ?1 || ':') = 1)
    AND (?2 IS NULL OR instr(lower(key || ' ' || uuid || ' ' || ifnull(label, '')), lower(?2)))";

pub(super) fn read(row: &Row) -> rusqlite::Result<Session> {
    Ok(Session {
        id: row.get("id")?,
        key: named(row, "key")?,
        uuid: row.get("uuid")?,
        epoch: row.get("epoch")?,
        label: row.get("label")?,
        model: row.get("model")?,
        queue: json(row, "queue")?,
        setup: json(row, "setup")?,
        input_tokens: row.get("input_tokens")?,
        output_tokens: row.get("output_tokens")?,
        aborted_last_run: row.get("aborted_last_run")?,
        created_at: row.get("created_at")?,
        updated_at: row.get("updated_at")?,
        last_turn_at: row.get("last_turn_at")?,
    })
}

pub fn find(tx: &Tx, key: &SessionKey) -> Result<Option<Session>> {
    tx.one("SELECT * FROM sessions WHERE key = ?", [key.as_str()], read)
}

pub fn find_by_uuid_or_label(tx: &Tx, name: &str) -> Result<Option<Session>> {
    // The plus keeps the planner from walking all sessions by age.
    tx.one("SELECT * FROM sessions WHERE uuid = ?1 OR label = ?1 ORDER BY +updated_at DESC", [name], read)
}

/// A new thread starts with the model and queue settings of its parent.
pub fn open(tx: &Tx, key: &SessionKey) -> Result<Session> {
    if let Some(session) = find(tx, key)? {
        return Ok(session);
    }
    let parent = key.parent().map(|parent| find(tx, &parent)).transpose()?.flatten();
    let (model, queue) = parent.map(|parent| (parent.model, parent.queue)).unwrap_or_default();
    let sql = "INSERT INTO sessions (key, uuid, model, queue, created_at, updated_at) VALUES (?1, ?2, ?3, ?4, ?5, ?5) RETURNING *";
    tx.one(sql, params![key.as_str(), random::uuid(), model, Json(queue), clock::now()], read)?
        .context("no session was made")
}

/// Newest first.
pub fn list(tx: &Tx, filter: &Filter, limit: u32, offset: u32) -> Result<Vec<Session>> {
    let sql = format!("SELECT * FROM sessions WHERE {MATCHES} ORDER BY updated_at DESC LIMIT ?3 OFFSET ?4");
    tx.all(&sql, params![filter.agent, filter.search, limit, offset], read)
}

pub fn count(tx: &Tx, filter: &Filter) -> Result<u32> {
    let count = |row: &Row| row.get(0);
    let counted = match (&filter.agent, &filter.search) {
        (None, None) => tx.one("SELECT count(*) FROM sessions", [], count),
        (Some(agent), None) => {
            let sql = "SELECT count(*) FROM sessions WHERE key > 'agent:' || ?1 || ':' AND key < 'agent:' || ?1 || ';'";
            tx.one(sql, [agent], count)
        }
        (agent, search) => tx.one(&format!("SELECT count(*) FROM sessions WHERE {MATCHES}"), [agent, search], count),
    };
    Ok(counted?.unwrap_or_default())
}

pub fn save_choices(tx: &Tx, session: &Session) -> Result<()> {
    let sql = "UPDATE sessions SET label = ?, model = ?, queue = ?, setup = ?, updated_at = ? WHERE id = ?";
    let Session { label, model, queue, setup, id, .. } = session;
    tx.change(sql, params![label, model, Json(queue), Json(setup), clock::now(), id]).map(drop)
}

pub fn record_turn(tx: &Tx, key: &SessionKey, usage: Usage, aborted: bool) -> Result<()> {
    let tokens = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
    let input = tokens(usage.total_tokens.saturating_sub(usage.output));
    let sql = "UPDATE sessions SET input_tokens = input_tokens + ?1, output_tokens = output_tokens + ?2,
        aborted_last_run = ?3, updated_at = ?4, last_turn_at = ?4 WHERE key = ?5";
    tx.change(sql, params![input, tokens(usage.output), aborted, clock::now(), key.as_str()]).map(drop)
}

/// Opens a new epoch. The transcript stays whole, but no model sees what came before.
pub fn reset(tx: &Tx, session: &mut Session, reason: &str) -> Result<()> {
    let sql = "UPDATE sessions SET epoch = epoch + 1, input_tokens = 0, output_tokens = 0, last_turn_at = NULL,
        updated_at = ? WHERE id = ? RETURNING *";
    *session = tx.one(sql, params![clock::now(), session.id], read)?.context("the session is gone")?;
    tx.change("DELETE FROM conversations WHERE session = ?", [session.id])?;
    tx.change("DELETE FROM host_grants WHERE session = ?", [session.id])?;
    transcript::mark_reset(tx, session, reason)
}

/// Sessions that are too old, or beyond the newest `keep`, and that no chat is bound to. Subagents give way first.
pub fn stale(tx: &Tx, before: Millis, keep: u32) -> Result<Vec<Session>> {
    let surplus = "OR id IN
        (SELECT id FROM sessions ORDER BY key GLOB 'agent:*:subagent:*', updated_at DESC LIMIT -1 OFFSET ?2)";
    // Finding those sorts every session.
    let surplus = if count(tx, &Filter::default())? > keep { surplus } else { "AND ?2" };
    let sql = format!(
        "SELECT * FROM sessions WHERE (updated_at < ?1 {surplus}) AND key NOT GLOB 'agent:*:acp:binding:*'
        AND id NOT IN (SELECT session FROM attached WHERE place GLOB 'chat:*')"
    );
    tx.all(&sql, params![before, keep], read)
}

/// Of the `limit` sessions that follow the id `after`, those whose first entry is from before then. Also returns the
/// last id that was looked at.
pub fn begun_before(tx: &Tx, before: Millis, after: i64, limit: u32) -> Result<(Vec<Session>, Option<i64>)> {
    let sql = "SELECT max(id) FROM (SELECT id FROM sessions WHERE id > ? ORDER BY id LIMIT ?)";
    let last: Option<i64> = tx.one(sql, params![after, limit], |row| row.get(0))?.flatten();
    let sql = "SELECT * FROM sessions WHERE id > ? AND id <= ?
        AND (SELECT at FROM transcript WHERE session = sessions.id ORDER BY epoch, id LIMIT 1) < ?";
    Ok((tx.all(sql, params![after, last, before], read)?, last))
}

/// False, and nothing is deleted, if it has been used since `session` was read, or a message or task needs it.
pub fn delete(tx: &Tx, session: &Session) -> Result<bool> {
    let sql = "DELETE FROM sessions WHERE id = ? AND updated_at = ?
        AND NOT EXISTS (SELECT 1 FROM inbox WHERE session_key = sessions.key AND ended_at IS NULL)
        AND NOT EXISTS (SELECT 1 FROM tasks WHERE ended_at IS NULL AND sessions.key IN (session_key, owner_key))";
    Ok(tx.change(sql, params![session.id, session.updated_at])? > 0)
}

pub fn conversation(tx: &Tx, session: &Session, runtime: &str, profile: &str) -> Result<Option<String>> {
    let sql = "SELECT handle FROM conversations WHERE session = ? AND runtime = ? AND profile = ?";
    tx.one(sql, params![session.id, runtime, profile], |row| row.get(0))
}

/// Does nothing if the session was reset meanwhile.
pub fn save_conversation(tx: &Tx, session: &Session, runtime: &str, profile: &str, handle: &str) -> Result<()> {
    let sql = "REPLACE INTO conversations SELECT id, ?, ?, ? FROM sessions WHERE id = ? AND epoch = ?";
    tx.change(sql, params![runtime, profile, handle, session.id, session.epoch]).map(drop)
}

pub fn forget_conversation(tx: &Tx, session: &Session, runtime: &str, profile: &str) -> Result<()> {
    let sql = "DELETE FROM conversations WHERE session = ? AND runtime = ? AND profile = ?";
    tx.change(sql, params![session.id, runtime, profile]).map(drop)
}
