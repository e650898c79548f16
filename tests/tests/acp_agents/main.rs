//! ACP agents as backends: a scripted one, and the three that have presets.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod bindings;
mod faults;
mod presets;
mod scripted;

use openclaw_tests::{PATIENCE, Scene, Supervisor, peers, processes};
use serde_json::{Value, json};

const AGENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/servers/acp-agent.mjs");

/// An outside MCP server whose one tool, `odd__cat`, reads a file of the workspace.
fn outside_server() -> Value {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/servers/mcp-server.mjs");
    json!({"mcp": {"servers": {"odd": {
        "command": peers::folder().join("bin/node"), "args": [script], "toolFilter": {"include": ["cat"]},
        "sandbox": {"workspaceAccess": "ro"}, "connectionTimeoutMs": PATIENCE.as_millis(),
    }}}})
}

/// The scripted agent, and the relay of its tools.
fn agent_processes(supervisor: &Supervisor) -> Vec<processes::Process> {
    let mut tree = processes::descendants(supervisor.id);
    tree.retain(|process| process.command.contains("acp-agent.mjs") || process.command == "cat");
    tree
}

/// The agent in `tests/servers/acp-agent.mjs`, with `backend` merged into its entry.
async fn scripted(backend: Value) -> Scene {
    let entry = json!({"scripted": {"protocol": "acp", "command": AGENT}});
    let mut scene =
        Scene::new(json!({"agents": {"defaults": {"model": "scripted/default", "cliBackends": entry}}})).await;
    scene.configure(json!({"agents": {"defaults": {"cliBackends": {"scripted": backend}}}}));
    scene
}

/// The audit log, oldest first.
async fn audit(scene: &Scene) -> Vec<String> {
    let line = |row: &Value| {
        let by = if row["decidedBy"].as_str().unwrap().starts_with("policy") { "policy" } else { "person" };
        format!(
            "{} {} by {by}",
            row["tool"].as_str().unwrap(),
            if row["allowed"] == true { "allowed" } else { "denied" }
        )
    };
    scene.cli(&["audit", "--json"]).await.json().as_array().unwrap().iter().rev().map(line).collect()
}
