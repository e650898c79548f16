//! Tasks, oldest first unless a function says otherwise.

use anyhow::Result;
use openclaw_protocol::session_key::SessionKey;
use rusqlite::{Params, params};
use serde::Deserialize;
use serde_json::Value;

use super::sessions::Session;
use super::{Json, Tx, json};
use crate::tasks::{Kind, State, Task};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Filter {
    #[serde(skip)]
    pub states: Vec<State>,
    pub runtime: Option<Kind>,
    pub agent_id: Option<String>,
    /// Where it runs, or whose it is.
    pub session_key: Option<String>,
    pub flow_id: Option<String>,
    /// The id of the last task of the page before.
    pub cursor: Option<String>,
}

fn select(tx: &Tx, rest: &str, params: impl Params) -> Result<Vec<Task>> {
    tx.all(&format!("SELECT record FROM tasks {rest}"), params, |row| json(row, "record"))
}

pub fn save(tx: &Tx, task: &Task) -> Result<()> {
    let sql = "INSERT INTO tasks VALUES (?, ?, ?, ?, ?, ?)
        ON CONFLICT (id) DO UPDATE SET ended_at = excluded.ended_at, record = excluded.record";
    let owner = task.owner.as_ref().map(|owner| owner.session.as_str());
    tx.change(sql, params![task.id, task.run_id, task.session.as_str(), owner, task.ended_at, Json(task)]).map(drop)
}

/// By its id or its run's.
pub fn find(tx: &Tx, name: &str) -> Result<Option<Task>> {
    Ok(select(tx, "WHERE id = ?1 OR run_id = ?1", [name])?.pop())
}

pub fn open_in(tx: &Tx, session: &SessionKey) -> Result<Vec<Task>> {
    select(tx, "INDEXED BY tasks_open WHERE session_key = ? AND ended_at IS NULL ORDER BY rowid", [session.as_str()])
}

pub fn first_in(tx: &Tx, session: &SessionKey) -> Result<Option<Task>> {
    Ok(select(tx, "WHERE session_key = ? ORDER BY rowid LIMIT 1", [session.as_str()])?.pop())
}

pub fn open_of(tx: &Tx, owner: &SessionKey) -> Result<Vec<Task>> {
    select(tx, "INDEXED BY tasks_open WHERE owner_key = ? AND ended_at IS NULL ORDER BY rowid", [owner.as_str()])
}

/// All that are open, and of the others those among the latest `limit`. Newest first.
pub fn latest_of(tx: &Tx, owner: &SessionKey, limit: u32) -> Result<Vec<Task>> {
    let rest = "WHERE owner_key = ?1 AND (ended_at IS NULL
        OR rowid IN (SELECT rowid FROM tasks WHERE owner_key = ?1 ORDER BY rowid DESC LIMIT ?2)) ORDER BY rowid DESC";
    select(tx, rest, params![owner.as_str(), limit])
}

pub fn of_flow(tx: &Tx, flow: &str) -> Result<Vec<Task>> {
    select(tx, "WHERE record ->> 'flow' = ? ORDER BY rowid", [flow])
}

pub fn count_open(tx: &Tx) -> Result<u32> {
    let sql = "SELECT count(*) FROM tasks INDEXED BY tasks_open WHERE ended_at IS NULL";
    Ok(tx.one(sql, [], |row| row.get(0))?.unwrap_or_default())
}

/// Newest first.
pub fn list(tx: &Tx, filter: &Filter, limit: u32) -> Result<Vec<Task>> {
    let rest = "WHERE (?1 = '[]' OR record ->> 'state' IN (SELECT value FROM json_each(?1)))
        AND (?2 = 'null' OR record -> 'kind' = ?2)
        AND (?3 IS NULL OR instr(session_key, 'agent:' || lower(?3) || ':') = 1)
        AND (?4 IS NULL OR ?4 IN (session_key, owner_key))
        AND (?5 IS NULL OR record ->> 'flow' = ?5)
        AND (?6 IS NULL OR rowid < (SELECT rowid FROM tasks WHERE id = ?6))
        ORDER BY rowid DESC LIMIT ?7";
    let Filter { states, runtime, agent_id, session_key, flow_id, cursor } = filter;
    select(tx, rest, params![Json(states), Json(runtime), agent_id, session_key, flow_id, cursor, limit])
}

/// The latest tool call of the turn that is running in a session.
pub fn last_call(tx: &Tx, session: &SessionKey) -> Result<Option<String>> {
    let sql = "SELECT substr(subject, 1, 200) FROM audit
        WHERE turn IN (SELECT turn FROM inbox WHERE session_key = ? AND ended_at IS NULL) ORDER BY id DESC LIMIT 1";
    tx.one(sql, [session.as_str()], |row| row.get(0))
}

/// A session's latest messages, newest first. With `profile`, only those of its turns.
pub fn messages(tx: &Tx, session: &Session, profile: Option<&str>, tools: bool, limit: u32) -> Result<Vec<Value>> {
    let sql =
        "SELECT ifnull(brief, body) AS body FROM transcript WHERE session = ?1 AND epoch = ?2 AND turn IS NOT NULL
        AND (?3 IS NULL OR profile = ?3) AND (?4 OR ifnull(brief, body) ->> 'role' IN ('user', 'assistant'))
        ORDER BY id DESC LIMIT ?5";
    tx.all(sql, params![session.id, session.epoch, profile, tools, limit], |row| json(row, "body"))
}
