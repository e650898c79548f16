//! Where sessions work, and the commands that can outlive their calls.

use anyhow::Result;
use openclaw_node::RunState;
use openclaw_protocol::session_key::SessionKey;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::inbox::InboxId;
use super::sessions::Session;
use super::{Json, Tx, json};
use crate::clock::{self, Millis};
use crate::places::NodeRef;

const KEPT_PER_SESSION: u32 = 32;
const KEPT_FOR: Millis = 7 * 24 * 3600 * 1000;
const COLUMNS: &str = "id, audit, turn, session, profile, command, remote, started_at, deadline, seen, stopping";

#[derive(PartialEq)]
pub struct Pin {
    pub epoch: u32,
    pub node: String,
}

#[derive(Debug, Clone)]
pub struct Run {
    pub id: String,
    /// The row of its permit.
    pub audit: i64,
    /// The turn that waits for it.
    pub turn: Option<InboxId>,
    pub session: i64,
    pub profile: String,
    pub command: String,
    pub remote: Option<RunKey>,
    pub started_at: Millis,
    pub deadline: Millis,
    pub seen: i64,
    pub stopping: bool,
}

/// What a node's journal knows a run by.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunKey {
    pub node: NodeRef,
    pub run_id: String,
}

pub fn pin_of(tx: &Tx, session: &Session, selector: &str) -> Result<Option<Pin>> {
    let sql = "SELECT epoch, node FROM session_nodes WHERE session = ? AND selector = ?";
    tx.one(sql, params![session.id, selector], |row| Ok(Pin { epoch: row.get(0)?, node: row.get(1)? }))
}

/// Replaces the pin `seen`, unless another choice has come first. Returns the node that holds.
pub fn repin(tx: &Tx, session: &Session, selector: &str, seen: Option<Pin>, node: String) -> Result<String> {
    if let Some(first) = pin_of(tx, session, selector)?.filter(|pin| Some(pin) != seen.as_ref()) {
        return Ok(first.node);
    }
    let row = params![session.id, selector, session.epoch, node];
    tx.change("INSERT OR REPLACE INTO session_nodes VALUES (?, ?, ?, ?)", row)?;
    Ok(node)
}

fn read(row: &Row) -> rusqlite::Result<Run> {
    Ok(Run {
        id: row.get("id")?,
        audit: row.get("audit")?,
        turn: row.get("turn")?,
        session: row.get("session")?,
        profile: row.get("profile")?,
        command: row.get("command")?,
        remote: json(row, "remote")?,
        started_at: row.get("started_at")?,
        deadline: row.get("deadline")?,
        seen: row.get("seen")?,
        stopping: row.get("stopping")?,
    })
}

pub fn insert(tx: &Tx, run: &Run) -> Result<()> {
    let Run { id, audit, turn, session, profile, command, remote, started_at, deadline, .. } = run;
    let row = params![id, audit, turn, session, profile, command, Json(remote), started_at, deadline];
    tx.change(&format!("INSERT INTO runs ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0, 0)"), row).map(drop)
}

pub fn remove(tx: &Tx, id: &str) -> Result<()> {
    tx.change("DELETE FROM runs WHERE id = ?", [id]).map(drop)
}

pub fn detach(tx: &Tx, id: &str) -> Result<()> {
    tx.change("UPDATE runs SET turn = NULL WHERE id = ?", [id]).map(drop)
}

pub fn mark_stopping(tx: &Tx, id: &str) -> Result<()> {
    tx.change("UPDATE runs SET stopping = 1 WHERE id = ?", [id]).map(drop)
}

pub fn mark_all_stopping(tx: &Tx, session: &SessionKey) -> Result<()> {
    let sql =
        "UPDATE runs SET stopping = 1 WHERE ended_at IS NULL AND session = (SELECT id FROM sessions WHERE key = ?)";
    tx.change(sql, [session.to_string()]).map(drop)
}

/// Keeps the result, and forgets older ones.
pub fn end(tx: &Tx, run: &Run, result: &RunState) -> Result<()> {
    let now = clock::now();
    tx.change("UPDATE runs SET ended_at = ?, result = ? WHERE id = ?", params![now, Json(result), run.id])?;
    tx.change("DELETE FROM runs WHERE ended_at < ?", [now - KEPT_FOR])?;
    let forget = "DELETE FROM runs WHERE id IN
        (SELECT id FROM runs WHERE session = ? AND ended_at IS NOT NULL ORDER BY ended_at DESC LIMIT -1 OFFSET ?)";
    tx.change(forget, params![run.session, KEPT_PER_SESSION]).map(drop)
}

pub fn result(tx: &Tx, id: &str) -> Result<Option<RunState>> {
    tx.one("SELECT result FROM runs WHERE id = ? AND ended_at IS NOT NULL", [id], |row| json(row, "result"))
}

pub fn mark_seen(tx: &Tx, id: &str, offset: u64) -> Result<()> {
    tx.change("UPDATE runs SET seen = ? WHERE id = ?", params![i64::try_from(offset)?, id]).map(drop)
}

pub fn open(tx: &Tx) -> Result<Vec<Run>> {
    tx.all(&format!("SELECT {COLUMNS} FROM runs WHERE ended_at IS NULL"), [], read)
}

/// Those whose permits have no outcome but `cut_off`.
pub fn awaited_by(tx: &Tx, turn: InboxId, cut_off: &str) -> Result<Vec<Run>> {
    let unknown = "(SELECT outcome FROM audit WHERE audit.id = runs.audit) = ?";
    let sql =
        format!("SELECT {COLUMNS} FROM runs WHERE ended_at IS NULL AND turn = ? AND {unknown} ORDER BY started_at");
    tx.all(&sql, params![turn, cut_off], read)
}

pub fn is_awaited(tx: &Tx, id: &str) -> Result<bool> {
    Ok(tx.one("SELECT 1 FROM runs WHERE id = ? AND turn IS NOT NULL", [id], |_| Ok(()))?.is_some())
}

pub fn in_background(tx: &Tx, session: &Session, profile: &str) -> Result<Vec<Run>> {
    let sql =
        format!("SELECT {COLUMNS} FROM runs WHERE session = ? AND profile = ? AND turn IS NULL ORDER BY started_at");
    tx.all(&sql, params![session.id, profile], read)
}

pub fn session_key(tx: &Tx, run: &Run) -> Result<Option<String>> {
    tx.one("SELECT key FROM sessions WHERE id = ?", [run.session], |row| row.get(0))
}
