//! Subagents, flows and budgets, driven from outside.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod budgets;
mod fan_out;
mod flows;
mod rights;
mod subagents;

use openclaw_tests::{Operator, Scene, eventually, merge};
use serde_json::{Value, json};

/// Nothing asks, so that a script runs through.
pub fn unasked(more: Value) -> Value {
    let mut config = json!({"tools": {"exec": {"security": "full", "ask": "off"}}});
    merge(&mut config, more);
    config
}

/// A line of the model's script that starts a subagent.
pub fn spawn(label: &str, task: &str, more: Value) -> String {
    let mut order = json!({"label": label, "task": task});
    merge(&mut order, more);
    format!("CALL: sessions_spawn {order}")
}

pub const WAIT: &str = r#"CALL: subagents {"action":"wait"}"#;

pub async fn tasks(operator: &mut Operator) -> Vec<Value> {
    operator.call("tasks.list", Value::Null).await["tasks"].as_array().unwrap().clone()
}

/// Waits until the task with this label is in that state, and returns it with its result.
pub async fn task_is(operator: &mut Operator, label: &str, status: &str) -> Value {
    let find = async || {
        let task = tasks(operator).await.into_iter().find(|task| task["title"] == label)?;
        assert!(task["status"] == status || task["endedAt"].is_null(), "expected {status}: {task:#}");
        (task["status"] == status).then_some(task)
    };
    let task = eventually(&format!("{label} to be {status}"), find).await;
    operator.call("tasks.get", json!({"taskId": task["id"]})).await["task"].clone()
}

pub async fn all_is_quiet(operator: &mut Operator) {
    let is_quiet = async || {
        let status = operator.call("status", Value::Null).await;
        (status["openTasks"] == 0 && status["activeSessions"] == json!([])).then_some(())
    };
    eventually("all work to end", is_quiet).await;
}

/// The messages in which a session was given a task's result.
pub async fn results(operator: &mut Operator, session: &str) -> Vec<String> {
    let mut heard = operator.history(session, "user").await;
    heard.retain(|message| message.contains("\"taskResult\""));
    heard
}

pub fn lines(scene: &Scene, file: &str) -> Vec<String> {
    scene.read(file).unwrap_or_default().lines().map(str::to_owned).collect()
}
