//! A node on a machine of its own, over TLS, with the link and either side taken away.

use std::fs;

use openclaw_tests::nodes::{Network, NodeHome};
use openclaw_tests::platforms::User::Alice;
use openclaw_tests::stage::{ALICE, Stage, telegram};
use openclaw_tests::{Backend, Scene, assert_has, eventually, peers, processes};
use serde_json::{Value, json};

use crate::{audit_log, call, on_node, process, read, start};

/// Counts its starts, and ends when the test says so.
const HELD: &str = "echo started >> count; until [ -e go ]; do sleep 0.05; done; rm go; echo finished-$((6 * 7))";

fn over_tls() -> Value {
    json!({"gateway": {"bind": "lan", "tls": {"enabled": true}}})
}

async fn has_started(node: &NodeHome, times: usize) {
    eventually("the command to start", async || (read(node, "count")?.lines().count() == times).then_some(())).await;
}

#[tokio::test]
async fn a_chat_message_is_approved_and_answered_from_another_machine_where_claude_edits_a_file() {
    let Some(mut stage) = Stage::prepare(telegram().await, Backend::Claude, json!({})).await else { return };
    stage.scene.configure(json!({"agents": {"entries": {"main": {"node": "lab"}}}}));
    let stage = stage.started().await;
    let (network, mut node) = (Network::new(), NodeHome::new(&stage.scene, "lab"));
    let peers = peers::folder().join("node_modules/.bin");
    node.env.push(("PATH".into(), format!("{}:{}", std::env::var("PATH").unwrap(), peers.display())));
    node.configure(json!({"pingSeconds": 5}));
    let running = node.join(stage.supervisor(), &network).await;

    let command = "tee made <<< from-the-$((1 + 1))nd-machine";
    stage.say(Alice, ALICE, format!("RUN: {command}").as_str()).await;
    let card = stage.card(ALICE, "tee made").await;
    assert_has(&card.message.text, "lab");
    stage.answer(Alice, ALICE, &card, "Allow once").await;
    stage.sees(ALICE, "RESULT: from-the-2nd-machine").await;

    let file = node.work.join("made");
    let edit = call("Edit", json!({"file_path": file, "old_string": "2nd", "new_string": "edited"}));
    stage.say(Alice, ALICE, format!("{}\n{edit}", call("Read", json!({"file_path": file}))).as_str()).await;
    stage.sees(ALICE, "has been updated").await;
    assert_eq!((read(&node, "made").unwrap().as_str(), stage.scene.read("made")), ("from-the-edited-machine\n", None));
    let is_claude = |process: &processes::Process| process.command.contains("--input-format=stream-json");
    assert!(processes::descendants(running.pid()).iter().any(is_claude));
    assert!(!processes::descendants(stage.supervisor().id).iter().any(is_claude));
    assert_has(audit_log(&node), "tee made");

    // A cut ends the agent on both sides, and the next turn resumes its conversation.
    let marker = processes::marker();
    stage.say(Alice, ALICE, format!("RUN: sleep {marker} > slept").as_str()).await;
    let card = stage.card(ALICE, "slept").await;
    stage.answer(Alice, ALICE, &card, "Allow once").await;
    processes::wait_for_sleepers(&marker, 1).await;
    let tree = processes::descendants(running.pid());
    network.cut();
    stage.sees(ALICE, "The link to the node lab was lost").await;
    processes::wait_until_gone(&tree).await;
    network.mend();
    stage.chat(Alice, ALICE, "back again").await;
    assert_has(stage.scene.model.last_request().await, "from-the-2nd-machine");
}

#[tokio::test]
async fn a_command_runs_once_through_a_cut_link_and_the_death_of_either_side() {
    let mut scene = Scene::new(over_tls()).await;
    scene.configure(json!({"tools": {"exec": {"mode": "full", "host": "node"}}}));
    let (supervisor, mut operator) = scene.run().await;
    let (network, node) = (Network::new(), NodeHome::new(&scene, "lab"));
    node.configure(json!({"pingSeconds": 1}));
    let running = node.join(&supervisor, &network).await;
    let release = || fs::write(node.work.join("go"), "").unwrap();
    let ended = async |times| {
        eventually("the command to end", async || {
            (audit_log(&node).matches("run.ended").count() == times).then_some(())
        })
        .await
    };

    let run = operator.send("main", &on_node(HELD)).await;
    has_started(&node, 1).await;
    network.cut();
    node.seen(&supervisor, |node| node["connected"] == false).await;
    release();
    ended(1).await;
    network.mend();
    assert_eq!(operator.reply(&run).await, "RESULT: finished-42");

    let run = operator.send("main", &format!("! {HELD}")).await;
    has_started(&node, 2).await;
    supervisor.kill().await;
    release();
    ended(2).await;
    // The result is in the journal, so the node may restart as well.
    running.terminate().await;
    let (supervisor, mut operator) = scene.run().await;
    let running = node.resume(&supervisor).await;
    assert_eq!(operator.reply(&run).await, "finished-42");

    let run = operator.send("main", &on_node(HELD)).await;
    has_started(&node, 3).await;
    supervisor.terminate().await;
    let (supervisor, mut operator) = scene.run().await;
    release();
    operator.reply(&run).await;
    assert_has(scene.model.last_request().await["messages"].as_array().unwrap().last().unwrap(), "finished-42");

    let marker = processes::marker();
    let run = operator
        .send("agent:main:last", &on_node(&format!("echo started >> count; setsid sleep {marker} & sleep {marker}")))
        .await;
    processes::wait_for_sleepers(&marker, 2).await;
    let tree = processes::descendants(running.pid());
    running.kill().await;
    processes::wait_until_gone(&tree).await;
    let _running = node.resume(&supervisor).await;
    assert_has(operator.reply(&run).await, "its outcome is unknown. It was not run again");
    assert_eq!(read(&node, "count").unwrap().lines().count(), 4);
}

#[tokio::test]
async fn an_approval_outlives_a_restart_of_both_sides_but_not_a_change_of_what_it_was_for() {
    let scene = Scene::new(json!({"agents": {"entries": {"main": {"node": "lab"}}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let node = NodeHome::new(&scene, "lab");
    let running = node.start(&supervisor).await;
    let run = operator.send("main", "! tee -a count <<< once").await;
    let approval = operator.approval().await;
    supervisor.kill().await;
    running.kill().await;

    let (supervisor, mut operator) = scene.run().await;
    operator.answer(&approval, "allow-once").await;
    let _running = node.start(&supervisor).await;
    assert_eq!(operator.reply(&run).await, "once");
    assert_eq!(read(&node, "count").unwrap(), "once\n");

    scene.write_script(node.work.join("build"), "echo harmless");
    let run = operator.send("main", "! ./build").await;
    let approval = operator.approval().await;
    scene.write_script(node.work.join("build"), "touch swapped");
    operator.answer(&approval, "allow-once").await;
    assert_has(operator.outcome(&run).await.1, "has changed since it was prepared");
    assert_eq!(read(&node, "swapped"), None);
}

#[tokio::test]
async fn what_is_stopped_while_the_link_is_cut_ends_even_after_a_restart() {
    let mut scene = Scene::new(over_tls()).await;
    scene.configure(json!({"tools": {"exec": {"mode": "full", "host": "node"}}}));
    let (supervisor, mut operator) = scene.run().await;
    let (network, node) = (Network::new(), NodeHome::new(&scene, "lab"));
    node.configure(json!({"pingSeconds": 1}));
    let _running = node.join(&supervisor, &network).await;
    let marker = processes::marker();
    let sleep = format!("sleep {marker}");
    let id = start(&mut operator, "node", &sleep).await;
    operator.ask_in("agent:main:other", &call("exec", json!({"command": sleep, "background": true}))).await;
    let run = operator.send("agent:main:other", &on_node(&sleep)).await;
    processes::wait_for_sleepers(&marker, 3).await;

    network.cut();
    node.seen(&supervisor, |node| node["connected"] == false).await;
    assert_has(process(&mut operator, "kill", &id).await, "ends as soon as it is back");
    operator.send("agent:main:other", "/stop").await;
    operator.outcome(&run).await;
    supervisor.kill().await;
    let (_supervisor, mut operator) = scene.run().await;
    assert_eq!(processes::sleepers(&marker), 3);
    network.mend();
    processes::wait_for_sleepers(&marker, 0).await;
    let is_told = async || process(&mut operator, "log", &id).await.contains("ended by signal").then_some(());
    eventually("its end to be known", is_told).await;
}

#[tokio::test]
async fn a_cut_off_turn_that_never_goes_on_ends_its_command() {
    let mut scene = Scene::new(json!({"tools": {"exec": {"mode": "full", "host": "node"}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let node = NodeHome::new(&scene, "lab");
    let _running = node.start(&supervisor).await;
    let sessions = ["agent:main:one", "agent:main:two"].map(|session| (session, processes::marker()));
    for (session, marker) in &sessions {
        operator.send(session, &on_node(&format!("sleep {marker}"))).await;
        processes::wait_for_sleepers(marker, 1).await;
    }
    supervisor.kill().await;

    // The second turn has to wait for the first.
    scene.configure(json!({"agents": {"defaults": {"maxConcurrent": 1}}}));
    let (_supervisor, mut operator) = scene.run().await;
    for (session, marker) in sessions.iter().rev() {
        assert_eq!(processes::sleepers(marker), 1);
        operator.send(session, "/stop").await;
        processes::wait_for_sleepers(marker, 0).await;
    }
}

#[tokio::test]
#[ignore = "slow tier"]
async fn after_a_long_cut_the_outcome_is_unknown_and_can_be_fetched_later() {
    let mut scene = Scene::new(over_tls()).await;
    scene.configure(json!({"tools": {"exec": {"mode": "full"}}}));
    let (supervisor, mut operator) = scene.run().await;
    let (network, node) = (Network::new(), NodeHome::new(&scene, "lab"));
    node.configure(json!({"pingSeconds": 1}));
    let _running = node.join(&supervisor, &network).await;
    let run = operator.send("main", &on_node(HELD)).await;
    has_started(&node, 1).await;
    network.cut();

    let reply = operator.reply(&run).await;
    assert_has(&reply, "outcome is unknown");
    let id = reply.split_once("sessionId ").unwrap().1.split(' ').next().unwrap();
    fs::write(node.work.join("go"), "").unwrap();
    network.mend();
    node.seen(&supervisor, |node| node["connected"] == true).await;
    let wait = json!({"action": "poll", "sessionId": id, "timeout": 60_000});
    assert_eq!(operator.ask(&call("process", wait)).await, "RESULT: finished-42\n(exit 0)");
    assert_eq!(read(&node, "count").unwrap(), "started\n");
}
