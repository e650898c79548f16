//! Importing again, and into a state folder that is in use.

use std::fs;
use std::os::unix::fs::symlink;

use openclaw_protocol::identity::DeviceKey;
use openclaw_tests::{assert_has, assert_lacks, connect_request};
use serde_json::json;

use crate::fixture::{March, agent, person};
use crate::march::paired;
use crate::{context, detail, import, names};

#[tokio::test]
async fn nothing_comes_twice_and_nothing_removed_comes_back() {
    let mut march = March::new(json!({})).await;
    let key = DeviceKey::from_seed(&[1; 32]);
    let device = paired(&key, &connect_request(&["operator.read"]), json!({"token": "dummy"}));
    march.write("devices/paired.json", json!({key.id(): device}));
    march.write("credentials/telegram-allowFrom.json", json!({"allowFrom": ["7"]}));
    march.write("exec-approvals.json", json!({"version": 1, "agents": {"main": {"allowlist": ["/**/touch"]}}}));
    march.write("workspace/BOOTSTRAP.md", "once");
    march.jobs(&[json!({"id": "gone"}), json!({"id": "kept"})]);
    march.session("agent:main:main", "one", json!({}), &[person("first"), agent("a")]);
    let scene = &march.scene;
    let (first, second) = (import(scene).await, import(scene).await);
    assert_eq!(second["imported"], json!([]));
    for kind in ["config", "workspace", "approval", "device", "sender", "job", "session"] {
        assert!(!names(&first, "imported", kind).is_empty(), "{kind}");
        assert_eq!(names(&second, "unchanged", kind), names(&first, "imported", kind));
    }

    let (supervisor, mut operator) = scene.run().await;
    operator.call("cron.remove", json!({"id": "gone"})).await;
    operator.call("device.pair.remove", json!({"deviceId": key.id()})).await;
    scene.cli(&["pairing", "revoke", "telegram", "7"]).await.ok();
    scene.cli(&["approvals", "revoke", "/**/touch"]).await.ok();
    fs::remove_file(scene.workspace.join("BOOTSTRAP.md")).unwrap();
    operator.ask("second").await;
    supervisor.terminate().await;

    assert_eq!(import(scene).await["imported"], json!([]));
    let (_supervisor, mut operator) = scene.run().await;
    assert_eq!(operator.history("main", "user").await, ["first", "second"]);
    assert_eq!(operator.call("cron.list", json!({})).await["jobs"].as_array().unwrap().len(), 1);
    assert_lacks(operator.call("device.pair.list", json!({})).await, &key.id());
    assert_eq!(scene.read("BOOTSTRAP.md"), None);
}

#[tokio::test]
async fn what_openclaw_has_added_since_comes_and_what_was_changed_here_stays() {
    let mut march = March::new(json!({})).await;
    let mut events = vec![person("first"), agent("a")];
    march.session("agent:main:main", "one", json!({}), &events);
    march.session("agent:main:reset", "old", json!({}), &[person("before the reset"), agent("a")]);
    for name in ["theirs", "ours", "both"] {
        march.write(&format!("workspace/{name}"), "old");
    }
    import(&march.scene).await;

    events.extend([person("second"), agent("b")]);
    march.session("agent:main:main", "one", json!({}), &events);
    march.session("agent:main:reset", "new", json!({}), &[person("afresh"), agent("a")]);
    let scene = &march.scene;
    for (side, name) in [("theirs", "theirs"), ("theirs", "both"), ("ours", "ours"), ("ours", "both")] {
        let folder = if side == "ours" { &scene.state } else { &march.folder };
        fs::write(folder.join("workspace").join(name), side).unwrap();
    }
    // As an agent could leave it.
    march.write("workspace/memory/note.md", "x");
    symlink(&scene.home, scene.workspace.join("memory")).unwrap();

    let report = import(scene).await;
    assert_eq!(names(&report, "leftOut", "file"), ["workspace/both", "workspace/memory"]);
    assert_eq!(["theirs", "ours", "both"].map(|name| scene.read(name).unwrap()), ["theirs", "ours", "ours"]);
    assert!(!scene.home.join("note.md").exists());
    let (_supervisor, mut operator) = scene.run().await;
    assert_eq!(operator.history("main", "user").await, ["first", "second"]);
    assert_eq!(operator.history("reset", "user").await, ["afresh"]);
}

#[tokio::test]
async fn a_config_and_a_conversation_that_are_here_stay() {
    let mut march = March::new(json!({"tools": {"exec": {"mode": "full"}}})).await;
    march.session("agent:main:main", "one", json!({}), &[person("said to OpenClaw"), agent("a")]);
    march.write("exec-approvals.json", json!({"version": 1, "defaults": {"security": "full"}}));
    fs::create_dir(&march.scene.state).unwrap();
    march.scene.configure(json!({"tools": null}));
    let scene = &march.scene;
    let (supervisor, mut operator) = scene.run().await;
    operator.ask("said here").await;
    supervisor.terminate().await;

    let report = import(scene).await;
    assert_has(detail(&report, "leftOut", "openclaw.json"), "here already");
    assert_has(detail(&report, "attention", "agent:main:main"), "agent:main:main:imported");
    assert_has(fs::read_to_string(scene.state.join("openclaw.imported.json")).unwrap(), "full");
    assert_eq!(scene.cli(&["policy", "check", "--json", "--", "mkdir x"]).await.json()["verdict"], "ask");
    assert_eq!(import(scene).await["imported"], json!([]));
    let (_supervisor, mut operator) = scene.run().await;
    assert_eq!(operator.history("main", "user").await, ["said here"]);
    assert_has(context(scene, &mut operator, "main:imported").await, "said to OpenClaw");
}

#[tokio::test]
async fn a_limit_that_openclaw_has_added_since_narrows_the_default_that_came_before() {
    let march = March::new(json!({})).await;
    let mut approvals = json!({"version": 1, "defaults": {"security": "full"}});
    march.write("exec-approvals.json", &approvals);
    import(&march.scene).await;
    approvals["agents"] = json!({"kid": {"security": "deny"}});
    march.write("exec-approvals.json", &approvals);
    assert_eq!(names(&import(&march.scene).await, "imported", "approval"), ["agents.kid.security: deny"]);
}
