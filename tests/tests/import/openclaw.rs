//! State that the real OpenClaw writes while the test runs.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use openclaw_protocol::client::{Client, Endpoint};
use openclaw_protocol::handshake::Connect;
use openclaw_protocol::identity::DeviceKey;
use openclaw_tests::nodes::NodeHome;
use openclaw_tests::openclaw::{OpenClaw, once_started};
use openclaw_tests::{Backend, Operator, Scene, TOKEN, assert_has, assert_lacks, connect_request};
use serde_json::json;

use crate::damage::refused;
use crate::{as_device, contents, context, detail, import, names};

fn admin() -> Connect {
    let mut connect = connect_request(&["operator.admin"]);
    (connect.client.id, connect.client.mode, connect.client.version) = ("cli".into(), "cli".into(), "1".into());
    connect
}

async fn say(operator: &mut Operator, session: &str, text: &str) {
    let run = operator.send(&format!("agent:main:{session}"), text).await;
    let ended = async || {
        let result = operator.call("agent.wait", json!({"runId": run, "timeoutMs": 30_000})).await;
        (result["status"] != "timeout").then_some(result)
    };
    let result = once_started(ended).await;
    assert_eq!(result["status"], "ok", "{result}");
}

/// Returns the id of the job.
async fn use_openclaw(operator: &mut Operator) -> serde_json::Value {
    for text in ["before the reset", "/new", &format!("the heron is Stilts{}", ", long enough to be packed".repeat(99))]
    {
        say(operator, "main", text).await;
    }
    say(operator, "main", r#"CALL: exec {"command": "echo out-$((6 * 7))"}"#).await;
    for text in ["a trip to Skye", "by train", "in May"] {
        say(operator, "trip", text).await;
    }
    assert_eq!(operator.call("sessions.compact", json!({"key": "agent:main:trip"})).await["compacted"], true);
    say(operator, "trip", "after compacting").await;

    let hash = operator.call("exec.approvals.get", json!({})).await["hash"].take();
    let file = json!({"version": 1, "agents": {"main": {"allowlist": [{"pattern": "/**/touch"}]}}});
    operator.call("exec.approvals.set", json!({"baseHash": hash, "file": file})).await;
    let jobs = operator.call("cron.list", json!({"includeDisabled": true})).await;
    let heartbeat = jobs["jobs"].as_array().unwrap().iter().find(|job| job["payload"]["kind"] == "heartbeat").unwrap();
    operator.call("cron.scratch.set", json!({"id": heartbeat["id"], "content": "- water the fern"})).await;
    let job = json!({"name": "leap day", "schedule": {"kind": "cron", "expr": "0 7 29 2 *", "tz": "Europe/Berlin"},
        "sessionTarget": "isolated", "wakeMode": "now", "payload": {"kind": "agentTurn", "message": "RUN: touch leapt"}});
    operator.call("cron.add", job).await["id"].take()
}

#[tokio::test]
#[ignore = "slow tier"]
async fn its_state_imports_and_continues() {
    let mut scene = Scene::new(json!({
        "gateway": {"mode": "local", "bind": "loopback"},
        "models": {"providers": {"mock": {"models": [{"id": "m1", "name": "m1"}]}}},
        "agents": {"defaults": {"compaction": {"keepRecentTokens": 10}}},
        "plugins": {"enabled": false},
    }))
    .await;
    fs::remove_dir_all(&scene.state).unwrap();
    let (folder, url) = (scene.home.join(".openclaw"), format!("ws://127.0.0.1:{}", scene.port));
    let start = || OpenClaw::start(&scene.home, scene.config.clone(), &["gateway", "run"], TOKEN);
    let Some(mut gateway) = start() else { return };
    let key = DeviceKey::from_seed(&[1; 32]);
    let connect = async || {
        // On a busy machine it can miss a deadline of its own while it starts.
        if gateway.has_exited() {
            gateway = start().unwrap();
        }
        Client::connect(Endpoint { url: url.clone(), connect: admin(), device: Some(key.clone()) }).await.ok()
    };
    let mut theirs = Operator(once_started(connect).await);
    let token = theirs.0.hello()["auth"]["deviceToken"].as_str().unwrap().to_owned();
    let job = use_openclaw(&mut theirs).await;
    let node = NodeHome::new(&scene, "lab");
    let running = node.start_at(&url, TOKEN);
    let request =
        once_started(async || theirs.call("node.pair.list", json!({})).await["pending"].get(0).cloned()).await;
    theirs.call("node.pair.approve", json!({"requestId": request["requestId"]})).await;
    // Only a node that has answered is sure to have kept its token.
    let ask = json!({"nodeId": request["nodeId"], "command": "system.which", "params": {"bins": ["sh"]}, "idempotencyKey": "k"});
    once_started(async || theirs.try_call("node.invoke", ask.clone()).await.ok()).await;
    running.terminate().await;

    // Killed, so that the latest state is only in the databases' logs.
    drop(gateway);
    once_started(async || std::net::TcpStream::connect(("127.0.0.1", scene.port)).err()).await;
    // Without a chat platform OpenClaw approves no sender, so this one row is ours.
    let row = "INSERT INTO channel_pairing_allow_entries VALUES ('telegram', 'default', '7', 0, 0)";
    let state = rusqlite::Connection::open(folder.join("state/openclaw.sqlite")).unwrap();
    state.execute(row, []).unwrap();
    let before = contents(&folder);
    let report = import(&scene).await;
    assert!(contents(&folder) == before, "the source was changed");
    assert_eq!(names(&report, "imported", "job"), ["leap day"]);
    assert_eq!(names(&report, "imported", "sender"), ["7 on telegram/default"]);
    assert_eq!(names(&report, "leftOut", "transcript"), [""; 0]);
    assert_has(detail(&report, "leftOut", "heartbeat-main"), "OpenClaw's own");
    assert_eq!(scene.read("HEARTBEAT.md").unwrap(), "- water the fern");
    assert_eq!(scene.read("SOUL.md").unwrap(), fs::read_to_string(folder.join("workspace/SOUL.md")).unwrap());
    assert_eq!(import(&scene).await["imported"], json!([]));

    let supervisor = scene.start().await;
    let mut device = as_device(&supervisor.url, admin(), &key, &token).await.unwrap();
    assert_eq!(device.history("main", "user").await.len(), 2);
    check_main(&context(&scene, &mut device, "main").await);
    let trip = context(&scene, &mut device, "trip").await;
    ["summary of the earlier conversation", "after compacting"].iter().for_each(|part| assert_has(&trip, part));
    device.call("cron.run", json!({"id": job})).await;
    openclaw_tests::eventually("the job's command to pass unasked", async || scene.read("leapt")).await;
    // It has only the token that OpenClaw gave it.
    let _running = node.spawn(&mut node.command(&["run"]));
    let which = json!({"nodeId": "lab", "command": "system.which", "params": {"bins": ["sh"]}, "idempotencyKey": "k"});
    openclaw_tests::eventually("the node", async || device.try_call("node.invoke", which.clone()).await.ok()).await;
    supervisor.terminate().await;

    if let Some(claude) = Scene::with_backend(Backend::Claude, json!({})).await {
        claude.cli(&["import", folder.to_str().unwrap()]).await.ok();
        let (_supervisor, mut operator) = claude.run().await;
        check_main(&context(&claude, &mut operator, "main").await);
    }

    scene.state = scene.root.join("second");
    scene.env.push(("OPENCLAW_SUPERVISOR_HOME".into(), scene.state.display().to_string()));
    let database = folder.join("agents/main/agent/openclaw-agent.sqlite");
    rusqlite::Connection::open(&database).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    File::options().write(true).open(&database).unwrap().write_all_at(&[0xff; 1 << 16], 1 << 16).unwrap();
    assert_eq!(names(&refused(&scene).await, "damaged", "file"), [database.to_str().unwrap()]);
}

fn check_main(sent: &str) {
    assert_has(sent, "the heron is Stilts");
    assert_has(sent, "out-42");
    assert_lacks(sent, "before the reset");
}
