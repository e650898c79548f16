//! OpenClaw's own node host against our gateway, and our node against its gateway.

use std::fs::File;
use std::process::Stdio;
use std::time::Duration;

use openclaw_protocol::client::{Client, Endpoint};
use openclaw_tests::nodes::NodeHome;
use openclaw_tests::{Operator, Scene, TOKEN, assert_has, connect_request, merge, peers};
use serde_json::{Value, json};
use tokio::process::Child;

use crate::{cause, invoke, told};

/// It takes minutes to start on a loaded machine.
const START: Duration = Duration::from_secs(600);

/// Ends its whole process group, since OpenClaw starts itself anew.
struct OpenClaw(Child);

impl OpenClaw {
    fn start(scene: &Scene, more: Value, arguments: &[&str]) -> Option<Self> {
        let script = peers::program("openclaw")?;
        let node = peers::installed("Node.js 24", peers::folder().join("bin/node24"))?;
        let mut config = json!({"update": {"checkOnStart": false}, "discovery": {"mdns": {"mode": "off"}}});
        merge(&mut config, more);
        scene.write("theirs/.openclaw/openclaw.json", config.to_string());
        let log = File::options().create(true).append(true).open(scene.root.join("log")).unwrap();
        let mut command = tokio::process::Command::new(node);
        command.arg(script).args(arguments).current_dir(&scene.root).process_group(0).env_clear();
        command.env("HOME", scene.root.join("theirs")).env("PATH", "/usr/bin:/bin");
        Some(Self(command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap()))
    }

    async fn until<T>(&mut self, what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
        let polling = async {
            loop {
                assert!(self.0.try_wait().unwrap().is_none(), "OpenClaw exited before {what}");
                if let Some(value) = probe().await {
                    return value;
                }
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        };
        tokio::time::timeout(START, polling).await.unwrap_or_else(|_| panic!("timed out waiting for {what}"))
    }
}

impl Drop for OpenClaw {
    fn drop(&mut self) {
        if let Some(id) = self.0.id() {
            let _ = nix::sys::signal::killpg(nix::unistd::Pid::from_raw(id.cast_signed()), nix::sys::signal::SIGKILL);
        }
    }
}

#[tokio::test]
async fn openclaws_node_joins_with_our_code_and_answers() {
    let mut scene = Scene::new(json!({"gateway": {"bind": "lan", "tls": {"enabled": true}}})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let invite = operator.call("node.invite.create", json!({"host": "127.0.0.1"})).await;
    let arguments = ["node", "run", "--pair", invite["code"].as_str().unwrap(), "--display-name", "theirs"];
    let Some(mut host) = OpenClaw::start(&scene, json!({}), &arguments) else { return };
    let connected = async || {
        operator
            .try_call("node.describe", json!({"nodeId": "theirs"}))
            .await
            .ok()
            .filter(|node| node["connected"] == true)
    };
    assert_eq!(host.until("its node connected", connected).await["unapprovedCommands"], json!([]));

    let found = invoke(&mut operator, "theirs", "system.which", json!({"bins": ["sh"]})).await.unwrap();
    assert!(found["bins"]["sh"].as_str().unwrap().ends_with("/sh"));
    let ran = invoke(&mut operator, "theirs", "system.run", json!({"command": ["/bin/echo", "from OpenClaw"]}))
        .await
        .unwrap();
    assert_eq!(ran["stdout"], "from OpenClaw\n");
    let (card, reply) =
        operator.ask_and_answer(r#"CALL: exec {"command": "mkdir -v made", "node": "theirs"}"#, "allow-once").await;
    assert_eq!((&card["machine"], scene.root.join("made").is_dir()), (&json!("theirs"), true), "{reply}");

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
    let Some(mut gateway) = OpenClaw::start(&scene, config, &["gateway", "run"]) else { return };
    let (url, mut connect) = (format!("ws://127.0.0.1:{}", scene.port), connect_request(&["operator.admin"]));
    (connect.client.id, connect.client.mode, connect.client.version) = ("cli".into(), "cli".into(), "1".into());
    let endpoint = Endpoint { url: url.clone(), connect, device: None };
    let mut operator =
        Operator(gateway.until("it listened", async || Client::connect(endpoint.clone()).await.ok()).await);

    let home = NodeHome::new(&scene, "ours");
    let node = home.start_at(&url, TOKEN);
    let request = async || operator.call("node.pair.list", json!({})).await["pending"].get(0).cloned();
    let request = gateway.until("our node asked", request).await;
    operator.call("node.pair.approve", json!({"requestId": request["requestId"]})).await;
    let which = |key: &str| json!({"nodeId": request["nodeId"], "command": "system.which", "params": {"bins": ["sh"]}, "idempotencyKey": key});
    assert!(operator.call("node.invoke", which("first")).await["payload"]["bins"]["sh"].is_string());

    // The token that it was issued is enough from then on.
    assert!(node.terminate().await.success());
    let _node = home.spawn(&mut home.command(&["run"]));
    let answer =
        gateway.until("our node was back", async || operator.try_call("node.invoke", which("second")).await.ok()).await;
    assert!(answer["payload"]["bins"]["sh"].is_string());
}
