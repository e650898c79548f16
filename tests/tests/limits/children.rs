//! What an agent or a command may print, and how much of it a model sees.

use openclaw_tests::{Scene, assert_has};
use serde_json::json;

use crate::{MEMORY_CAP, MIB, assert_unharmed};

async fn with_scripted_agent() -> Scene {
    let agent = json!({"protocol": "acp", "command": concat!(env!("CARGO_MANIFEST_DIR"), "/servers/acp-agent.mjs")});
    Scene::new(json!({"agents": {"defaults": {"model": "scripted/default", "cliBackends": {"scripted": agent}}}})).await
}

/// Puts text of this length, from `START` to `END`, in the workspace's file `long`.
fn write_long(scene: &Scene, length: usize) -> String {
    let text = format!("START{}END", "x".repeat(length - 8));
    scene.write(scene.workspace.join("long"), &text);
    text
}

#[track_caller]
fn assert_keeps_both_ends(text: &str, mark: &str) {
    let (head, tail) = text.split_once(mark).unwrap_or_else(|| panic!("no {mark:?} in {} bytes", text.len()));
    assert!(head.starts_with("START") && tail.ends_with("END"));
    assert!(head.len().abs_diff(tail.len()) < 100, "{} and {}", head.len(), tail.len());
}

#[tokio::test]
async fn a_line_from_an_agent_has_32_mib() {
    let scene = with_scripted_agent().await;
    let (supervisor, mut operator) = scene.run().await;
    assert_eq!(operator.ask(&format!("LINE: {}", 32 * MIB)).await, "RESULT: printed");
    for too_long in [format!("LINE: {}", 32 * MIB + 1), "MISBEHAVE: line".into()] {
        assert_has(operator.ask_in_vain(&too_long).await, "printed a line over the limit of 32 MiB");
    }
    assert_unharmed(&supervisor).await;
}

#[tokio::test]
async fn a_line_from_an_agent_has_a_million_values() {
    let scene = with_scripted_agent().await;
    let (supervisor, mut operator) = scene.run().await;
    // The notification has three of its own.
    assert_eq!(operator.ask("VALUES: 999997").await, "RESULT: printed");
    for count in [999_998, 15 * MIB] {
        assert_has(operator.ask_in_vain(&format!("VALUES: {count}")).await, "limit of 1,000,000 JSON values");
    }
    assert_unharmed(&supervisor).await;
}

#[tokio::test]
async fn of_a_commands_output_1_mib_is_kept() {
    let scene =
        Scene::new(json!({"limits": {"toolResultChars": 2 * MIB}, "tools": {"exec": {"security": "full"}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let whole = write_long(&scene, MIB);
    assert!(operator.ask("! cat long").await == whole);
    write_long(&scene, MIB + 1);
    assert_keeps_both_ends(&operator.ask("! cat long").await, "[... 1 bytes cut ...]");

    let flood = operator.ask(&format!("! printf START; yes flooding | head -c {MEMORY_CAP}; printf END")).await;
    assert_keeps_both_ends(&flood, &format!("[... {} bytes cut ...]", MEMORY_CAP + 8 - MIB));
    assert_unharmed(&supervisor).await;
}

#[tokio::test]
async fn a_model_is_shown_100_000_characters_of_a_result() {
    let roomy = json!({"providers": {"mock": {"models": [{"id": "m1", "contextWindow": 1_000_000}]}}});
    let scene = Scene::new(json!({"models": roomy})).await;
    let (supervisor, mut operator) = scene.run().await;
    let mut shown = async |session: &str| {
        // The scripted model repeats only the last output.
        operator.ask_in(session, "RUN: cat long\nRUN: echo done").await;
        let request = scene.model.last_request().await;
        let result = request["messages"].as_array().unwrap().iter().find(|message| message["role"] == "tool");
        result.unwrap()["content"].as_str().unwrap().to_owned()
    };
    let whole = write_long(&scene, 100_000);
    assert!(shown("at").await == whole);
    write_long(&scene, 100_001);
    let cut = shown("over").await;
    assert_keeps_both_ends(&cut, " characters cut ...]");
    assert!((99_900..=100_000).contains(&cut.chars().count()));
    assert_unharmed(&supervisor).await;
}
