//! Schedules: expressions, jobs, their delivery and rights, and the heartbeat.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod agents;
mod clocks;
mod expressions;
mod heartbeat;
mod jobs;
mod webhooks;

use openclaw_tests::{Operator, eventually, merge};
use serde_json::{Value, json};

const HOUR: i64 = 3_600_000;

fn now() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

/// Adds a job that fires daily, with `changes` merged over that. Returns its id.
async fn add(operator: &mut Operator, payload: Value, changes: Value) -> String {
    let mut job = json!({"name": "test", "schedule": {"kind": "every", "everyMs": 24 * HOUR}, "payload": payload});
    merge(&mut job, changes);
    operator.call("cron.add", job).await["id"].as_str().unwrap().to_owned()
}

fn turn(message: &str) -> Value {
    json!({"kind": "agentTurn", "message": message})
}

fn command(line: &str) -> Value {
    json!({"kind": "command", "argv": ["sh", "-lc", line]})
}

/// Oldest first.
async fn runs(operator: &mut Operator, id: &str) -> Vec<Value> {
    let mut all = Vec::new();
    loop {
        let page = operator.call("cron.runs", json!({"id": id, "sortDir": "asc", "offset": all.len()})).await;
        all.extend(page["entries"].as_array().unwrap().clone());
        if page["hasMore"] != true {
            return all;
        }
    }
}

async fn a_run(operator: &mut Operator, id: &str, fits: impl Fn(&Value) -> bool) -> Value {
    eventually("a run", async || runs(operator, id).await.into_iter().find(&fits)).await
}

/// Runs the job now, and returns the record of that.
async fn run(operator: &mut Operator, id: &str) -> Value {
    let started = operator.call("cron.run", json!({"id": id})).await;
    a_run(operator, id, |run| run["runId"] == started["runId"]).await
}
