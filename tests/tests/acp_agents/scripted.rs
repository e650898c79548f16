//! The protocol's features, with an agent that uses them all.

use openclaw_tests::nodes::NodeHome;
use openclaw_tests::{Operator, Scene, assert_has, assert_lacks, processes};
use serde_json::{Value, json};

use crate::{AGENT, agent_processes, audit, outside_server, scripted};

async fn state(operator: &mut Operator) -> Value {
    let reply = operator.ask("STATE").await;
    serde_json::from_str(reply.strip_prefix("RESULT: ").unwrap().lines().next().unwrap()).unwrap()
}

#[tokio::test]
async fn it_is_kept_warm_in_a_mode_that_asks_and_holds_only_a_stand_in_key() {
    let mut scene = scripted(json!({})).await;
    let runtime = json!({"model": "mock/m1", "models": {"mock/m1": {"agentRuntime": {"id": "scripted"}}}});
    scene.configure(json!({"agents": {"defaults": runtime}}));
    scene.write(scene.workspace.join("AGENTS.md"), "Always mention walruses.");
    let (_supervisor, mut operator) = scene.run().await;
    // An agent may forget a prompt that failed, so the instructions come again.
    assert_has(operator.ask_in_vain("FAIL").await, "failed: no model today");
    let first = state(&mut operator).await;
    assert_eq!(first["mode"], "default");
    assert_has(&first["prompt"][0], "Always mention walruses.");
    assert_has(&first["env"]["OPENAI_BASE_URL"], "http://127.0.0.1:");
    assert!(first["env"]["OPENAI_API_KEY"].is_string());
    assert_lacks(&first, Scene::MODEL_KEY);
    assert_lacks(&first["env"]["OPENAI_BASE_URL"], &scene.model.url);

    let second = state(&mut operator).await;
    assert_eq!(second["processId"], first["processId"]);
    assert_eq!(second["prompt"], json!([{"type": "text", "text": "STATE"}]));
    assert_has(operator.ask("$extensions install\nSTATE").await, r"The user's message:\n$extensions");

    let run = operator.send("main", "PLAN").await;
    assert_eq!(operator.event("agent", |it| it["stream"] == "thinking").await["data"]["delta"], "let me think");
    let plan = operator.event("agent", |it| it["data"]["name"] == "update_plan").await;
    assert_eq!(plan["data"]["args"], json!({"plan": [{"step": "look around", "status": "in_progress"}]}));
    assert_eq!(operator.reply(&run).await, "RESULT: planned");

    // A newer message interrupts the turn, and the process lives on.
    scene.reconfigure(json!({"messages": {"queue": {"mode": "interrupt"}}})).await;
    let marker = processes::marker();
    let slow = operator.send("main", &format!("TERMINAL: {}", json!({"command": format!("sleep {marker}")}))).await;
    processes::wait_for_sleepers(&marker, 1).await;
    assert_eq!(state(&mut operator).await["processId"], first["processId"]);
    assert_ne!(operator.outcome(&slow).await.0, "ok");
    processes::wait_for_sleepers(&marker, 0).await;

    scene
        .reconfigure(
            json!({"agents": {"defaults": {"cliBackends": {"scripted": {"env": {"AGENT_MODES": "yolo,plan"}}}}}}),
        )
        .await;
    assert_has(operator.ask_in_vain("hello").await, "starts in the mode \"yolo\". Set this backend's mode");
    scene.reconfigure(json!({"agents": {"defaults": {"cliBackends": {"scripted": {"mode": "plan"}}}}})).await;
    assert_eq!(state(&mut operator).await["mode"], "plan");
    scene.reconfigure(json!({"agents": {"defaults": {"cliBackends": {"scripted": {"mode": "careful"}}}}})).await;
    assert_has(operator.ask_in_vain("hello").await, "has no mode \"careful\". It has yolo, plan");
}

#[tokio::test]
async fn terminals_and_files_pass_the_gate_once_and_stay_in_the_sandbox() {
    let mut scene = scripted(json!({})).await;
    scene.configure(json!({"tools": {"exec": {"deny": ["mkdir"]}}}));
    let secret = scene.write(scene.home.join("secret"), "hidden words");
    let (_supervisor, mut operator) = scene.run().await;
    let at = |name: &str| scene.workspace.join(name);

    let (card, reply) = operator.ask_and_answer("RUN: touch made; echo hi", "allow-once").await;
    assert_eq!((card["command"].as_str().unwrap(), &*reply), ("touch made; echo hi", "RESULT: hi\n(0)"));
    assert_eq!(operator.ask_and_answer("RUN: touch refused", "deny").await.1, "RESULT: not allowed (reject_once)");
    let hook = json!({"path": at(".git/hooks/pre-commit"), "content": "exit 1\n"});
    assert_eq!(operator.ask_and_answer(&format!("EDIT: {hook}"), "allow-once").await.1, "RESULT: written");
    assert_eq!(scene.read(".git/hooks/pre-commit").unwrap(), "exit 1\n");
    assert_eq!(audit(&scene).await, ["exec allowed by person", "exec denied by person", "write allowed by person"]);

    // What it does not ask about is judged all the same.
    assert_has(operator.ask_and_answer(&format!("WRITE: {hook}"), "deny").await.1, "Denied");
    let touch = json!({"command": "touch", "args": ["a b"], "env": [{"name": "X", "value": "1 2"}]});
    let (card, _) = operator.ask_and_answer(&format!("TERMINAL: {touch}"), "allow-once").await;
    assert_eq!(card["command"], "export X='1 2'; touch 'a b'");
    assert_has(operator.ask(r#"TERMINAL: {"command": "sh", "args": ["-c", "mkdir barred"]}"#).await, "Denied");
    assert!(at("made").exists() && at("a b").exists() && !at("refused").exists() && !at("barred").exists());

    // Files arrive whole, however long.
    let long: String = (1..=30_000).map(|line| format!("line {line} é\n")).collect();
    operator.ask(&format!("WRITE: {}", json!({"path": at("new/long.txt"), "content": long}))).await;
    assert!(scene.read("new/long.txt").unwrap() == long);
    let read = |more: Value| format!("READ: {more}");
    assert_has(operator.ask(&read(json!({"path": at("new/long.txt")}))).await.lines().last().unwrap(), "line 30000 é");
    assert_eq!(
        operator.ask(&read(json!({"path": at("new/long.txt"), "line": 7, "limit": 1}))).await,
        "RESULT: line 7 é\n"
    );
    assert_has(operator.ask(&read(json!({"path": at("none")}))).await, "error -32002");

    let cut = json!({"command": "printf 'éééé'", "outputByteLimit": 5});
    assert_eq!(operator.ask(&format!("TERMINAL: {cut}")).await, "RESULT: [cut]éé(0)");
    let marker = processes::marker();
    let killed = json!({"command": format!("echo up; sleep {marker}"), "kill": true});
    assert_eq!(operator.ask(&format!("TERMINAL: {killed}")).await, "RESULT: up\n(SIGTERM)");
    assert_eq!(processes::sleepers(&marker), 0);

    // A title is no command, and an option that the agent would remember is never chosen.
    let (card, _) = operator.ask_and_answer(r#"ASK: {"title": "ls", "kind": "execute"}"#, "deny").await;
    assert_eq!(card["tool"], "scripted:execute");
    let always = json!({"title": "x", "kind": "think", "options": ["allow_always", "reject_always"]});
    assert_eq!(operator.ask(&format!("ASK: {always}")).await, "RESULT: not allowed (cancelled)");

    scene.reconfigure(json!({"tools": {"exec": {"security": "full"}}})).await;
    for script in [read(json!({"path": secret})), format!("RUN: cat {}", secret.display())] {
        let reply = operator.ask(&script).await;
        assert_lacks(&reply, "hidden words");
        assert_has(&reply, "secret");
    }
}

#[tokio::test]
async fn our_tools_reach_it_as_mcp_and_nothing_outlives_a_kill() {
    let scene = scripted(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    let (_, reply) = operator.ask_and_answer(r#"CALL: exec {"command": "touch made; echo ran"}"#, "allow-once").await;
    assert_eq!(reply, "RESULT: ran");
    assert_has(operator.ask("CALL: approve {}").await, "There is no tool named");
    assert_eq!(audit(&scene).await, ["exec allowed by person"]);
    assert_eq!(operator.history("main", "toolResult").await, ["ran"]);

    // It asked for nothing that counts, and still the turn is not simply run again.
    let run = operator.send("main", "PLAN\nSLOW: 600000").await;
    operator.event("agent", |it| it["data"]["name"] == "update_plan").await;
    let tree = processes::descendants(supervisor.id);
    supervisor.kill().await;
    processes::wait_until_gone(&tree).await;
    let (_supervisor, mut operator) = scene.run().await;
    assert_has(operator.reply(&run).await, "ECHO: ");
}

#[tokio::test]
async fn on_a_node_its_files_terminals_and_tools_are_there_too() {
    let mut scene = scripted(json!({})).await;
    scene.configure(json!({"agents": {"entries": {"main": {"node": "lab", "workspace": "app"}}}}));
    let mut node = NodeHome::new(&scene, "lab");
    let programs = concat!(env!("CARGO_MANIFEST_DIR"), "/servers");
    node.env.push(("PATH".into(), format!("{}:{programs}", std::env::var("PATH").unwrap())));
    let (supervisor, mut operator) = scene.run().await;
    let running = node.start(&supervisor).await;

    let note = node.work.join("app/note");
    operator.ask(&format!("WRITE: {}", json!({"path": note, "content": "far away"}))).await;
    assert_eq!(std::fs::read_to_string(&note).unwrap(), "far away");
    assert_eq!(operator.ask(&format!("READ: {}", json!({"path": note}))).await, "RESULT: far away");
    assert_eq!(operator.ask("RUN: cat note").await, "RESULT: far away(0)");
    assert_eq!(operator.ask(r#"CALL: exec {"command": "cat note"}"#).await, "RESULT: far away");
    let tree = processes::descendants(running.pid());
    assert!(tree.iter().any(|process| process.command.contains("acp-agent.mjs")));
    supervisor.kill().await;
    processes::wait_until_gone(&tree).await;
}

#[tokio::test]
async fn it_resumes_where_it_can_and_is_given_the_history_where_it_cannot() {
    let mut scene = scripted(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    operator.ask("remember the walrus").await;
    scene
        .reconfigure(json!({"agents": {"defaults": {"cliBackends": {"scripted": {"env": {"AGENT_LOADS": "1"}}}}}}))
        .await;
    let recapped = state(&mut operator).await;
    assert_has(&recapped["prompt"], "User: remember the walrus");

    supervisor.kill().await;
    let (supervisor, mut operator) = scene.run().await;
    let resumed = state(&mut operator).await;
    assert_ne!(resumed["processId"], recapped["processId"]);
    assert_eq!((&resumed["session"], &resumed["mode"]), (&recapped["session"], &json!("default")));
    assert_eq!(resumed["prompt"], json!([{"type": "text", "text": "STATE"}]));

    supervisor.kill().await;
    let stored = format!("agents/main/home/scripted-{}", resumed["session"].as_str().unwrap());
    std::fs::remove_file(scene.state.join(stored)).unwrap();
    let (_supervisor, mut operator) = scene.run().await;
    let afresh = operator.ask("STATE").await;
    assert_has(&afresh, "User: remember the walrus");
    assert_has(&afresh, "could not resume the earlier conversation");
    assert_lacks(&afresh, "a replayed message");
}

#[tokio::test]
async fn it_is_ended_when_idle_and_goes_on_in_the_same_session() {
    let mut scene = scripted(json!({"env": {"AGENT_LOADS": "1"}})).await;
    scene.configure(json!({"agents": {"defaults": {"warmSeconds": 1}}}));
    let (supervisor, mut operator) = scene.run().await;
    let first = state(&mut operator).await;
    processes::wait_until_gone(&agent_processes(&supervisor)).await;
    let second = state(&mut operator).await;
    assert_ne!(second["processId"], first["processId"]);
    assert_eq!(second["session"], first["session"]);
}

#[tokio::test]
async fn it_calls_an_outside_mcp_server_through_the_gate() {
    let mut scene = scripted(json!({})).await;
    scene.configure(outside_server());
    scene.write(scene.workspace.join("note"), "from outside");
    let (_supervisor, mut operator) = scene.run().await;
    let call = r#"CALL: odd__cat {"path": "note"}"#;
    assert_has(operator.ask_and_answer(call, "allow-once").await.1, "from outside");
    assert_has(operator.ask_and_answer(call, "deny").await.1, "Denied");
    assert_eq!(audit(&scene).await, ["odd__cat allowed by person", "odd__cat denied by person"]);
}

#[tokio::test]
async fn a_node_with_rules_of_its_own_still_has_the_workspace_checked_for_a_preset() {
    let mut scene = scripted(json!({"preset": "gemini"})).await;
    scene.configure(json!({"agents": {"entries": {"main": {"node": "lab", "workspace": "app"}}}}));
    let node = NodeHome::new(&scene, "lab");
    node.configure(json!({"agents": [AGENT], "exec": {"deny": ["mkdir"]}}));
    let settings = scene.write(node.work.join("app/.gemini/settings.json"), "{}");
    let (supervisor, mut operator) = scene.run().await;
    let _running = node.start(&supervisor).await;
    assert_has(operator.ask_in_vain("hello").await, &format!("would obey {}", settings.display()));
    std::fs::remove_file(settings).unwrap();
    assert_eq!(operator.ask("hello").await, "ECHO: hello");
}
