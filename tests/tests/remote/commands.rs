//! The `exec` and `process` tools, on this machine and on a node.

use std::fs;

use nix::sys::signal::Signal;
use openclaw_tests::nodes::NodeHome;
use openclaw_tests::{Scene, assert_has, assert_lacks, eventually, merge, processes};
use serde_json::json;

use crate::{audit_log, call, join_pool, on_node, process, read, start};

#[tokio::test]
async fn a_command_is_judged_by_the_nodes_programs_and_a_grant_holds_for_that_machine_alone() {
    let scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    assert_has(operator.ask(&on_node("pwd")).await, "no node is connected");
    let mut node = NodeHome::new(&scene, "lab");
    // On the node, `ls` is a program that an agent could have written.
    scene.write_script(node.work.join("bin/ls"), "echo planted");
    node.env.push(("PATH".into(), format!("{}/bin:/usr/bin:/bin", node.work.display())));
    let _running = node.start(&supervisor).await;

    assert_eq!(operator.ask(&on_node("pwd")).await, format!("RESULT: {}", node.work.display()));
    assert_has(operator.ask("! ls").await, "exit 0");
    let (card, reply) = operator.ask_and_answer(&on_node("ls"), "deny").await;
    assert_eq!([&card["host"], &card["machine"], &card["cwd"]], [&json!("node"), &json!("lab"), &json!(node.work)]);
    assert_has(reply, "Denied");

    operator.ask_and_answer(&on_node("touch one"), "allow-always").await;
    operator.ask(&on_node("touch one")).await;
    assert_eq!((read(&node, "one"), scene.read("one")), (Some(String::new()), None));
    let (card, _) = operator.ask_and_answer("! touch one", "deny").await;
    assert_eq!(card["host"], "gateway");
    assert_has(audit_log(&node), r#""consent":"standing""#);
    assert_has(operator.ask(&call("exec", json!({"command": "pwd", "node": "nowhere"}))).await, "nowhere");
}

#[tokio::test]
async fn the_stricter_of_the_two_policies_holds() {
    let mut scene = Scene::new(json!({"tools": {"exec": {"mode": "full", "host": "node", "node": "lab"}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let (node, other) = (NodeHome::new(&scene, "lab"), NodeHome::new(&scene, "other"));
    node.configure(json!({"exec": {"deny": ["rm"], "alwaysAsk": ["mkdir"]}}));
    let _running = (node.start(&supervisor).await, other.start(&supervisor).await);

    operator.ask("! touch here").await;
    assert!(read(&node, "here").is_some());
    assert_has(operator.ask_in_vain("! rm here").await, "node lab: this node's own rules refuse it");
    let (card, _) = operator.ask_and_answer("! mkdir made", "allow-once").await;
    assert_has(&card["reason"], "the node asks");
    assert_eq!(card["allowedDecisions"], json!(["allow-once", "deny"]));
    assert!(node.work.join("made").is_dir());
    for (arguments, refusal) in [
        (json!({"command": "id", "elevated": true}), "`elevated: true`"),
        (json!({"command": "ls", "readPaths": [node.home.join("log")]}), "beyond the node's `roots`"),
        (json!({"command": "ls", "host": "gateway"}), "run on a node"),
        (json!({"command": "ls", "node": "other"}), "only lab"),
    ] {
        assert_has(operator.ask(&call("exec", arguments)).await, refusal);
    }
    scene.reconfigure(json!({"tools": {"exec": {"host": "gateway"}}})).await;
    assert_has(operator.ask(&on_node("ls")).await, "keeps commands off the nodes");
}

#[tokio::test]
async fn background_commands_are_polled_and_ended_here_and_on_a_node() {
    let scene = Scene::new(json!({"tools": {"exec": {"mode": "full"}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let node = NodeHome::new(&scene, "lab");
    let _running = node.start(&supervisor).await;

    let mut sleepers = Vec::new();
    for (host, folder) in [("gateway", &scene.workspace), ("node", &node.work)] {
        let command = "echo first; until [ -e go ]; do sleep 0.05; done; echo second; exit 3";
        let id = start(&mut operator, host, command).await;
        eventually("output", async || process(&mut operator, "poll", &id).await.contains("first").then_some(())).await;
        assert_eq!(process(&mut operator, "poll", &id).await, "RESULT: (running)");
        let elsewhere = call("process", json!({"action": "log", "sessionId": id}));
        assert_has(operator.ask_in("agent:main:other", &elsewhere).await, "names no background command");
        fs::write(folder.join("go"), "").unwrap();
        let wait = json!({"action": "poll", "sessionId": id, "timeout": 60_000});
        assert_eq!(operator.ask(&call("process", wait)).await, "RESULT: second\n(exit 3)");
        assert_eq!(process(&mut operator, "log", &id).await, "RESULT: first\nsecond\n(exit 3)");

        let marker = processes::marker();
        let id = start(&mut operator, host, &format!("sleep {marker} & sleep {marker}")).await;
        processes::wait_for_sleepers(&marker, 2).await;
        assert_has(process(&mut operator, "kill", &id).await, "ended by signal");
        processes::wait_for_sleepers(&marker, 0).await;

        sleepers.push((start(&mut operator, host, &format!("echo begun; sleep {marker}")).await, marker.clone()));
        processes::wait_for_sleepers(&marker, 1).await;
    }

    supervisor.kill().await;
    let [(here, here_marker), (there, there_marker)] = &sleepers[..] else { unreachable!() };
    processes::wait_for_sleepers(here_marker, 0).await;
    let (supervisor, mut operator) = scene.run().await;
    node.seen(&supervisor, |node| node["connected"] == true).await;
    let listing = operator.ask(&call("process", json!({"action": "list"}))).await;
    assert_has(&listing, &format!("{here} (outcome unknown)"));
    assert_has(&listing, &format!("{there} (running on lab)"));
    assert_eq!(process(&mut operator, "log", there).await, "RESULT: begun\n(running)");
    assert_lacks(process(&mut operator, "kill", there).await, "running");
    processes::wait_for_sleepers(there_marker, 0).await;
}

#[tokio::test]
async fn stop_and_a_deadline_end_the_tree_on_the_node() {
    let scene = Scene::new(json!({"tools": {"exec": {"mode": "full"}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let node = NodeHome::new(&scene, "lab");
    let _running = node.start(&supervisor).await;

    let marker = processes::marker();
    let command = format!("setsid sleep {marker} & sleep {marker}");
    let run = operator.send("main", &on_node(&command)).await;
    processes::wait_for_sleepers(&marker, 2).await;
    operator.send("main", "/stop").await;
    operator.outcome(&run).await;
    processes::wait_for_sleepers(&marker, 0).await;

    let arguments = json!({"command": command, "node": "lab", "timeoutSeconds": 1});
    assert_has(operator.ask(&call("exec", arguments)).await, "ended at its deadline");
    assert_eq!(processes::sleepers(&marker), 0);
}

#[tokio::test]
async fn a_long_log_is_read_in_pages_and_a_deleted_session_takes_its_commands_along() {
    let scene = Scene::new(json!({"tools": {"exec": {"mode": "full"}}})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let command = r"echo begun; until [ -e go ]; do sleep 0.05; done; printf 'first \xff\xff\xff\xff\n'; seq 3 9";
    let id = start(&mut operator, "gateway", command).await;
    eventually("output", async || process(&mut operator, "poll", &id).await.contains("begun").then_some(())).await;
    scene.write(scene.workspace.join("go"), "");
    let wait = json!({"action": "poll", "sessionId": id, "timeout": 60_000});
    assert_has(operator.ask(&call("process", wait)).await, "RESULT: first ");
    assert_eq!(process(&mut operator, "poll", &id).await, "RESULT: (exit 0)");
    let page = json!({"action": "log", "sessionId": id, "offset": 3, "limit": 2});
    assert_eq!(
        operator.ask(&call("process", page)).await,
        "RESULT: 4\n5\n[Continue with offset=5, of 9 lines.]\n(exit 0)"
    );

    let marker = processes::marker();
    let sleep = call("exec", json!({"command": format!("sleep {marker}"), "background": true}));
    operator.ask_in("agent:main:doomed", &sleep).await;
    processes::wait_for_sleepers(&marker, 1).await;
    operator.call("sessions.delete", json!({"key": "agent:main:doomed"})).await;
    processes::wait_for_sleepers(&marker, 0).await;
}

#[tokio::test]
async fn a_label_keeps_a_sessions_commands_on_one_node_until_that_drains() {
    let scene = Scene::new(json!({"tools": {"exec": {"mode": "full", "host": "node", "node": "Pool"}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let nodes = ["a", "b"].map(|name| NodeHome::new(&scene, name));
    let running = join_pool(&nodes, &supervisor).await;

    let first = operator.ask("! pwd").await;
    let home = nodes.iter().position(|node| node.work.to_str() == Some(&first)).unwrap();
    // It is the busier from here on.
    start(&mut operator, "node", &format!("sleep {}", processes::marker())).await;
    assert_eq!(operator.ask("! pwd").await, first);
    let other = nodes[1 - home].work.to_str().unwrap();
    let by_name = call("exec", json!({"command": "pwd", "node": nodes[1 - home].name}));
    assert_eq!(operator.ask(&by_name).await, format!("RESULT: {other}"));
    running[home].signal(Signal::SIGTERM);
    nodes[home].seen(&supervisor, |node| node["draining"] == true).await;
    assert_eq!(operator.ask("! pwd").await, other);
}

#[tokio::test]
async fn a_subagent_chooses_no_node_that_its_parent_could_not() {
    let agents = json!({"main": {"tools": {"exec": {"host": "gateway"}}}, "helper": {}});
    let scene = Scene::new(json!({"agents": {"entries": agents}, "tools": {"exec": {"mode": "full"}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let node = NodeHome::new(&scene, "lab");
    let _running = node.start(&supervisor).await;
    operator.ask(&call("sessions_spawn", json!({"task": on_node("touch made"), "agentId": "helper"}))).await;
    scene.model.hears("keeps commands off the nodes").await;
    assert_eq!(read(&node, "made"), None);
}

#[tokio::test]
async fn with_its_owners_leave_an_approved_command_goes_beyond_the_nodes_sandbox() {
    let scene = Scene::new(json!({"tools": {"exec": {"mode": "full"}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let node = NodeHome::new(&scene, "lab");
    node.configure(json!({"elevated": true, "exec": {"alwaysAsk": ["mkdir"], "timeoutSeconds": 3600}}));
    let letter = scene.write(node.home.join("letter"), "private words");
    let _running = node.start(&supervisor).await;

    let command = format!("cat {}", letter.display());
    assert_lacks(operator.ask(&on_node(&command)).await, "private words");
    for mut arguments in [json!({"elevated": true}), json!({"readPaths": ["~/letter"]})] {
        merge(&mut arguments, json!({"command": command, "node": "lab"}));
        assert_eq!(operator.ask_and_answer(&call("exec", arguments), "allow-once").await.1, "RESULT: private words");
    }
    let (card, _) = operator.ask_and_answer(&on_node("eval \"$(echo mkdir hidden)\""), "deny").await;
    assert_has(&card["reason"], "the node asks");

    operator.ask(&call("exec", json!({"command": "true", "node": "lab", "env": {"TOKEN": "dummy-value"}}))).await;
    assert_has(audit_log(&node), r#""variables":["TOKEN"]"#);
    assert_lacks(audit_log(&node), "dummy-value");
}
