//! A chat or a thread that is bound to an ACP agent's session.

use openclaw_tests::nodes::NodeHome;
use openclaw_tests::platforms::telegram::TOPIC;
use openclaw_tests::platforms::{Place, User};
use openclaw_tests::stage::{ALICE, Stage, mention, telegram};
use openclaw_tests::{Backend, assert_has};
use serde_json::{Value, json};

use crate::AGENT;

/// `main` runs in the embedded loop, and `coder` on the scripted agent.
async fn stage(coder: Value) -> Stage {
    let mut stage = Stage::prepare(telegram().await, Backend::Embedded, json!({})).await.unwrap();
    let backend = json!({"protocol": "acp", "command": AGENT, "env": {"AGENT_LOADS": "1"}});
    let entries = json!({"main": {}, "coder": {"runtime": {"type": "acp", "acp": {"agent": "scripted"}}}});
    stage.scene.configure(json!({"agents": {"defaults": {"cliBackends": {"scripted": backend}}, "entries": entries}}));
    stage.scene.configure(json!({"agents": {"entries": {"coder": coder}}}));
    stage
}

fn binding(kind: &str, id: String, acp: Value) -> Value {
    let pattern = json!({"channel": "telegram", "peer": {"kind": kind, "id": id}});
    json!({"bindings": [{"type": "acp", "agentId": "coder", "match": pattern, "acp": acp}]})
}

#[tokio::test]
async fn a_thread_keeps_the_agents_own_session_across_a_kill_and_its_group_is_not_bound() {
    let mut stage = stage(json!({})).await;
    let topic = format!("{}:topic:{TOPIC}", stage.platform.group_id());
    stage.scene.configure(binding("group", topic, json!({})));
    let mut stage = stage.started().await;
    stage.say(User::Alice, Place::Thread, mention("SESSION: first")).await;
    let first = stage.sees(Place::Thread, "first in ").await.text;
    assert!(stage.scene.model.requests().await.is_empty());
    stage.chat(User::Alice, Place::Group, "for the default agent").await;
    assert_has(stage.scene.model.last_request().await, "for the default agent");

    stage.drained().await;
    stage.kill().await;
    stage.resume().await;
    stage.say(User::Alice, Place::Thread, mention("SESSION: second")).await;
    assert_eq!(stage.sees(Place::Thread, "second in ").await.text, first.replace("first", "second"));
}

#[tokio::test]
async fn the_folder_of_an_agent_on_a_node_is_found_on_that_node() {
    let mut stage = stage(json!({"node": "lab"})).await;
    let alice = stage.platform.sender_id(User::Alice);
    stage.scene.configure(binding("direct", alice, json!({"cwd": "~/openclaw-work/app"})));
    let mut node = NodeHome::new(&stage.scene, "lab");
    let programs = concat!(env!("CARGO_MANIFEST_DIR"), "/servers");
    node.env.push(("PATH".into(), format!("{}:{programs}", std::env::var("PATH").unwrap())));
    let stage = stage.started().await;
    let _running = node.start(stage.supervisor()).await;
    stage.say(User::Alice, ALICE, "RUN: pwd").await;
    assert_has(stage.sees(ALICE, "").await.text, &format!("RESULT: {}", node.work.join("app").display()));
}
