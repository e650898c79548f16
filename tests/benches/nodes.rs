//! What nodes cost in memory: `nodes SUPERVISOR NODE [COUNT]`, given the two binaries. Prints one JSON object.

#![allow(clippy::unwrap_used, reason = "a failed step is a failed measurement")]

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use openclaw_protocol::client::{Client, Endpoint};
use openclaw_protocol::handshake::{Connect, Credentials};
use openclaw_protocol::identity::DeviceKey;
use openclaw_protocol::invite::JoinCode;
use openclaw_protocol::mux;
use openclaw_tests::{Operator, Scene, TOKEN, eventually};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::process::Command;

/// Long enough for idle worker threads to end, and for every link to have been pinged.
const SETTLE: Duration = Duration::from_secs(32);
const JOINING_AT_ONCE: usize = 32;

#[tokio::main]
async fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [supervisor, node, rest @ ..] = &arguments[..] else {
        return eprintln!("skipped: give the paths of openclaw-supervisor and openclaw-node");
    };
    let count: usize = rest.first().map_or(1000, |count| count.parse().unwrap());
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(10_240)), hard).unwrap();

    let (home, port) = (tempfile::tempdir().unwrap(), Scene::free_port());
    let config = home.path().join("openclaw.json");
    let gateway = json!({"port": port, "bind": "lan", "tls": {"enabled": true}, "auth": {"token": TOKEN}});
    std::fs::write(&config, json!({"gateway": gateway}).to_string()).unwrap();
    let start = |binary: &str, arguments: &[&str]| {
        let mut command = Command::new(binary);
        command.args(arguments).env_clear().env("HOME", home.path()).env("PATH", "/usr/bin:/bin");
        command.env("OPENCLAW_CONFIG_PATH", &config).env("OPENCLAW_LOG_LEVEL", "error");
        command.stdout(std::process::Stdio::null()).kill_on_drop(true).spawn().unwrap()
    };
    let supervisor = start(supervisor, &["run"]);
    eventually("the supervisor", async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.ok()).await;
    let mut operator = Operator::connect(&format!("ws://127.0.0.1:{port}"), &["operator.admin"]).await;
    let invite = operator.call("node.invite.create", json!({"host": "127.0.0.1", "reusable": true})).await;
    let code = invite["code"].as_str().unwrap();

    let node = start(node, &["join", code, "--name", "real"]);
    let mut describe = async || operator.try_call("node.describe", json!({"nodeId": "real"})).await.ok();
    let real = eventually("the node", async || describe().await.filter(|node| node["connected"] == true)).await;
    let commands: Vec<String> = serde_json::from_value(real["commands"].clone()).unwrap();
    tokio::time::sleep(SETTLE).await;
    let (idle_node, before) = (resident_mib(&node), resident_mib(&supervisor));
    let run = json!({"nodeId": "real", "command": "system.run", "params": {"command": ["true"]}});
    assert_eq!(operator.call("node.invoke", run).await["payload"]["exitCode"], 0);

    let (code, began) = (JoinCode::decode(code).unwrap(), Instant::now());
    stream::iter(0..count).for_each_concurrent(JOINING_AT_ONCE, |index| simulate(index, &code, &commands)).await;
    let joining = began.elapsed();
    for index in 0..count {
        operator.call("node.invoke", json!({"nodeId": format!("n{index}"), "command": "system.which"})).await;
    }
    tokio::time::sleep(SETTLE).await;
    let (used_node, after) = (resident_mib(&node), resident_mib(&supervisor));
    let nodes = operator.call("node.list", Value::Null).await;
    assert_eq!(nodes["nodes"].as_array().unwrap().iter().filter(|node| node["connected"] == true).count(), count + 1);
    let figures = json!({"idleNodeMiB": idle_node, "idleNodeAfterOneCommandMiB": used_node, "nodes": count,
        "supervisorBeforeMiB": before, "supervisorAfterMiB": after, "joinSeconds": joining.as_millis() as f64 / 1000.0});
    println!("{figures:#}");
}

/// Joins as a node of its own, which then answers pings and invocations.
async fn simulate(index: usize, code: &JoinCode, commands: &[String]) {
    let key = DeviceKey::from_seed(&Sha256::digest(index.to_string()).into());
    let auth = Credentials { bootstrap_token: Some(code.bootstrap_token.clone()), ..Credentials::default() };
    let connect = Connect::node(&format!("n{index}"), vec![mux::CAPABILITY.into()], commands.to_vec(), auth);
    let endpoint = Endpoint { url: code.url.clone(), connect, device: Some(key.clone()) };
    let mut client = Client::connect_pinned(endpoint, code.tls_fingerprint).await.unwrap();
    tokio::spawn(async move {
        while let Ok(event) = client.next_event().await {
            if event.event == "node.invoke.request" {
                let result =
                    json!({"id": event.payload["id"], "nodeId": key.id(), "ok": true, "payload": {"bins": {}}});
                client.call("node.invoke.result", result).await.unwrap();
            }
        }
    });
}

fn resident_mib(process: &tokio::process::Child) -> f64 {
    let listing =
        std::process::Command::new("ps").args(["-o", "rss=", "-p", &process.id().unwrap().to_string()]).output();
    let kib: f64 = String::from_utf8_lossy(&listing.unwrap().stdout).trim().parse().unwrap();
    (kib / 102.4).round() / 10.0
}
