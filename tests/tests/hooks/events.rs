//! Hooks on events.

use openclaw_tests::platforms::User;
use openclaw_tests::stage::{ALICE, Stage, telegram};
use openclaw_tests::{Backend, Scene, assert_has, assert_lacks, eventually, processes};
use serde_json::{Value, json};

use crate::{admitted, prompt_with};

fn hooks(entries: Value) -> Value {
    json!({"hooks": {"internal": {"entries": entries}}})
}

#[tokio::test]
async fn programs_hear_events_confined_and_never_hold_anything_up() {
    let mut stage = Stage::prepare(telegram().await, Backend::Embedded, json!({})).await.unwrap();
    let (scene, marker) = (&mut stage.scene, processes::marker());
    let log = scene.write_script(scene.state.join("hooks/log"), "cat >> \"$LOG\"");
    let nosy = scene.write_script("nosy", &format!("cat {}", scene.config_file().display()));
    let hang = scene.write_script("hang", &format!("sleep {marker}"));
    scene.configure(hooks(json!({
        "all": {"command": log, "env": {"LOG": "all"}, "events": ["command", "session", "agent", "gateway", "message"]},
        "some": {"command": log, "env": {"LOG": "some"}, "events": ["command:new"]},
        "nosy": {"command": nosy, "events": ["gateway:startup"]},
        "hang": {"command": hang, "events": ["message:received"], "timeoutSeconds": 600},
        "missing": {"command": "no-such-program", "events": ["agent:before-turn"]},
        "greet": {"prompt": "Say that it is new.", "events": ["command:new", "agent:after-turn"], "enabled": false},
    })));
    let mut stage = stage.started().await;
    stage.say(User::Alice, ALICE, "RUN: echo fine").await;
    stage.sees(ALICE, "RESULT: fine").await;
    processes::wait_for_sleepers(&marker, 1).await;
    stage.say(User::Alice, ALICE, "/new").await;

    let heard = |scene: &Scene, file: &str| -> Vec<Value> {
        scene.read(file).unwrap_or_default().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    };
    let name = |event: &Value| format!("{}:{}", event["type"].as_str().unwrap(), event["action"].as_str().unwrap());
    let expected = "gateway:startup message:received agent:before-turn agent:before-tool agent:after-tool agent:after-turn \
                    message:sent session:new command:new";
    for wanted in expected.split_whitespace() {
        eventually(wanted, async || heard(&stage.scene, "all").into_iter().find(|event| name(event) == wanted)).await;
    }
    let only = eventually("the command", async || heard(&stage.scene, "some").pop()).await;
    assert_eq!((heard(&stage.scene, "some").len(), &only["sessionKey"]), (1, &json!("agent:main:main")));
    assert_eq!(only["from"], stage.who(User::Alice));
    eventually("the failure", async || stage.scene.log().contains("the hook nosy failed").then_some(())).await;
    assert_lacks(stage.scene.log(), "apiKey");
    assert_has(stage.scene.cli(&["hooks", "list"]).await.ok(), "there is no program no-such-program");

    // A prompt runs in a session of its own, and its own turn sets off no other.
    stage.scene.reconfigure(hooks(json!({"greet": {"enabled": true}}))).await;
    stage.say(User::Alice, ALICE, "/new").await;
    stage.sees(ALICE, "ECHO: Say that it is new.").await;
    assert_has(prompt_with(&stage.scene, "Say that it is new.").await.0, "commandSource");
    stage.drained().await;
    assert_eq!(admitted(&stage.scene, "hook:"), 1);
    stage.kill().await;
    processes::wait_for_sleepers(&marker, 0).await;
}

#[tokio::test]
async fn events_outlive_a_crash_and_no_program_gets_one_twice() {
    let mut scene = Scene::new(json!({})).await;
    let body = "event=$(cat); echo \"$event\" >> heard; case $event in *first*) sleep 600;; esac";
    let slow = scene.write_script("slow", body);
    scene.configure(hooks(json!({
        "slow": {"command": slow, "events": ["message:received", "command:/new"], "timeoutSeconds": 600},
        "greet": {"prompt": "Say that it is new.", "events": ["session:new"]},
        "session-memory": {},
    })));
    let heard = || -> Vec<Value> {
        let lines = scene.read("heard").unwrap_or_default();
        let events = lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        events.map(|event| event["context"].get("content").unwrap_or(&event["action"]).clone()).collect()
    };
    let (supervisor, mut operator) = scene.run().await;
    operator.ask("first").await;
    eventually("the first event", async || heard().pop()).await;
    operator.ask("second").await;
    operator.send("main", "/new").await;
    supervisor.kill().await;

    let _supervisor = scene.start().await;
    eventually("the others", async || heard().contains(&json!("/new")).then_some(())).await;
    assert_eq!(heard(), ["first", "second", "new", "/new"]);
    assert_has(scene.log(), "a restart cut the hook slow off");
    scene.model.hears("Say that it is new.").await;
    assert_eq!(admitted(&scene, "hook:"), 1);
    let saved = async || {
        let files = std::fs::read_dir(scene.workspace.join("memory")).ok()?;
        files.filter_map(|file| std::fs::read_to_string(file.ok()?.path()).ok()).find(|it| it.contains("user: second"))
    };
    eventually("the memory", saved).await;
}

#[tokio::test]
async fn a_hook_before_a_tool_call_vetoes_and_fails_closed() {
    let mut scene = Scene::new(json!({})).await;
    let body = "case $(cat) in *forbidden*) echo not that one; exit 1;; *crash*) kill -9 $$;; *hang*) sleep 600;; esac";
    let (guard, inside) =
        (scene.write_script("guard", body), scene.write_script(scene.workspace.join("guard"), "true"));
    scene.configure(hooks(json!({
        "guard": {"command": guard, "events": ["agent:before-tool"], "tools": ["Bash"]},
    })));
    let (supervisor, mut operator) = scene.run().await;
    assert_eq!(operator.ask("RUN: echo fine").await, "RESULT: fine");
    assert_has(operator.ask("RUN: echo forbidden").await, "the hook guard did not let it pass: not that one");
    assert_has(operator.ask_in_vain("! echo crash").await, "the hook guard did not let it pass");
    operator.ask(r#"CALL: write {"path": "forbidden", "content": "x"}"#).await;
    assert_eq!(scene.read("forbidden").as_deref(), Some("x"));
    scene.reconfigure(hooks(json!({"guard": {"tools": ["group:runtime", "edit"]}}))).await;
    assert_has(operator.ask(r#"CALL: write {"path": "forbidden", "content": "y"}"#).await, "not that one");

    for (change, command, reason) in [
        (json!({"timeoutSeconds": 1}), "! echo hang", "did not end within 1 s"),
        (json!({"timeoutSeconds": null, "command": inside}), "! echo fine", "the agent could rewrite"),
        (json!({"command": guard, "env": {"KEY": "${NOT_SET}"}}), "! echo fine", "NOT_SET"),
    ] {
        scene.reconfigure(hooks(json!({"guard": change}))).await;
        assert_has(operator.ask_in_vain(command).await, reason);
    }
    assert!(supervisor.terminate().await.success());
    scene.configure(hooks(json!({"guard": {"events": ["agent:before-tol"]}})));
    assert_has(scene.cli(&["config", "check"]).await.failure(), "before-tool");
}

#[tokio::test]
async fn the_built_in_hooks() {
    let entries = json!({"boot-md": {"enabled": true}, "command-logger": {}, "session-memory": {"messages": 2},
        "bootstrap-extra-files": {"paths": ["packages/*/AGENTS.md", "**/SOUL.md", "../AGENTS.md", "packages/*/notes.md"]}});
    let mut scene = Scene::new(hooks(entries)).await;
    scene.configure(json!({"agents": {"entries": {"main": {}, "other": {}}}}));
    scene.write(scene.workspace.join("BOOT.md"), "Start the main day. SLOW: 100000");
    scene.write(scene.state.join("workspace-other/BOOT.md"), "Start the other day.");
    for (file, text) in [
        ("packages/a/AGENTS.md", "Rules of a."),
        ("x/y/SOUL.md", "A deep soul."),
        ("packages/a/notes.md", "Not this."),
        ("../AGENTS.md", "Not this."),
    ] {
        scene.write(scene.workspace.join(file), text);
    }
    let (supervisor, mut operator) = scene.run().await;
    scene.model.hears("Start the main day.").await;
    scene.model.hears("Start the other day.").await;

    operator.ask("too old").await;
    operator.ask("remember the milk").await;
    let request = scene.model.last_request().await;
    ["Rules of a.", "A deep soul."].into_iter().for_each(|text| assert_has(&request, text));
    ["Not this.", "Start the main day."].into_iter().for_each(|text| assert_lacks(&request, text));
    let woken = operator.call("wake", json!({"text": "nobody typed this"})).await;
    operator.reply(woken["runId"].as_str().unwrap()).await;
    operator.ask("/new").await;
    let saved = async || {
        let file = std::fs::read_dir(scene.workspace.join("memory")).ok()?.next()?.ok()?;
        std::fs::read_to_string(file.path()).ok().filter(|text| !text.is_empty())
    };
    let saved = eventually("the memory", saved).await;
    assert_has(&saved, "user: remember the milk\n\nassistant: ECHO: remember the milk\n");
    assert_lacks(saved, "too old");
    let logged =
        async || serde_json::from_slice::<Value>(&std::fs::read(scene.state.join("logs/commands.log")).ok()?).ok();
    assert_eq!(eventually("the log", logged).await["action"], "new");

    // The run that the crash cut off stands for the next start too.
    supervisor.kill().await;
    let _supervisor = scene.start().await;
    eventually("the other's second boot", async || (admitted(&scene, "boot:other:") == 2).then_some(())).await;
    assert_eq!(admitted(&scene, "boot:main:"), 1);
}
