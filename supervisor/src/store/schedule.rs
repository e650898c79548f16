//! Jobs, their runs, and what unattended work leaves to be done later.

use anyhow::Result;
use openclaw_protocol::session_key::SessionKey;
use rusqlite::{Row, params};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Json, Tx, json, named};
use crate::clock::{self, Millis};
use crate::inbox::Envelope;
use crate::schedule::{Awaits, Job, Post, Work};

const RUNS_PER_JOB: u32 = 2000;
const KEEP_RUNS: Millis = 30 * 24 * 3600 * 1000;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobFilter {
    pub agent_id: Option<String>,
    pub query: Option<String>,
    pub schedule_kind: Option<String>,
    pub last_run_status: Option<String>,
    pub sort_by: Order,
    pub sort_dir: Option<String>,
    /// `all`, `enabled` or `disabled`.
    pub enabled: Option<String>,
    pub include_disabled: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    #[default]
    NextRunAtMs,
    UpdatedAtMs,
    Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RunFilter {
    #[serde(alias = "jobId")]
    pub id: Option<String>,
    pub run_id: Option<String>,
    pub status: Option<String>,
    pub statuses: Option<Vec<String>>,
    pub delivery_status: Option<String>,
    pub query: Option<String>,
    pub sort_dir: Option<String>,
}

fn read_job(row: &Row) -> rusqlite::Result<Job> {
    json(row, "job")
}

fn number(tx: &Tx, sql: &str, params: impl rusqlite::Params) -> Result<Option<i64>> {
    Ok(tx.one(sql, params, |row| row.get(0))?.flatten())
}

pub fn save(tx: &Tx, job: &Job) -> Result<()> {
    let due_at = job.state.next_run_at_ms.filter(|_| job.state.running_at_ms.is_none());
    let sql = "REPLACE INTO cron_jobs VALUES (?, ?, ?, ?, ?)";
    tx.change(sql, params![job.id, job.spec.agent_id, due_at, clock::now(), Json(job)]).map(drop)
}

pub fn get(tx: &Tx, id: &str) -> Result<Option<Job>> {
    tx.one("SELECT job FROM cron_jobs WHERE id = ?", [id], read_job)
}

pub fn declared_as(tx: &Tx, key: &str) -> Result<Option<Job>> {
    tx.one("SELECT job FROM cron_jobs WHERE job ->> '$.spec.declarationKey' = ?", [key], read_job)
}

pub fn remove(tx: &Tx, id: &str) -> Result<()> {
    tx.change("DELETE FROM cron_jobs WHERE id = ?", [id]).map(drop)
}

pub fn count(tx: &Tx) -> Result<i64> {
    number(tx, "SELECT count(*) FROM cron_jobs", []).map(Option::unwrap_or_default)
}

pub fn count_made_by(tx: &Tx, agent: &str) -> Result<i64> {
    let sql = "SELECT count(*) FROM cron_jobs WHERE agent = ? AND job ->> '$.maker.origin.from' = 'delegate'";
    number(tx, sql, [agent]).map(Option::unwrap_or_default)
}

/// Changes whenever a job is added, edited or removed.
pub fn revision(tx: &Tx) -> Result<String> {
    let sql = "SELECT count(*) || '-' || ifnull(max(updated_at), 0) FROM cron_jobs";
    Ok(tx.one(sql, [], |row| row.get(0))?.unwrap_or_default())
}

/// One page, and how many match in all.
pub fn list(tx: &Tx, filter: &JobFilter, limit: u32, offset: u32) -> Result<(Vec<Job>, i64)> {
    const MATCHES: &str = "FROM cron_jobs WHERE (?1 IS NULL OR agent = lower(?1))
        AND (?2 IS NULL OR instr(lower(id || ' ' || (job ->> '$.spec.name')), lower(?2)))
        AND (?3 IS NULL OR ?3 IN ('all', job ->> '$.spec.schedule.kind'))
        AND (?4 IS NULL OR ?4 IN ('all', ifnull(job ->> '$.state.lastRunStatus', 'unknown')))
        AND ?5 IN ('all', iif(enabled, 'enabled', 'disabled'))";
    let column = match filter.sort_by {
        Order::NextRunAtMs => "next_at",
        Order::UpdatedAtMs => "updated_at",
        Order::Name => "lower(job ->> '$.spec.name')",
    };
    let direction = if filter.sort_dir.as_deref() == Some("desc") { "DESC" } else { "ASC" };
    let enabled = filter.enabled.as_deref().unwrap_or(if filter.include_disabled { "all" } else { "enabled" });
    let values = params![filter.agent_id, filter.query, filter.schedule_kind, filter.last_run_status, enabled];
    let sql = format!("SELECT job {MATCHES} ORDER BY {column} {direction} NULLS LAST, id LIMIT ?6 OFFSET ?7");
    let jobs = tx.all(&sql, &*[values, params![limit, offset]].concat(), read_job)?;
    Ok((jobs, number(tx, &format!("SELECT count(*) {MATCHES}"), values)?.unwrap_or_default()))
}

pub fn due(tx: &Tx, now: Millis, limit: u32) -> Result<Vec<Job>> {
    tx.all("SELECT job FROM cron_jobs WHERE due_at <= ? ORDER BY due_at LIMIT ?", params![now, limit], read_job)
}

pub fn planned_after(tx: &Tx, at: Millis) -> Result<Vec<Job>> {
    let sql = "SELECT job FROM cron_jobs INDEXED BY cron_jobs_planned WHERE due_at IS NOT NULL AND planned_at > ?";
    tx.all(sql, [at], read_job)
}

pub fn next_due(tx: &Tx) -> Result<Option<Millis>> {
    number(tx, "SELECT min(due_at) FROM cron_jobs WHERE due_at IS NOT NULL", [])
}

pub fn add_run(tx: &Tx, job: &str, awaits: Option<&str>, entry: &Value) -> Result<()> {
    let now = clock::now();
    let sql = "INSERT INTO cron_runs (job, at, awaits, entry) VALUES (?, ?, ?, ?)";
    tx.change(sql, params![job, now, awaits, Json(entry)])?;
    let surplus = "DELETE FROM cron_runs WHERE job = ?1
        AND id <= (SELECT id FROM cron_runs WHERE job = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)";
    tx.change(surplus, params![job, RUNS_PER_JOB])?;
    tx.change("DELETE FROM cron_runs WHERE at < ?", [now - KEEP_RUNS]).map(drop)
}

/// Merges `changes` into the run that waited for `carrier`, and returns that.
pub fn amend_run(tx: &Tx, carrier: &str, changes: &Value) -> Result<Option<Value>> {
    let sql = "UPDATE cron_runs SET awaits = NULL, entry = json_patch(entry, ?) WHERE awaits = ? RETURNING entry";
    tx.one(sql, params![Json(changes), carrier], |row| json(row, "entry"))
}

/// One page, newest first unless the filter says otherwise, and how many match in all.
pub fn runs(tx: &Tx, filter: &RunFilter, limit: u32, offset: u32) -> Result<(Vec<Value>, i64)> {
    let RunFilter { id, run_id, status, statuses, delivery_status, query, sort_dir } = filter;
    let matches = format!(
        "FROM cron_runs WHERE {} AND (?2 IS NULL OR entry ->> 'runId' = ?2)
        AND (?3 IS NULL OR ?3 IN ('all', entry ->> 'status')) AND (?4 IS NULL OR instr(?4, entry ->> 'status'))
        AND (?5 IS NULL OR entry ->> 'deliveryStatus' = ?5) AND (?6 IS NULL OR instr(lower(entry), lower(?6)))",
        if id.is_some() { "job = ?1" } else { "?1 IS NULL" }
    );
    let statuses = statuses.as_ref().map(|statuses| statuses.join(" "));
    let values = params![id, run_id, status, statuses, delivery_status, query];
    let direction = if sort_dir.as_deref() == Some("asc") { "ASC" } else { "DESC" };
    let sql = format!("SELECT entry {matches} ORDER BY id {direction} LIMIT ?7 OFFSET ?8");
    let entries = tx.all(&sql, &*[values, params![limit, offset]].concat(), |row| json(row, "entry"))?;
    Ok((entries, number(tx, &format!("SELECT count(*) {matches}"), values)?.unwrap_or_default()))
}

/// With `awaits`, the envelope is held here until it is let into the inbox.
pub fn open_work(tx: &Tx, work: &Work, envelope: &Envelope, awaits: Option<Awaits>) -> Result<()> {
    let (job, held) = (crate::tasks::job_of(&envelope.origin).unwrap_or_default(), awaits.map(|_| Json(envelope)));
    let sql = "REPLACE INTO unattended VALUES (?, ?, ?, ?, ?, ?)";
    tx.change(sql, params![work.run_id, json!(awaits).as_str(), work.session.agent(), job, Json(work), held]).map(drop)
}

pub fn close_work(tx: &Tx, run_id: &str) -> Result<Option<Work>> {
    tx.one("DELETE FROM unattended WHERE run_id = ? RETURNING work", [run_id], |row| json(row, "work"))
}

pub fn has_work(tx: &Tx, run_id: &str) -> Result<bool> {
    Ok(number(tx, "SELECT 1 FROM unattended WHERE run_id = ?", [run_id])?.is_some())
}

/// How much is open under run ids that start with `prefix`.
pub fn count_work(tx: &Tx, prefix: &str) -> Result<i64> {
    let sql = "SELECT count(*) FROM unattended WHERE run_id >= ?1 AND run_id < ?1 || char(0x10ffff)";
    number(tx, sql, [prefix]).map(Option::unwrap_or_default)
}

/// Oldest first.
pub fn held(tx: &Tx, awaits: Awaits, agent: &str, job: Option<&str>) -> Result<Vec<(Work, Envelope)>> {
    let sql = "SELECT work, envelope FROM unattended WHERE awaits = ?1 AND agent = ?2 AND (?3 IS NULL OR job = ?3)
        ORDER BY rowid";
    tx.all(sql, params![json!(awaits).as_str(), agent, job], |row| Ok((json(row, "work")?, json(row, "envelope")?)))
}

pub fn drop_held(tx: &Tx, job: &str) -> Result<()> {
    tx.change("DELETE FROM unattended WHERE awaits IS NOT NULL AND job = ?", [job]).map(drop)
}

/// What is waited for, by which agent and job.
pub fn holds(tx: &Tx) -> Result<Vec<(Awaits, String, String)>> {
    let sql = "SELECT DISTINCT awaits, agent, job FROM unattended WHERE awaits IS NOT NULL";
    tx.all(sql, [], |row| Ok((named(row, "awaits")?, row.get("agent")?, row.get("job")?)))
}

/// Those beyond the newest `keep` expire at once.
pub fn expire_session(tx: &Tx, key: &SessionKey, at: Millis, keep: u32) -> Result<()> {
    tx.change("REPLACE INTO throwaway_sessions VALUES (?, ?)", params![key.as_str(), at])?;
    let sql = "UPDATE throwaway_sessions SET expires_at = 0
        WHERE rowid IN (SELECT rowid FROM throwaway_sessions ORDER BY rowid DESC LIMIT -1 OFFSET ?)";
    tx.change(sql, [keep]).map(drop)
}

pub fn take_expired_sessions(tx: &Tx, now: Millis) -> Result<Vec<SessionKey>> {
    let sql = "DELETE FROM throwaway_sessions WHERE expires_at <= ? RETURNING session_key";
    tx.all(sql, [now], |row| named(row, "session_key"))
}

pub fn next_expiry(tx: &Tx) -> Result<Option<Millis>> {
    number(tx, "SELECT min(expires_at) FROM throwaway_sessions", [])
}

pub fn push_post(tx: &Tx, post: &Post) -> Result<i64> {
    tx.change("INSERT INTO webhook_posts (due_at, post) VALUES (0, ?)", [Json(post)])?;
    Ok(tx.last_insert_rowid())
}

pub fn count_posts(tx: &Tx) -> Result<i64> {
    number(tx, "SELECT count(*) FROM webhook_posts", []).map(Option::unwrap_or_default)
}

/// Starts an attempt at those that are due, up to `at_once` in all. Each comes with its id and the attempt's number.
pub fn claim_posts(tx: &Tx, now: Millis, at_once: u32) -> Result<Vec<(i64, u32, Post)>> {
    let sql = "UPDATE webhook_posts SET due_at = NULL, attempts = attempts + 1 WHERE id IN (
        SELECT id FROM webhook_posts WHERE due_at <= ?1 ORDER BY id
        LIMIT max(0, ?2 - (SELECT count(*) FROM webhook_posts WHERE due_at IS NULL))) RETURNING id, attempts, post";
    tx.all(sql, params![now, at_once], |row| Ok((row.get(0)?, row.get(1)?, json(row, "post")?)))
}

pub fn next_post(tx: &Tx, after: Millis) -> Result<Option<Millis>> {
    number(tx, "SELECT min(due_at) FROM webhook_posts WHERE due_at > ?", [after])
}

pub fn postpone_post(tx: &Tx, id: i64, until: Millis) -> Result<()> {
    tx.change("UPDATE webhook_posts SET due_at = ? WHERE id = ?", [until, id]).map(drop)
}

pub fn remove_post(tx: &Tx, id: i64) -> Result<()> {
    tx.change("DELETE FROM webhook_posts WHERE id = ?", [id]).map(drop)
}

/// For the attempts that the last process did not live to finish.
pub fn reopen_posts(tx: &Tx) -> Result<()> {
    tx.change("UPDATE webhook_posts SET due_at = 0 WHERE due_at IS NULL", []).map(drop)
}
