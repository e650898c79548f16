//! What turns have used.

use anyhow::{Context, Result};
use openclaw_protocol::session_key::SessionKey;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::Tx;
use super::inbox::InboxId;
use crate::clock::{self, Millis};

const DAY: Millis = 24 * 3600 * 1000;
/// Longer than the month that one may be about.
const KEEP_NOTICES: Millis = 90 * DAY;
const KEEP_DAYS: Millis = 800 * DAY;
const ADD: &str = "ON CONFLICT DO UPDATE SET turns = turns + excluded.turns, input = input + excluded.input,
    output = output + excluded.output, cache_read = cache_read + excluded.cache_read,
    cache_write = cache_write + excluded.cache_write, cost = cost + excluded.cost,
    unpriced = unpriced + excluded.unpriced, assumed = assumed + excluded.assumed";
const SUMS: &str = "ifnull(sum(turns), 0), ifnull(sum(input), 0), ifnull(sum(output), 0), ifnull(sum(cache_read), 0),
    ifnull(sum(cache_write), 0), total(cost), ifnull(sum(unpriced), 0), total(assumed)";
const MATCHES: &str = "day >= ?1 AND (?2 IS NULL OR agent = lower(?2)) AND (?3 IS NULL OR job = ?3)";

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spend {
    pub turns: i64,
    pub input: i64,
    pub output: i64,
    pub cache_read: i64,
    pub cache_write: i64,
    /// In US dollars, of the tokens whose price is known.
    pub cost: f64,
    pub unpriced_tokens: i64,
    /// What the unpriced tokens count as under a cap.
    pub assumed_cost: f64,
}

/// Whom a turn is charged to.
#[derive(Debug, Clone)]
pub struct Account {
    pub turn: InboxId,
    pub session: SessionKey,
    pub job: Option<String>,
}

#[derive(Clone, Copy, Default)]
pub struct Filter<'a> {
    /// The first day, or the start of one, such as `2026-12`.
    pub from: &'a str,
    pub agent: Option<&'a str>,
    pub job: Option<&'a str>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    #[default]
    Day,
    Agent,
    Job,
    Model,
    Session,
    Turn,
}

impl Spend {
    pub fn tokens(&self) -> i64 {
        self.input + self.output + self.cache_read + self.cache_write
    }
}

fn read(row: &Row) -> rusqlite::Result<Spend> {
    Ok(Spend {
        turns: row.get(0)?,
        input: row.get(1)?,
        output: row.get(2)?,
        cache_read: row.get(3)?,
        cache_write: row.get(4)?,
        cost: row.get(5)?,
        unpriced_tokens: row.get(6)?,
        assumed_cost: row.get(7)?,
    })
}

pub fn add(tx: &Tx, account: &Account, day: &str, model: &str, spend: &Spend) -> Result<()> {
    let Spend { turns, input, output, cache_read, cache_write, cost, unpriced_tokens, assumed_cost } = spend;
    let (agent, job) = (account.session.agent(), account.job.as_deref().unwrap_or_default());
    let sums = params![turns, input, output, cache_read, cache_write, cost, unpriced_tokens, assumed_cost];
    let sql = format!("INSERT INTO usage_turns VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) {ADD}");
    let (now, session) = (clock::now(), account.session.as_str());
    tx.change(&sql, &*[params![account.turn, model, now, day, agent, job, session], sums].concat())?;
    let sql = format!("INSERT INTO usage_days VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) {ADD}");
    tx.change(&sql, &*[params![day, agent, job, model], sums].concat()).map(drop)
}

pub fn is_counted(tx: &Tx, turn: InboxId) -> Result<bool> {
    Ok(tx.one("SELECT 1 FROM usage_turns WHERE turn = ?", [turn], |_| Ok(()))?.is_some())
}

pub fn total(tx: &Tx, filter: Filter) -> Result<Spend> {
    let sql = format!("SELECT {SUMS} FROM usage_days WHERE {MATCHES}");
    tx.one(&sql, params![filter.from, filter.agent, filter.job], read)?.context("a sum has no row")
}

pub fn of_session(tx: &Tx, key: &SessionKey) -> Result<Spend> {
    let sql = format!("SELECT {SUMS} FROM usage_turns WHERE session_key = ?");
    tx.one(&sql, [key.as_str()], read)?.context("a sum has no row")
}

/// Days in order, turns with the newest first, and the others with the dearest first.
pub fn grouped(tx: &Tx, filter: Filter, by: Grouping, limit: u32) -> Result<Vec<(String, Spend)>> {
    let dearest = "total(cost) + total(assumed) DESC";
    let (table, name, order) = match by {
        Grouping::Day => ("usage_days", "day", "day"),
        Grouping::Agent => ("usage_days", "agent", dearest),
        Grouping::Job => ("usage_days", "job", dearest),
        Grouping::Model => ("usage_days", "model", dearest),
        Grouping::Session => ("usage_turns", "session_key", dearest),
        Grouping::Turn => ("usage_turns", "session_key || ' #' || turn", "max(turn) DESC"),
    };
    let sql =
        format!("SELECT {SUMS}, {name} AS name FROM {table} WHERE {MATCHES} GROUP BY name ORDER BY {order} LIMIT ?4");
    tx.all(&sql, params![filter.from, filter.agent, filter.job, limit], |row| Ok((row.get("name")?, read(row)?)))
}

/// False if it was noted before.
pub fn note(tx: &Tx, notice: &str) -> Result<bool> {
    Ok(tx.change("INSERT OR IGNORE INTO budget_notices VALUES (?, ?)", params![notice, clock::now()])? > 0)
}

pub fn prune(tx: &Tx) -> Result<()> {
    let now = clock::now();
    tx.change("DELETE FROM budget_notices WHERE at < ?", [now - KEEP_NOTICES])?;
    tx.change("DELETE FROM usage_days WHERE day < ?", [clock::rfc3339(now - KEEP_DAYS)]).map(drop)
}
