//! The command lines of both programs, the config's commands and methods, and the installed product.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod config_commands;
mod config_methods;
mod help;
mod installed;
mod output;
mod schema;

use std::fs;

use openclaw_tests::{Scene, TOKEN};
use serde_json::json;

const PLACEHOLDER: &str = "__OPENCLAW_REDACTED__";

/// A scene whose config is this text, with its port and token in place of `GATEWAY`.
async fn scene_with(config: &str) -> Scene {
    let scene = Scene::new(json!({})).await;
    let gateway = format!("gateway: {{ port: {}, auth: {{ token: '{TOKEN}' }} }}", scene.port);
    fs::write(scene.config_file(), config.replace("GATEWAY", &gateway)).unwrap();
    scene
}

fn saved(scene: &Scene) -> String {
    fs::read_to_string(scene.config_file()).unwrap()
}
