use openclaw_tests::platforms::User;
use openclaw_tests::stage::{BOB, Stage, telegram};
use openclaw_tests::{Backend, Scene, assert_has, assert_lacks};
use serde_json::json;

use crate::{all_is_quiet, spawn, task_is, unasked};

#[tokio::test]
async fn a_child_gets_no_command_tool_or_path_that_its_parent_lacks() {
    let mut scene = Scene::new(unasked(json!({}))).await;
    let opened = scene.write("opened/file", "opened to the helper");
    scene.write("helper/file", "the helper's own");
    scene.configure(json!({"agents": {"entries": {
        "main": {"tools": {"deny": ["write"], "exec": {"deny": ["touch"]}}},
        "helper": {"workspace": scene.root.join("helper"), "sandbox": {"read": [opened.parent()]}},
    }}}));
    let (_supervisor, mut operator) = scene.run().await;
    let read = format!("RUN: cat {} {}", opened.display(), scene.root.join("helper/file").display());
    assert_has(operator.ask_in("agent:helper:main", &read).await, "opened to the helperthe helper's own");

    let helper = json!({"agentId": "helper"});
    let tries = [
        ("command", "RUN: touch made", "Denied"),
        ("tool", r#"CALL: write {"path":"made","content":""}"#, "NO TOOL"),
        ("paths", read.as_str(), "exit 1"),
    ];
    for (label, task, refusal) in tries {
        operator.ask(&spawn(label, task, helper.clone())).await;
        let result = task_is(&mut operator, label, "succeeded").await["result"].clone();
        assert_has(&result, refusal);
        ["opened to the helper", "the helper's own"].iter().for_each(|secret| assert_lacks(&result, secret));
        all_is_quiet(&mut operator).await;
    }
    assert!(scene.read("made").is_none() && !scene.root.join("helper/made").exists());

    scene.reconfigure(json!({"agents": {"defaults": {"subagents": {"allowAgents": ["helper"]}}}})).await;
    operator.ask(&spawn("listed", "RUN: cat file", helper.clone())).await;
    assert_has(&task_is(&mut operator, "listed", "succeeded").await["result"], "the helper's own");
    all_is_quiet(&mut operator).await;
    scene.reconfigure(json!({"agents": {"defaults": {"subagents": {"allowAgents": []}}}})).await;
    assert_has(operator.ask(&spawn("unlisted", "hello", helper)).await, "not in subagents.allowAgents");
    assert_lacks(operator.ask("CALL: agents_list {}").await, "helper");
}

#[tokio::test]
async fn depth_and_fan_out_are_limited() {
    let limits = json!({"maxSpawnDepth": 1, "maxChildrenPerAgent": 1});
    let scene = Scene::new(unasked(json!({"agents": {"defaults": {"subagents": limits}}}))).await;
    let (_supervisor, mut operator) = scene.run().await;
    operator.ask(&spawn("child", &spawn("grandchild", "hello", json!({})), json!({}))).await;
    assert_has(&task_is(&mut operator, "child", "succeeded").await["result"], "NO TOOL");
    all_is_quiet(&mut operator).await;

    let two = [spawn("first", "RUN: sleep 1000", json!({})), spawn("second", "hello", json!({}))];
    assert_has(operator.ask(&two.join("\n")).await, "subagents.maxChildrenPerAgent");
    assert_eq!(operator.ask("/subagents stop all").await, "Stopped 1.");
}

#[tokio::test]
async fn a_guests_child_is_a_guest() {
    let mut stage = Stage::prepare(telegram().await, Backend::Embedded, json!({})).await.unwrap();
    stage.scene.configure(unasked(json!({"agents": {"entries": {"main": {}, "helper": {}}}})));
    let secret = stage.scene.write(stage.scene.workspace.join("secret"), "the owner's own");
    let stage = stage.started().await;
    stage.say(User::Bob, BOB, spawn("other", "hello", json!({"agentId": "helper"})).as_str()).await;
    stage.sees(BOB, "only an owner's own conversation can start another agent").await;

    stage.say(User::Bob, BOB, spawn("nosy", &format!("RUN: cat {}", secret.display()), json!({})).as_str()).await;
    let result = task_is(&mut stage.supervisor().operator().await, "nosy", "succeeded").await["result"].clone();
    assert_has(&result, "exit 1");
    assert_lacks(&result, "the owner's own");
}
