//! Ends a run, and gathers what can be seen of it from outside.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use openclaw_tests::platforms::Platform;
use openclaw_tests::processes::Process;
use openclaw_tests::{Operator, PATIENCE};
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::people::{Notes, outcome_of};
use crate::work::{Kind, STRAGGLER};
use crate::world::{World, offspring};

pub struct Evidence {
    pub notes: Notes,
    pub marks: BTreeMap<String, usize>,
    /// The gate's decisions.
    pub audit: Vec<Value>,
    pub job_runs: Vec<Value>,
    pub subagents: Vec<Value>,
    /// What the sessions that start subagents were told.
    pub told_to_parents: Vec<String>,
    /// What never came to rest.
    pub unrest: Option<String>,
    pub processes_left: Vec<String>,
    /// What SQLite's own checks found.
    pub damage: Vec<String>,
    /// Panics, and ends that nobody ordered.
    pub deaths: Vec<String>,
    /// What the platform rejected.
    pub rejections: Vec<String>,
    /// How many chat messages the log gives up on, after two attempts whose fate is unknown.
    pub unconfirmed_sends: usize,
}

impl Evidence {
    pub async fn gather(world: &mut World) -> Self {
        let unrest = world.come_to_rest().await.err();
        world.expect("the gateway", async |world| world.people.connect().await.is_ok()).await;
        let mut operator = Operator(world.people.connect().await.unwrap());
        world.people.look_at_chat().await;
        let mut notes = world.people.notes().clone();
        for work in notes.work.values().filter(|work| !work.kind.is_chat() && !work.kind.is_job()) {
            let answer = operator.try_call("agent.wait", json!({"runId": work.name, "timeoutMs": 0})).await;
            // An outcome that was seen once and is gone now is lost.
            match answer.ok().as_ref().and_then(outcome_of) {
                Some(outcome) => notes.reported.entry(work.name.clone()).or_default().push(outcome),
                None => drop(notes.reported.remove(&work.name)),
            }
        }
        let parents = notes.work.values().filter(|work| work.kind == Kind::Subagent).map(|work| &work.session);
        let mut told_to_parents = Vec::new();
        for session in parents.collect::<BTreeSet<_>>() {
            let history = operator.call("chat.history", json!({"sessionKey": session, "limit": 1000})).await;
            assert_eq!(history["hasMore"], false);
            let told = history["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "user");
            let text = |content: &Value| content.as_str().or(content[0]["text"].as_str()).unwrap().to_owned();
            told_to_parents.extend(told.map(|message| text(&message["content"])));
        }
        let audit = pages(&mut operator, "audit.decisions", "decisions", "before", |_, last| last["id"].clone()).await;
        let job_runs =
            pages(&mut operator, "cron.runs", "entries", "offset", |page, _| page["nextOffset"].clone()).await;
        let mut subagents =
            pages(&mut operator, "tasks.list", "tasks", "cursor", |page, _| page["nextCursor"].clone()).await;
        subagents.retain(|task| task["kind"] == "subagent");

        // What claude's commands leave belongs to its tree, which lives while it is warm.
        let is_straggler = |process: &Process| !world.has_claude && process.command == STRAGGLER;
        let mut processes_left = lingering(world.patience, is_straggler).await;
        world.supervisor.kill();
        world.node.kill();
        processes_left.extend(lingering(world.patience, |_| true).await);

        let logs = world.supervisor.log_from(0) + &world.node.log_from(0);
        let panics = logs.lines().filter(|line| line.contains("panicked")).map(str::to_owned);
        Self {
            notes,
            marks: world.people.marks(),
            audit,
            job_runs,
            subagents,
            told_to_parents,
            unrest,
            processes_left,
            damage: damage(&database(world)),
            deaths: panics.chain(world.supervisor.deaths.clone()).chain(world.node.deaths.clone()).collect(),
            rejections: world.telegram.violations(),
            unconfirmed_sends: logs.matches("it is unknown whether a message to").count(),
        }
    }
}

/// Only while the supervisor is down.
pub fn database(world: &World) -> Connection {
    let database = Connection::open(world.scene.state.join("state.db")).unwrap();
    database.busy_timeout(PATIENCE).unwrap();
    database
}

/// Copies the database, the logs and the marks to a folder that outlives the test.
pub fn keep(world: &World) -> PathBuf {
    let folder = tempfile::Builder::new().prefix("chaos").tempdir_in("/tmp").unwrap().keep();
    let files =
        ["log", "work/marks", "nodes/lab/log", "nodes/lab/openclaw-work/marks", "nodes/lab/.openclaw-node/audit.jsonl"];
    for file in files {
        let _ = std::fs::copy(world.scene.root.join(file), folder.join(file.replace('/', "-")));
    }
    let _ = std::fs::copy(world.scene.state.join("state.db"), folder.join("state.db"));
    folder
}

/// The whole of a listing. `next` gives the value of `cursor` from a page and its last item.
async fn pages(
    operator: &mut Operator,
    method: &str,
    items: &str,
    cursor: &str,
    next: fn(&Value, &Value) -> Value,
) -> Vec<Value> {
    let (mut all, mut params) = (Vec::new(), json!({"limit": 200}));
    loop {
        let page = operator.call(method, params.clone()).await;
        let found = page[items].as_array().unwrap();
        all.extend(found.iter().cloned());
        params[cursor] = found.last().map(|last| next(&page, last)).unwrap_or_default();
        if params[cursor].is_null() {
            return all;
        }
    }
}

async fn lingering(patience: Duration, counts: impl Fn(&Process) -> bool) -> Vec<String> {
    let started = Instant::now();
    loop {
        let left: Vec<_> = offspring().into_iter().filter(&counts).map(|process| process.command).collect();
        if left.is_empty() || started.elapsed() > patience {
            return left;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn damage(database: &Connection) -> Vec<String> {
    let findings = |sql: &str| {
        let rows = database.prepare(sql).and_then(|mut rows| rows.query_map([], |row| row.get(0))?.collect());
        rows.unwrap_or_else(|error| vec![error.to_string()])
    };
    let mut found: Vec<String> = findings("PRAGMA integrity_check");
    found.retain(|line| line != "ok");
    found
        .extend(findings("SELECT \"table\" || ' refers to a missing row of ' || parent FROM pragma_foreign_key_check"));
    found
}
