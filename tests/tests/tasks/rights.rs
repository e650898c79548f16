use openclaw_tests::platforms::User;
use openclaw_tests::stage::{BOB, Stage, telegram};
use openclaw_tests::{Backend, PATIENCE, Scene, assert_has, assert_lacks};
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
async fn another_agents_memory_home_skills_and_servers_stay_closed_to_the_parent() {
    let server = json!({"command": "node", "args": [concat!(env!("CARGO_MANIFEST_DIR"), "/servers/mcp-server.mjs")],
        "agents": ["helper"], "connectionTimeoutMs": PATIENCE.as_millis()});
    let skills = json!({"entries": {"tides": {"env": {"TIDE_PORT": "Brest"}}}});
    let mut scene = Scene::new(unasked(json!({"skills": skills, "mcp": {"servers": {"private": server}}}))).await;
    scene.write("helper/MEMORY.md", "the helper remembers");
    scene.write(scene.state.join("skills/tides/SKILL.md"), "---\ndescription: Tells the tides\n---\nLook.\n");
    scene.configure(json!({"agents": {"entries": {
        "main": {"skills": []},
        "helper": {"workspace": scene.root.join("helper")},
        "middle": {"subagents": {"allowAgents": ["helper"]}},
    }}}));
    let (_supervisor, mut operator) = scene.run().await;
    operator.ask_in("agent:helper:main", "! echo kept at home > ~/token").await;

    let helper = json!({"agentId": "helper"});
    let tries = [
        ("memory", r#"CALL: memory_get {"path":"MEMORY.md"}"#, "the helper remembers", "NO TOOL"),
        ("home", "RUN: cat ~/token", "kept at home", "No such file"),
        ("skill", "RUN: echo port=$TIDE_PORT.", "port=Brest.", "port=."),
        ("server", "CALL: private__state {}", "processId", "NO TOOL"),
    ];
    for (label, task, own, refusal) in tries {
        operator.ask_in("agent:helper:main", task).await;
        assert_has(operator.history("agent:helper:main", "toolResult").await.pop().unwrap(), own);
        operator.ask(&spawn(label, task, helper.clone())).await;
        assert_has(&task_is(&mut operator, label, "succeeded").await["result"], refusal);
        all_is_quiet(&mut operator).await;
    }

    let leaf = spawn("leaf", "RUN: cat MEMORY.md", helper.clone());
    operator.ask(&spawn("go-between", &leaf, json!({"agentId": "middle"}))).await;
    assert_has(&task_is(&mut operator, "leaf", "succeeded").await["result"], "No such file");
    all_is_quiet(&mut operator).await;

    scene.reconfigure(json!({"agents": {"defaults": {"subagents": {"allowAgents": ["helper"]}}}})).await;
    for (label, task, own, _) in &tries[..2] {
        let label = format!("listed {label}");
        operator.ask(&spawn(&label, task, helper.clone())).await;
        assert_has(&task_is(&mut operator, &label, "succeeded").await["result"], own);
        all_is_quiet(&mut operator).await;
    }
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
