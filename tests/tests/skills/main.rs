//! Skills: which load, what an agent can do with them, and installing them.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

#[macro_use]
extern crate openclaw_tests;

mod agents;
mod bundled;
mod install;
mod loading;

use std::path::Path;

use openclaw_tests::Scene;
use serde_json::Value;

/// `more` is further frontmatter.
fn skill(scene: &Scene, folder: impl AsRef<Path>, description: &str, more: &str, body: &str) {
    let text = format!("---\ndescription: {description}\n{more}\n---\n{body}\n");
    scene.write(folder.as_ref().join("SKILL.md"), text);
}

async fn report(scene: &Scene) -> Value {
    scene.cli(&["skills", "list", "--json"]).await.json()
}

#[track_caller]
fn named<'a>(report: &'a Value, name: &str) -> &'a Value {
    let found = report["skills"].as_array().unwrap().iter().find(|skill| skill["name"] == name);
    found.unwrap_or_else(|| panic!("no skill {name} in {report:#}"))
}
