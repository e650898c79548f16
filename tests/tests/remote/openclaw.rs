//! OpenClaw's own node host and gateway, each against our other half.

use std::fs;

use openclaw_protocol::client::{Client, Endpoint};
use openclaw_tests::nodes::NodeHome;
use openclaw_tests::openclaw::{OpenClaw, once_started};
use openclaw_tests::{Operator, Scene, TOKEN, assert_has, connect_request, eventually};
use serde_json::json;

use crate::{audit_log, on_node, read};

#[tokio::test]
#[ignore = "slow tier"]
async fn we_run_an_approved_command_on_its_node_host() {
    let mut scene = Scene::new(json!({"tools": {"exec": {"deny": ["rm"]}}})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let (home, port) = (scene.root.join("theirs"), scene.port.to_string());
    let arguments = ["node", "run", "--host", "127.0.0.1", "--port", &port, "--display-name", "theirs"];
    let Some(_host) = OpenClaw::start(&home, json!({}), &arguments, TOKEN) else { return };
    once_started(async || (operator.call("node.list", json!({})).await["nodes"][0]["connected"] == true).then_some(()))
        .await;

    let (card, reply) = operator.ask_and_answer(&on_node("mkdir -v made"), "allow-once").await;
    assert_eq!([&card["machine"], &card["opens"]], ["theirs", "everything: that node has no sandbox"]);
    assert_has(reply, "created directory");
    scene.reconfigure(json!({"tools": {"exec": {"mode": "full"}}})).await;
    let reply = operator.ask(&on_node("echo out-$((6 * 7)) | tee made/file; echo err >&2; exit 3")).await;
    assert_eq!(reply, "RESULT: out-42\nerr\n(exit 3)");
    assert_has(operator.ask(&on_node("rm -r made")).await, "tools.exec.deny");
    assert_eq!(fs::read_to_string(home.join("made/file")).unwrap(), "out-42\n");
}

#[tokio::test]
#[ignore = "slow tier"]
async fn our_node_runs_an_approved_command_for_its_gateway() {
    let scene = Scene::new(json!({})).await;
    let provider = json!({"baseUrl": format!("{}/v1", scene.model.url), "api": "openai-completions", "apiKey": "dummy", "models": [{"id": "m1", "name": "m1"}]});
    let config = json!({
        "gateway": {"mode": "local", "bind": "loopback", "port": scene.port, "auth": {"mode": "token", "token": TOKEN}},
        "models": {"providers": {"mock": provider}},
        "agents": {"defaults": {"model": "mock/m1", "skipBootstrap": true}},
        "plugins": {"enabled": false},
    });
    let start = || OpenClaw::start(&scene.root.join("theirs"), config.clone(), &["gateway", "run"], TOKEN);
    let Some(mut gateway) = start() else { return };
    let url = format!("ws://127.0.0.1:{}", scene.port);
    let mut connect = connect_request(&["operator.admin", "operator.approvals"]);
    (connect.client.id, connect.client.mode, connect.caps) =
        ("cli".into(), "cli".into(), vec!["exec-approvals".into()]);
    connect.client.version = "1".into();
    let endpoint = || Endpoint { url: url.clone(), connect: connect.clone(), device: None };
    let connect = async || {
        // On a busy machine it can miss a deadline of its own while it starts.
        if gateway.has_exited() {
            gateway = start().unwrap();
        }
        Client::connect(endpoint()).await.ok()
    };
    let mut operator = Operator(once_started(connect).await);

    let node = NodeHome::new(&scene, "lab");
    let _running = node.start_at(&url, TOKEN);
    let pending = async || operator.call("node.pair.list", json!({})).await["pending"].get(0).cloned();
    let request = eventually("the node's commands to await approval", pending).await;
    operator.call("node.pair.approve", json!({"requestId": request["requestId"]})).await;
    // An approval that lands during the node's connect makes it dial again.
    let mut is_connected = async || operator.call("node.list", json!({})).await["nodes"][0]["connected"] == true;
    eventually("the node to connect", async || is_connected().await.then_some(())).await;

    operator.send("agent:main:main", &on_node("echo out-$((6 * 7)) | tee -a made")).await;
    let approval = once_started(async || operator.call("exec.approval.list", json!({})).await.get(0).cloned()).await;
    assert_eq!((&approval["request"]["cwd"], read(&node, "made")), (&json!(node.work), None));
    operator.answer(&approval, "allow-once").await;
    scene.model.hears("out-42").await;
    assert_eq!(read(&node, "made").unwrap(), "out-42\n");
    assert_has(audit_log(&node), r#""consent":"person""#);

    // What is on the node's allowlist needs no approval, and each command has a key of its own.
    let twice = format!("{}\n{}", on_node("cat made"), on_node("wc -c made"));
    operator.send("agent:main:second", &twice).await;
    scene.model.hears("7 made").await;
}
