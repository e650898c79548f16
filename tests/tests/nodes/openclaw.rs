//! OpenClaw's own node host against our gateway, and our node against its gateway.

use openclaw_protocol::client::{Client, Endpoint};
use openclaw_tests::nodes::NodeHome;
use openclaw_tests::openclaw::{OpenClaw, once_started};
use openclaw_tests::{Operator, Scene, TOKEN, assert_has, connect_request, merge, peers};
use serde_json::{Value, json};

use crate::{cause, invoke, told};

#[tokio::test]
async fn openclaws_node_joins_with_our_code_and_answers() {
    let mut scene = Scene::new(json!({"gateway": {"bind": "lan", "tls": {"enabled": true}}})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let invite = operator.call("node.invite.create", json!({"host": "127.0.0.1"})).await;
    let arguments = ["node", "run", "--pair", invite["code"].as_str().unwrap(), "--display-name", "theirs"];
    let Some(mut host) = OpenClaw::start(&scene.root.join("theirs"), json!({}), &arguments, "") else { return };
    let connected = async || {
        assert!(!host.has_exited());
        operator
            .try_call("node.describe", json!({"nodeId": "theirs"}))
            .await
            .ok()
            .filter(|node| node["connected"] == true)
    };
    assert_eq!(once_started(connected).await["unapprovedCommands"], json!([]));

    let found = invoke(&mut operator, "theirs", "system.which", json!({"bins": ["sh"]})).await.unwrap();
    assert!(found["bins"]["sh"].as_str().unwrap().ends_with("/sh"));
    let ran = invoke(&mut operator, "theirs", "system.run", json!({"command": ["/bin/echo", "from OpenClaw"]}))
        .await
        .unwrap();
    assert_eq!(ran["stdout"], "from OpenClaw\n");
    let (card, reply) =
        operator.ask_and_answer(r#"CALL: exec {"command": "mkdir -v made", "node": "theirs"}"#, "allow-once").await;
    assert_eq!((&card["machine"], scene.root.join("theirs/made").is_dir()), (&json!("theirs"), true), "{reply}");

    // It has no roots, so its files take a setting, and then a person's answer each time.
    let file = scene.write("theirs/notes/first.txt", "left with OpenClaw");
    assert_eq!(cause(invoke(&mut operator, "theirs", "file.fetch", json!({"path": file})).await), "NOT_DISPATCHED");
    scene.reconfigure(json!({"gateway": {"nodes": {"commands": {"allow": ["file.*", "dir.list"]}}}})).await;
    let copy = scene.root.join("theirs/notes/second.txt");
    for (mut arguments, expected) in [
        (json!({"action": "read", "path": file}), "left with OpenClaw"),
        (json!({"action": "copy", "path": file, "toNode": "theirs", "toPath": copy}), "second.txt"),
        (json!({"action": "ls", "path": file.parent()}), "second.txt"),
    ] {
        arguments["node"] = "theirs".into();
        operator.ask_and_answer(&format!("CALL: nodes {arguments}"), "allow-once").await;
        assert_has(told(&scene).await, expected);
    }
    assert_eq!(std::fs::read_to_string(copy).unwrap(), "left with OpenClaw");
}

#[tokio::test]
#[ignore = "slow tier"]
async fn our_node_pairs_with_openclaws_gateway_and_answers() {
    let scene = Scene::new(json!({})).await;
    let config =
        json!({"gateway": {"mode": "local", "bind": "loopback", "port": scene.port, "auth": {"token": TOKEN}}});
    let start = || OpenClaw::start(&scene.root.join("theirs"), config.clone(), &["gateway", "run"], TOKEN);
    let Some(mut gateway) = start() else { return };
    let (url, mut connect) = (format!("ws://127.0.0.1:{}", scene.port), connect_request(&["operator.admin"]));
    (connect.client.id, connect.client.mode, connect.client.version) = ("cli".into(), "cli".into(), "1".into());
    let endpoint = Endpoint { url: url.clone(), connect, device: None };
    let connect = async || {
        // On a busy machine it can miss a deadline of its own while it starts.
        if gateway.has_exited() {
            gateway = start().unwrap();
        }
        Client::connect(endpoint.clone()).await.ok()
    };
    let mut operator = Operator(once_started(connect).await);

    let home = NodeHome::new(&scene, "ours");
    let node = home.start_at(&url, TOKEN);
    let request = async || operator.call("node.pair.list", json!({})).await["pending"].get(0).cloned();
    let request = once_started(request).await;
    operator.call("node.pair.approve", json!({"requestId": request["requestId"]})).await;
    let which = |key: &str| json!({"nodeId": request["nodeId"], "command": "system.which", "params": {"bins": ["sh"]}, "idempotencyKey": key});
    assert!(operator.call("node.invoke", which("first")).await["payload"]["bins"]["sh"].is_string());

    if peers::chromium().is_some() {
        let mut browse = async |method: &str, path: &str, body: Value| {
            let mut call = json!({"method": method, "path": path, "body": body, "timeoutMs": 100_000});
            merge(&mut call, json!({"target": "node", "node": request["nodeId"]}));
            operator.call("browser.request", call).await
        };
        assert_eq!(browse("POST", "/tabs/open", json!({"url": "about:blank"})).await["targetId"], "t1");
        browse("POST", "/act", json!({"kind": "evaluate", "fn": "document.body.innerHTML = '<button>Go</button>'"}))
            .await;
        assert_has(&browse("GET", "/snapshot", Value::Null).await["snapshot"], "Go");
        let shot = browse("POST", "/screenshot", json!({})).await;
        assert!(std::fs::read(shot["path"].as_str().unwrap()).unwrap().starts_with(b"\x89PNG"));
    }

    // The token that it was issued is enough from then on.
    assert!(node.terminate().await.success());
    let _node = home.spawn(&mut home.command(&["run"]));
    let answer = once_started(async || operator.try_call("node.invoke", which("second")).await.ok()).await;
    assert!(answer["payload"]["bins"]["sh"].is_string());
}
