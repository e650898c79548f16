//! ACP agents as backends: a scripted one, and the three that have presets.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod faults;
mod presets;
mod scripted;

use openclaw_tests::Scene;
use serde_json::{Value, json};

/// The agent in `tests/servers/acp-agent.mjs`, with `backend` merged into its entry.
async fn scripted(backend: Value) -> Scene {
    let command = concat!(env!("CARGO_MANIFEST_DIR"), "/servers/acp-agent.mjs");
    let entry = json!({"scripted": {"protocol": "acp", "command": command}});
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
