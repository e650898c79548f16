//! Every decision of the gate.

use anyhow::Result;
use rusqlite::{Row, params};
use serde::Serialize;

use super::Tx;
use super::inbox::InboxId;
use crate::clock::Millis;
use crate::{metrics, redact};

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub id: i64,
    pub at_ms: Millis,
    #[serde(skip)]
    pub turn: Option<InboxId>,
    pub session_key: String,
    /// Whose message the agent was working on.
    pub asked_by: String,
    pub tool: String,
    pub subject: String,
    pub allowed: bool,
    /// A person, or the rule of the policy.
    pub decided_by: String,
    pub reason: String,
    pub approval_id: Option<String>,
    /// How it ended. An allowed call without one is still running.
    pub outcome: Option<String>,
}

fn read(row: &Row) -> rusqlite::Result<Record> {
    Ok(Record {
        id: row.get("id")?,
        at_ms: row.get("at")?,
        turn: row.get("turn")?,
        session_key: row.get("session_key")?,
        asked_by: row.get("asked_by")?,
        tool: row.get("tool")?,
        subject: row.get("subject")?,
        allowed: row.get("allowed")?,
        decided_by: row.get("decided_by")?,
        reason: row.get("reason")?,
        approval_id: row.get("approval")?,
        outcome: row.get("outcome")?,
    })
}

/// Returns the id that it was given.
pub fn insert(tx: &Tx, record: &Record) -> Result<i64> {
    let Record { at_ms, turn, session_key, asked_by, tool, allowed, decided_by, approval_id, .. } = record;
    let (subject, reason) = (redact::text(&record.subject), redact::text(&record.reason));
    let sql =
        "INSERT INTO audit (at, turn, session_key, asked_by, tool, subject, allowed, decided_by, reason, approval)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    tx.change(
        sql,
        params![at_ms, turn, session_key, asked_by, tool, subject, allowed, decided_by, reason, approval_id],
    )?;
    metrics::decided(tx, record);
    Ok(tx.last_insert_rowid())
}

pub fn conclude(tx: &Tx, id: i64, outcome: &str) -> Result<()> {
    let sql = "UPDATE audit SET outcome = ? WHERE id = ? RETURNING *";
    tx.one(sql, params![redact::text(outcome), id], read)?.iter().for_each(|record| metrics::concluded(tx, record));
    Ok(())
}

/// Gives `outcome` to each of the turn's permits that has none.
pub fn conclude_turn(tx: &Tx, turn: InboxId, outcome: &str) -> Result<()> {
    tx.change("UPDATE audit SET outcome = ? WHERE turn = ? AND allowed AND outcome IS NULL", params![outcome, turn])
        .map(drop)
}

pub fn permits_of(tx: &Tx, turn: InboxId) -> Result<Vec<Record>> {
    tx.all("SELECT * FROM audit WHERE turn = ? AND allowed ORDER BY id", [turn], read)
}

/// Newest first.
pub fn list(tx: &Tx, session_key: Option<&str>, before: Option<i64>, limit: u32) -> Result<Vec<Record>> {
    let of_session = if session_key.is_some() { "session_key = ?2" } else { "?2 IS NULL" };
    let sql = format!("SELECT * FROM audit WHERE id < ?1 AND {of_session} ORDER BY id DESC LIMIT ?3");
    tx.all(&sql, params![before.unwrap_or(i64::MAX), session_key, limit], read)
}
