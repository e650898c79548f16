//! The agent's `nodes` tool.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use openclaw_tests::nodes::NodeHome;
use openclaw_tests::{Backend, Scene, assert_has, assert_lacks, eventually, on_all_backends};
use serde_json::{Value, json};

use crate::phone::Phone;
use crate::told;

fn call(arguments: Value) -> String {
    format!("CALL: nodes {arguments}")
}

on_all_backends!(an_agent_reads_freely_and_copies_with_an_approval);
async fn an_agent_reads_freely_and_copies_with_an_approval(backend: Backend) {
    let Some(scene) = Scene::with_backend(backend, json!({})).await else { return };
    let (supervisor, mut operator) = scene.run().await;
    let home = NodeHome::new(&scene, "box");
    let _node = home.start(&supervisor).await;
    fs::write(home.work.join("note.txt"), "left on the node").unwrap();
    operator.ask(&call(json!({"action": "read", "node": "box", "path": "note.txt"}))).await;
    scene.model.hears("left on the node").await;

    let large: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take((1 << 20) + 7).collect();
    fs::write(scene.workspace.join("large"), &large).unwrap();
    let copy = call(json!({"action": "copy", "path": "large", "toNode": "box", "toPath": "in/large"}));
    let (card, _) = operator.ask_and_answer(&copy, "allow-once").await;
    assert_eq!(card["command"], "nodes copy gateway:large to box:in/large");
    assert!(fs::read(home.work.join("in/large")).unwrap() == large);
}

#[tokio::test]
async fn it_is_no_way_round_the_gate_or_the_workspace() {
    let mut scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    assert_has(operator.ask(&call(json!({"action": "list"}))).await, "NO TOOL");
    let home = NodeHome::new(&scene, "box");
    let _node = home.start(&supervisor).await;
    operator.ask(&call(json!({"action": "list"}))).await;
    assert_has(told(&scene).await, r#""name":"box""#);

    let write = call(json!({"action": "write", "node": "box", "path": "new", "content": "fresh"}));
    let (card, reply) = operator.ask_and_answer(&write, "deny").await;
    assert_eq!((&card["preview"], home.work.join("new").exists()), (&json!("fresh"), false), "{reply}");
    operator.ask_and_answer(&write, "allow-once").await;
    let back = call(json!({"action": "copy", "node": "box", "path": "new", "toPath": "back"}));
    operator.ask_and_answer(&back, "allow-once").await;
    assert_eq!(scene.read("back").unwrap(), "fresh");
    operator.ask(&call(json!({"action": "ls", "node": "gateway"}))).await;
    assert_has(told(&scene).await, r#""name":"back""#);

    for (arguments, refusal) in [
        (json!({"action": "read", "path": "../openclaw.json"}), "does not lead to a place inside"),
        (
            json!({"action": "invoke", "node": "box", "command": "system.run", "params": {"approved": true}}),
            "is not relayed",
        ),
        (json!({"action": "invoke", "node": "box", "command": "file.write"}), "is not relayed"),
        (json!({"action": "stat", "node": "nowhere", "path": "x"}), "these are paired: box"),
    ] {
        operator.ask(&call(arguments)).await;
        assert_has(told(&scene).await, refusal);
    }
    let read = call(json!({"action": "read", "node": "box", "path": "new"}));
    for (access, refused, refusal) in
        [("ro", &back, "read-only"), ("ro", &write, "read-only"), ("none", &read, "closed")]
    {
        scene.reconfigure(json!({"agents": {"defaults": {"sandbox": {"workspaceAccess": access}}}})).await;
        assert_has(operator.ask(refused).await, refusal);
    }
    scene
        .reconfigure(json!({"agents": {"defaults": {"sandbox": null}}, "tools": {"fs": {"workspaceOnly": true}}}))
        .await;
    assert_has(operator.ask(&read).await, "tools.fs.workspaceOnly");
    scene.reconfigure(json!({"tools": {"deny": ["write"]}})).await;
    assert_has(operator.ask(&write).await, "denies `write`");
}

#[tokio::test]
async fn a_link_in_the_place_of_the_workspace_is_not_followed() {
    let scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    let home = NodeHome::new(&scene, "box");
    let _node = home.start(&supervisor).await;
    scene.write("private/note", "not the agent's");
    let run = operator
        .send("main", &call(json!({"action": "copy", "path": "note", "toNode": "box", "toPath": "note"})))
        .await;
    let approval = operator.approval().await;
    fs::rename(&scene.workspace, scene.root.join("former")).unwrap();
    std::os::unix::fs::symlink(scene.root.join("private"), &scene.workspace).unwrap();
    operator.answer(&approval, "allow-once").await;
    operator.reply(&run).await;
    assert_has(told(&scene).await, "does not lead to a place inside");
    assert!(!home.work.join("note").exists());
}

#[tokio::test]
async fn on_its_own_node_an_agent_gets_only_its_workspace() {
    let agents = json!({"entries": {"main": {"node": "box", "workspace": "app"}}});
    let scene = Scene::new(json!({"agents": agents, "tools": {"exec": {"mode": "full"}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let home = NodeHome::new(&scene, "box");
    let _node = home.start(&supervisor).await;
    assert_lacks(scene.log(), "not supported");
    scene.write(home.work.join("app/ours"), "in the workspace");
    scene.write(home.work.join("theirs"), "of another project");
    std::os::unix::fs::symlink("../theirs", home.work.join("app/link")).unwrap();
    operator.ask(&call(json!({"action": "read", "path": "ours"}))).await;
    assert_has(told(&scene).await, "in the workspace");
    operator.ask(&call(json!({"action": "copy", "path": "ours", "toPath": "new/copy"}))).await;
    assert_eq!(fs::read_to_string(home.work.join("app/new/copy")).unwrap(), "in the workspace");
    for path in ["../theirs", "link", "~/openclaw-work/theirs"] {
        let read = call(json!({"action": "read", "node": "box", "path": path}));
        assert_has(operator.ask(&read).await, "does not lead to a place inside");
    }
}

#[tokio::test]
async fn a_copy_outlasts_a_restart_of_its_source() {
    let scene = Scene::new(json!({"tools": {"exec": {"mode": "full"}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let home = NodeHome::new(&scene, "box");
    let node = home.start(&supervisor).await;
    let large: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(17 << 20).collect();
    fs::write(home.work.join("large"), &large).unwrap();
    operator.ask(&call(json!({"action": "read", "node": "box", "path": "large"}))).await;
    assert_has(told(&scene).await, "`copy` takes");

    let copy = call(json!({"action": "copy", "node": "box", "path": "large", "toPath": "large"}));
    let run = operator.send("main", &copy).await;
    let began = async || {
        let log = fs::read_to_string(home.state.join("audit.jsonl")).ok()?;
        log.contains(r#""event":"file.fetch","path":"large"}"#).then_some(())
    };
    eventually("the first piece", began).await;
    node.kill().await;
    let _node = home.resume(&supervisor).await;
    operator.reply(&run).await;
    assert!(fs::read(scene.workspace.join("large")).is_ok_and(|copy| copy == large), "{}", told(&scene).await);
}

#[tokio::test]
async fn a_phones_picture_needs_an_approval_and_lands_in_the_workspace() {
    let scene = Scene::new(json!({"gateway": {"nodes": {"commands": {"allow": ["camera.snap"]}}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let mut phone = Phone::connect(&supervisor.url, 1, "phone", &["camera.list", "camera.snap", "sms.send"]).await;
    let invoke = |command: &str| call(json!({"action": "invoke", "node": "phone", "command": command}));
    assert_has(operator.ask(&invoke("sms.send")).await, "does not offer");
    let mut answer = async |payload: Value| {
        let request = phone.request().await;
        phone.answer(&request, payload).await;
    };
    // As OpenClaw's tool takes it.
    let snap = json!({"action": "invoke", "node": "phone", "invokeCommand": "camera.snap", "invokeParamsJson": r#"{"facing":"back"}"#});
    let (list, snap) = (invoke("camera.list"), call(snap));
    tokio::join!(operator.ask(&list), answer(json!({"devices": ["front"]})));
    assert_eq!(told(&scene).await, "<<<BEGIN_UNTRUSTED>>>\n{\"devices\":[\"front\"]}\n<<<END_UNTRUSTED>>>");

    let picture = b"\xff\xd8\xff\xe0 a picture of some length";
    let base64 = BASE64_STANDARD.encode(picture);
    let ((card, _), ()) =
        tokio::join!(operator.ask_and_answer(&snap, "allow-once"), answer(json!({"format": "jpg", "base64": base64})));
    assert_eq!([&card["command"], &card["preview"]], ["nodes invoke camera.snap on phone", r#"{"facing":"back"}"#]);
    let result = told(&scene).await;
    assert_lacks(&result, &base64);
    let saved = result.split(r#""savedAs":""#).nth(1).unwrap().split('"').next().unwrap();
    assert_eq!(fs::read(scene.workspace.join(saved)).unwrap(), picture);
}
