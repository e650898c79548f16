//! The node's `doctor`.

use std::fs;

use axum::extract::ws::{Message, WebSocketUpgrade};
use openclaw_tests::nodes::NodeHome;
use openclaw_tests::{Scene, assert_has, peers};
use serde_json::json;

use crate::report::Report;
use crate::{chmod, mode, snapshot};

async fn doctor(node: &NodeHome, only: &str) -> Report {
    Report::of(node.cli(&["doctor", "--json", "--only", only]).await)
}

#[tokio::test]
async fn a_node_is_examined_before_pairing_while_it_serves_and_without_its_gateway() {
    let scene = Scene::new(json!({})).await;
    let node = NodeHome::new(&scene, "lab");
    let all = async || Report::of(node.cli(&["doctor", "--json"]).await);
    [&node.state, &node.work].into_iter().for_each(|folder| fs::remove_dir(folder).unwrap());
    let report = all().await;
    assert_has(report.has("error", "gateway", "not paired"), "nodes invite");
    report.has("ok", "sandbox", "could not read, write, connect or signal");
    assert_eq!(snapshot(&node.home).len(), 1);

    let supervisor = scene.start().await;
    let running = node.start(&supervisor).await;
    let report = all().await;
    report.is_clean().has("ok", "gateway", "answers");
    report.has("ok", "clock", "agrees");
    println!("{}", node.cli(&["doctor"]).await.ok());
    assert_eq!(node.log().matches("connected to").count(), 1);

    running.terminate().await;
    supervisor.kill().await;
    let before = snapshot(&node.home);
    let report = all().await;
    report.has("warning", "gateway", "not running");
    report.has("error", "gateway", "cannot be reached");
    assert!(snapshot(&node.home) == before);

    let key = node.state.join("device-key");
    chmod(&key, 0o644);
    doctor(&node, "files").await.has("warning", "files", "device-key has mode 644");
    node.cli(&["doctor", "--fix", "--only", "files"]).await.ok();
    assert_eq!(mode(&key), 0o600);
}

#[tokio::test]
async fn its_settings_agents_and_clock_are_judged() {
    let scene = Scene::new(json!({})).await;
    let node = NodeHome::new(&scene, "lab");
    node.configure(json!({"roots": ["~"]}));
    doctor(&node, "config").await.has("error", "config", "out of a supervisor's reach");
    node.configure(json!({"elevated": true, "exec": {"security": "full"}, "colour": 1, "allowPlaintext": true}));
    // Only the checks that dial nothing are run with this address.
    fs::write(node.state.join("gateway.json"), json!({"urls": ["ws://gateway.invalid/"]}).to_string()).unwrap();
    let report = doctor(&node, "config,approvers,exposure").await;
    report.has("warning", "config", "colour");
    report.has("warning", "approvers", "no approval");
    report.has("warning", "exposure", "all your rights");
    report.has("warning", "exposure", "not encrypted");

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let pairing = json!({"urls": [format!("ws://{}/", listener.local_addr().unwrap())]});
    fs::write(node.state.join("gateway.json"), pairing.to_string()).unwrap();
    let greet = async |upgrade: WebSocketUpgrade| {
        let payload = json!({"nonce": "n", "ts": chrono::Utc::now().timestamp_millis() - 5 * 3600 * 1000});
        let challenge = json!({"type": "event", "event": "connect.challenge", "payload": payload}).to_string();
        upgrade.on_upgrade(async |mut socket| socket.send(Message::text(challenge)).await.unwrap())
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(greet)).into_future());
    doctor(&node, "clock").await.has("error", "clock", "5 hours ahead of");

    let Some(codex) = peers::program("codex") else { return };
    node.configure(json!({"agents": [codex, "no-such-agent"]}));
    scene.write(node.state.join("logins/codex-cli/shared/account/auth.json"), "half a lo");
    let report = doctor(&node, "backends").await;
    report.has("ok", "backends", "runs confined");
    assert_has(report.has("error", "backends", "for a login"), "login codex --node");
    report.has("error", "backends", "no-such-agent was not found");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn its_self_test_fails_without_a_sandbox() {
    let scene = Scene::new(json!({})).await;
    let node = NodeHome::new(&scene, "lab");
    node.configure(json!({"sandbox": {"ceiling": {"landlockAbi": 0}, "allowUnconfined": true}}));
    let report = doctor(&node, "sandbox").await;
    report.has("error", "sandbox", "could write a file outside");
    report.has("error", "sandbox", "node.json5");
}
