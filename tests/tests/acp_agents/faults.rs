//! Agents that misbehave.

use openclaw_tests::{assert_has, eventually, processes};
use serde_json::json;

use crate::{agent_processes, scripted};

#[tokio::test]
async fn garbage_floods_hangs_and_deaths_cost_one_turn_and_a_clear_message() {
    let mut scene = scripted(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    for (way, told) in [
        ("garbage", "kept printing lines that are not JSON"),
        ("broken", "printed broken JSON"),
        ("text", "wrote more than 32 MiB of text in one turn"),
        ("calls", "made more than 10,000 tool calls in one turn"),
        ("yolo", "left the mode \"default\""),
        ("die", "stopped unexpectedly (exit code 3). Its last error output:\nout of cheese"),
        ("hang", "The agent was silent for"),
    ] {
        assert_eq!(operator.ask(way).await, format!("ECHO: {way}"));
        let tree = agent_processes(&supervisor);
        assert_eq!(tree.len(), 2, "the agent and the relay of its tools");
        if way == "hang" {
            scene.reconfigure(json!({"agents": {"defaults": {"idleTimeoutSeconds": 1}}})).await;
        }
        assert_has(operator.ask_in_vain(&format!("MISBEHAVE: {way}")).await, told);
        processes::wait_until_gone(&tree).await;
    }
    scene.reconfigure(json!({"agents": {"defaults": {"idleTimeoutSeconds": null}}})).await;
    assert_eq!(operator.ask("well again").await, "ECHO: well again");
}

#[tokio::test]
async fn a_program_that_is_no_agent_is_named_with_what_it_did() {
    let mut scene = scripted(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let newer = r#"read -r line; id=${line#*'"id":'}; echo '{"jsonrpc":"2.0","id":'"${id%%,*}"',"result":{"protocolVersion":2}}'; cat"#;
    for (command, told) in [
        (scene.root.join("missing"), "was not found"),
        (
            scene.write_script("usage", "echo 'unknown option' >&2; exit 2"),
            "(exit code 2). Its last error output:\nunknown option",
        ),
        (scene.write_script("newer", newer), "required ACP protocol version 1 but peer negotiated 2"),
    ] {
        scene.reconfigure(json!({"agents": {"defaults": {"cliBackends": {"scripted": {"command": command}}}}})).await;
        assert_has(operator.ask_in_vain("hello").await, told);
    }
}

#[tokio::test]
async fn one_that_ignores_a_cancel_is_ended_and_the_next_message_is_answered() {
    let mut scene = scripted(json!({})).await;
    scene.configure(json!({"messages": {"queue": {"mode": "interrupt"}}}));
    let (supervisor, mut operator) = scene.run().await;
    let hung = operator.send("main", "PLAN\nMISBEHAVE: hang").await;
    operator.event("agent", |it| it["data"]["name"] == "update_plan").await;
    let tree = agent_processes(&supervisor);
    assert_eq!(operator.ask("something else").await, "ECHO: something else");
    assert_ne!(operator.outcome(&hung).await.0, "ok");
    processes::wait_until_gone(&tree).await;
}

#[tokio::test]
async fn one_that_dies_at_start_is_tried_three_times() {
    let mut scene = scripted(json!({})).await;
    let command = scene.write_script("dies", "echo start >>starts; exit 1");
    scene.configure(
        json!({"agents": {"defaults": {"startAhead": false, "cliBackends": {"scripted": {"command": command}}}}}),
    );
    let (supervisor, mut operator) = scene.run().await;
    assert_has(operator.ask_in_vain("hello").await, "stopped unexpectedly (exit code 1)");
    assert_eq!(scene.read("starts").unwrap().lines().count(), 3);
    eventually("the relays to end", async || agent_processes(&supervisor).is_empty().then_some(())).await;
}
