//! What is remembered of chat accounts and of the messages that they hear.

use anyhow::Result;
use openclaw_channels::Sender;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Json, Tx, json};
use crate::chats::{AccountId, Arrival};
use crate::clock::{self, Millis};
use crate::inbox::Route;

/// One message of a group's history.
#[derive(Serialize, Deserialize)]
pub struct Line {
    pub id: String,
    pub sender: Sender,
    pub text: String,
}

pub fn cursor(tx: &Tx, account: &AccountId) -> Result<Option<String>> {
    tx.one("SELECT cursor FROM chat_accounts WHERE account = ?", [account.to_string()], |row| row.get(0))
}

pub fn save_cursor(tx: &Tx, account: &AccountId, cursor: &str) -> Result<()> {
    let sql = "INSERT INTO chat_accounts (account, cursor) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET cursor = ?2";
    tx.change(sql, params![account.to_string(), cursor]).map(drop)
}

/// The end of each lane's last rate limit.
pub fn quiet(tx: &Tx, account: &AccountId) -> Result<Vec<(String, Millis)>> {
    let sql = "SELECT lane, until FROM chat_rate_limits WHERE account = ?";
    tx.all(sql, [account.to_string()], |row| Ok((row.get(0)?, row.get(1)?)))
}

pub fn keep_quiet(tx: &Tx, account: &AccountId, lane: &str, until: Millis) -> Result<()> {
    let sql = "INSERT INTO chat_rate_limits VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET until = max(until, ?3)";
    tx.change(sql, params![account.to_string(), lane, until]).map(drop)
}

pub fn was_seen(tx: &Tx, id: &str) -> Result<bool> {
    Ok(tx.one("SELECT 1 FROM chat_seen WHERE id = ?", [id], |_| Ok(()))?.is_some())
}

pub fn mark_seen(tx: &Tx, id: &str) -> Result<()> {
    tx.change("INSERT OR IGNORE INTO chat_seen VALUES (?, ?)", params![id, clock::now()]).map(drop)
}

pub fn hold_arrival(tx: &Tx, route: &Route, arrival: &Arrival) -> Result<()> {
    tx.change("INSERT INTO chat_arrivals (route, arrival) VALUES (?, ?)", params![Json(route), Json(arrival)]).map(drop)
}

pub fn count_arrivals(tx: &Tx, route: &Route) -> Result<u32> {
    let sql = "SELECT count(*) FROM chat_arrivals WHERE route = ?";
    Ok(tx.one(sql, [Json(route)], |row| row.get(0))?.unwrap_or_default())
}

pub fn arrival_routes(tx: &Tx) -> Result<Vec<Route>> {
    tx.all("SELECT DISTINCT route FROM chat_arrivals", [], |row| json(row, "route"))
}

pub fn first_arrival(tx: &Tx, route: &Route) -> Result<Option<(i64, Arrival)>> {
    let sql = "SELECT id, arrival FROM chat_arrivals WHERE route = ? ORDER BY id LIMIT 1";
    tx.one(sql, [Json(route)], |row| Ok((row.get("id")?, json(row, "arrival")?)))
}

pub fn remove_arrival(tx: &Tx, id: i64) -> Result<()> {
    tx.change("DELETE FROM chat_arrivals WHERE id = ?", [id]).map(drop)
}

/// Keeps the newest `keep` lines of the group.
pub fn add_history(tx: &Tx, route: &Route, line: &Line, unheard: bool, keep: u16) -> Result<()> {
    let sql = "INSERT INTO chat_history (route, at, unheard, line) VALUES (?, ?, ?, ?)";
    tx.change(sql, params![Json(route), clock::now(), unheard, Json(line)])?;
    let sql = "DELETE FROM chat_history WHERE id IN
        (SELECT id FROM chat_history WHERE route = ? ORDER BY id DESC LIMIT -1 OFFSET ?)";
    tx.change(sql, params![Json(route), keep]).map(drop)
}

/// Oldest first.
pub fn history(tx: &Tx, route: &Route, since: Millis) -> Result<Vec<Line>> {
    let sql = "SELECT line FROM chat_history WHERE route = ? AND at >= ? ORDER BY id";
    tx.all(sql, params![Json(route), since], |row| json(row, "line"))
}

/// The lines that no turn has been shown, oldest first.
pub fn take_unheard(tx: &Tx, route: &Route) -> Result<Vec<Line>> {
    let sql = "SELECT line FROM chat_history WHERE route = ? AND unheard ORDER BY id";
    let lines = tx.all(sql, [Json(route)], |row| json(row, "line"))?;
    tx.change("UPDATE chat_history SET unheard = 0 WHERE route = ? AND unheard", [Json(route)])?;
    Ok(lines)
}

pub fn prune(tx: &Tx, before: Millis) -> Result<()> {
    tx.change("DELETE FROM chat_rate_limits WHERE until < ?", [before])?;
    tx.change("DELETE FROM chat_seen WHERE at < ?", [before])?;
    tx.change("DELETE FROM chat_history WHERE at < ?", [before]).map(drop)
}
