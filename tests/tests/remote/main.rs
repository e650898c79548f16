//! Commands and agents on nodes, and in the background.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod agents;
mod ceiling;
mod commands;
#[cfg(target_os = "linux")]
mod faults;
mod gateway;
mod openclaw;
mod patches;

use openclaw_tests::nodes::{NodeHome, RunningNode};
use openclaw_tests::{Operator, Supervisor};
use serde_json::{Value, json};

/// What makes the scripted model call one of our tools.
fn call(tool: &str, arguments: Value) -> String {
    format!("CALL: {tool} {arguments}")
}

fn on_node(command: &str) -> String {
    call("exec", json!({"command": command, "host": "node"}))
}

/// A file of the node's working folder, if it is there.
fn read(node: &NodeHome, name: &str) -> Option<String> {
    std::fs::read_to_string(node.work.join(name)).ok()
}

fn audit_log(node: &NodeHome) -> String {
    std::fs::read_to_string(node.state.join("audit.jsonl")).unwrap()
}

/// Pairs each with the label `pool`.
async fn join_pool(nodes: &[NodeHome], supervisor: &Supervisor) -> Vec<RunningNode> {
    let (mut operator, mut running) = (supervisor.operator().await, Vec::new());
    for node in nodes {
        let invite = operator.call("node.invite.create", json!({"url": supervisor.url, "labels": ["pool"]})).await;
        let arguments = ["join", invite["code"].as_str().unwrap(), "--name", &node.name];
        running.push(node.connected(supervisor, || node.spawn(&mut node.command(&arguments))).await);
    }
    running
}

/// Starts a background command, and returns its id.
async fn start(operator: &mut Operator, host: &str, command: &str) -> String {
    let reply = operator.ask(&call("exec", json!({"command": command, "host": host, "background": true}))).await;
    reply.split_once("sessionId ").unwrap_or_else(|| panic!("{reply}")).1.trim_end_matches('.').to_owned()
}

async fn process(operator: &mut Operator, action: &str, id: &str) -> String {
    operator.ask(&call("process", json!({"action": action, "sessionId": id}))).await
}
