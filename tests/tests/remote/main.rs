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

use openclaw_tests::nodes::NodeHome;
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
