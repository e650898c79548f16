//! OpenClaw's own node host and gateway, each against our other half.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use openclaw_protocol::client::{Client, Endpoint};
use openclaw_tests::nodes::NodeHome;
use openclaw_tests::{Operator, Scene, TOKEN, assert_has, connect_request, eventually, merge, peers};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::{audit_log, on_node, read};

/// It starts processes of its own, so its whole group is ended.
struct OpenClaw(Child, std::path::PathBuf);

impl OpenClaw {
    fn start(home: &Path, config: Value, arguments: &[&str]) -> Option<Self> {
        let script = peers::program("openclaw")?;
        let node = peers::installed("Node.js 24", peers::folder().join("bin/node24"))?;
        let mut quiet = json!({"update": {"checkOnStart": false}, "discovery": {"mdns": {"mode": "off"}}});
        merge(&mut quiet, config);
        fs::create_dir_all(home.join(".openclaw")).unwrap();
        fs::write(home.join(".openclaw/openclaw.json"), quiet.to_string()).unwrap();
        let log = File::create(home.join("log")).unwrap();
        let mut command = Command::new(node);
        command.arg(script).args(arguments).current_dir(home).process_group(0).env_clear();
        command.env("HOME", home).env("PATH", "/usr/bin:/bin").env("OPENCLAW_GATEWAY_TOKEN", TOKEN);
        Some(Self(
            command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap(),
            home.join("log"),
        ))
    }
}

impl Drop for OpenClaw {
    fn drop(&mut self) {
        let _ = self.0.id().map(|id| killpg(Pid::from_raw(id.cast_signed()), Signal::SIGKILL));
        if std::thread::panicking() {
            eprintln!("---- OpenClaw's log ----\n{}", fs::read_to_string(&self.1).unwrap_or_default());
        }
    }
}

/// OpenClaw can take minutes to start on a busy machine.
async fn once_started<T>(mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    for _ in 0..600 {
        if let Some(value) = probe().await {
            return value;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    panic!("OpenClaw did not start");
}

#[tokio::test]
#[ignore = "slow tier"]
async fn we_run_an_approved_command_on_its_node_host() {
    let mut scene = Scene::new(json!({"tools": {"exec": {"deny": ["rm"]}}})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let (home, port) = (scene.root.join("theirs"), scene.port.to_string());
    let arguments = ["node", "run", "--host", "127.0.0.1", "--port", &port, "--display-name", "theirs"];
    let Some(_host) = OpenClaw::start(&home, json!({}), &arguments) else { return };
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
    let start = || OpenClaw::start(&scene.root.join("theirs"), config.clone(), &["gateway", "run"]);
    let Some(mut gateway) = start() else { return };
    let url = format!("ws://127.0.0.1:{}", scene.port);
    let mut connect = connect_request(&["operator.admin", "operator.approvals"]);
    (connect.client.id, connect.client.mode, connect.caps) =
        ("cli".into(), "cli".into(), vec!["exec-approvals".into()]);
    connect.client.version = "1".into();
    let endpoint = || Endpoint { url: url.clone(), connect: connect.clone(), device: None };
    let connect = async || {
        // On a busy machine it can miss a deadline of its own while it starts.
        if gateway.0.try_wait().unwrap().is_some() {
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
