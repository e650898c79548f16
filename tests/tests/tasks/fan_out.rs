//! A claude parent with children on codex, claude-agent-acp and the embedded loop, the last on a node. One turn at a time.

use openclaw_tests::nodes::NodeHome;
use openclaw_tests::processes::{descendants, wait_until_gone};
use openclaw_tests::{Backend, Operator, Scene, assert_has, eventually, peers};
use serde_json::{Value, json};

use crate::{WAIT, all_is_quiet, lines, results, spawn, task_is, tasks, unasked};

const CHILDREN: [&str; 3] = ["codex", "acp", "remote"];

async fn scene() -> Option<Scene> {
    let (codex, acp) = (peers::program("codex")?, peers::program("claude-agent-acp")?);
    let node = peers::installed("Node.js 24", peers::folder().join("bin/node24"))?.canonicalize().unwrap();
    let mut scene = Scene::with_backend(Backend::Claude, unasked(json!({}))).await?;
    scene.env.push(("PATH".into(), format!("{}:/usr/bin:/bin", node.parent().unwrap().display())));
    let provider =
        |api: &str| json!({"baseUrl": format!("{}/v1", scene.model.url), "api": api, "apiKey": Scene::MODEL_KEY});
    scene.configure(json!({
        "models": {"providers": {"responses": provider("openai-responses"), "chat": provider("openai-completions")}},
        "agents": {
            "defaults": {
                "maxConcurrent": 1, "subagents": {"maxConcurrent": 1},
                "models": {
                    "responses/gpt-5.5": {"agentRuntime": {"id": "codex-cli"}},
                    "mock/claude-opus-5": {"agentRuntime": {"id": "claude-agent-acp"}},
                },
                "cliBackends": {"codex-cli": {"command": codex}, "claude-agent-acp": {"command": acp}},
                // conda's Node.js reads OpenSSL's files from its prefix.
                "sandbox": {"read": [node.ancestors().nth(2)]},
            },
            "entries": {
                "main": {}, "codex": {"model": "responses/gpt-5.5"}, "acp": {"model": "mock/claude-opus-5"},
                "remote": {"model": "chat/m1", "node": "box"},
            },
        },
    }));
    Some(scene)
}

/// Each child notes that it ran. `acp` then stays in its command for as long as the file `hold` is there.
fn script() -> String {
    let child = |name: &&str| {
        let hold = if *name == "acp" { "while [ -e hold ]; do sleep 0.1; done; " } else { "" };
        spawn(name, &format!("RUN: echo {name} >> ran; {hold}echo answer-of-{name}"), json!({"agentId": name}))
    };
    CHILDREN.iter().map(child).chain([WAIT.to_owned()]).collect::<Vec<_>>().join("\n")
}

/// What ran the session's latest turn.
async fn runtime_of(operator: &mut Operator, session: &Value) -> Value {
    let history = operator.call("chat.history", json!({"sessionKey": session})).await;
    history["messages"].as_array().unwrap().last().unwrap()["runtime"].clone()
}

async fn each_result_came_once(scene: &Scene, node: &NodeHome, operator: &mut Operator) -> String {
    all_is_quiet(operator).await;
    let heard = results(operator, "main").await;
    assert_eq!(runtime_of(operator, &json!("main")).await, "claude-cli");
    for (name, runtime) in CHILDREN.into_iter().zip(["codex-cli", "claude-agent-acp", "embedded"]) {
        let task = task_is(operator, name, "succeeded").await;
        assert_eq!(runtime_of(operator, &task["childSessionKey"]).await, runtime);
        assert_eq!(task["kind"], if name == "acp" { "acp" } else { "subagent" });
        let news = format!("The task {} that you started", task["id"].as_str().unwrap());
        assert_eq!(heard.concat().matches(&news).count(), 1, "{heard:#?}");
    }
    assert_eq!(lines(scene, "ran"), ["codex", "acp"]);
    assert_eq!(std::fs::read_to_string(node.work.join("ran")).unwrap(), "remote\n");
    heard.concat()
}

#[tokio::test]
async fn claude_gathers_the_results_of_codex_an_acp_agent_and_a_node() {
    let Some(scene) = scene().await else { return };
    let (supervisor, mut operator) = scene.run().await;
    let node = NodeHome::new(&scene, "box");
    let _running = node.start(&supervisor).await;
    operator.ask(&script()).await;
    let heard = each_result_came_once(&scene, &node, &mut operator).await;
    let seen_by_claude = scene.model.last_request().await;
    for name in CHILDREN {
        assert_has(&heard, &format!("answer-of-{name}"));
        assert_has(&seen_by_claude, &format!("answer-of-{name}"));
    }
}

#[tokio::test]
async fn after_a_kill_in_the_middle_no_command_ran_twice_and_no_result_comes_twice() {
    let Some(scene) = scene().await else { return };
    let (supervisor, mut operator) = scene.run().await;
    let node = NodeHome::new(&scene, "box");
    let _running = node.start(&supervisor).await;
    scene.write(scene.workspace.join("hold"), "");
    let run = operator.send("main", &script()).await;
    eventually("the second child's command", async || (lines(&scene, "ran").len() == 2).then_some(())).await;
    eventually("the third child", async || (tasks(&mut operator).await.len() == 3).then_some(())).await;
    task_is(&mut operator, "codex", "succeeded").await;
    task_is(&mut operator, "remote", "queued").await;

    let children = descendants(supervisor.id);
    supervisor.kill().await;
    wait_until_gone(&children).await;
    let (_supervisor, mut operator) = scene.run().await;
    operator.reply(&run).await;
    let heard = each_result_came_once(&scene, &node, &mut operator).await;
    assert_has(&heard, "answer-of-codex");
    assert_has(&heard, "answer-of-remote");
    let cut_off = task_is(&mut operator, "acp", "succeeded").await;
    assert_has(
        operator.history(cut_off["childSessionKey"].as_str().unwrap(), "user").await.concat(),
        "outcome is unknown",
    );
}
