//! Plugins: the example, each role, and the `plugins` commands.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

#[macro_use]
extern crate openclaw_tests;

mod commands;
mod example;
mod roles;

use std::path::PathBuf;

use openclaw_tests::{Scene, eventually, merge};
use serde_json::{Value, json};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/plugins/pager");
const MANIFEST: &str = "openclaw.plugin.json";
/// Under a key that nothing but the manifest marks as a secret.
const PIN: &str = "dummy-pin-4815162342";

/// The folder of `everything.py`, with `manifest` merged into the least that it needs.
fn source(scene: &Scene, manifest: Value) -> String {
    let schema = json!({"required": ["pin"], "properties": {"pin": {"type": "string"}}, "examples": [{"pin": "1"}]});
    let mut whole =
        json!({"id": "everything", "protocol": 1, "command": "./run.py", "secrets": ["pin"], "configSchema": schema});
    merge(&mut whole, manifest);
    scene.write("source/run.py", include_str!("everything.py"));
    scene.write(format!("source/{MANIFEST}"), whole.to_string());
    scene.root.join("source").to_str().unwrap().to_owned()
}

/// Installs and enables that.
async fn add(scene: &mut Scene, manifest: Value) {
    scene.cli(&["plugins", "install", &source(scene, manifest)]).await.ok();
    scene.configure(entry(json!({"enabled": true, "config": {"pin": PIN}})));
}

async fn scene_with(manifest: Value, config: Value) -> Scene {
    let mut scene = Scene::new(json!({})).await;
    add(&mut scene, manifest).await;
    scene.configure(config);
    scene
}

fn entry(keys: Value) -> Value {
    json!({"plugins": {"entries": {"everything": keys}}})
}

fn shout() -> Value {
    let schema = json!({"required": ["text"], "properties": {"text": {"type": "string"}}});
    json!([{"name": "shout", "description": "Shouts.", "inputSchema": schema}])
}

fn notes_file(scene: &Scene) -> PathBuf {
    scene.state.join("plugins/everything/.service/data/notes")
}

fn notes(scene: &Scene) -> String {
    std::fs::read_to_string(notes_file(scene)).unwrap_or_default()
}

async fn noted(scene: &Scene, text: &str) {
    eventually(text, async || notes(scene).contains(text).then_some(())).await;
}

async fn listed(scene: &Scene, id: &str) -> Value {
    let report = scene.cli(&["plugins", "list", "--json"]).await.json();
    report["plugins"].as_array().unwrap().iter().find(|plugin| plugin["id"] == id).cloned().unwrap_or_default()
}
