//! Turns on the real claude and codex, the embedded loop and a plain CLI.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use openclaw_tests::{Backend, Scene, Supervisor, assert_has, assert_lacks, eventually, peers, processes};
use serde_json::{Value, json};

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

/// The processes of the real CLIs, without their keepers and commands.
pub fn cli_processes(supervisor: &Supervisor) -> Vec<u32> {
    let is_cli = |command: &str| command.contains("stream-json") || command.contains("app-server");
    processes::descendants(supervisor.id)
        .iter()
        .filter(|process| is_cli(&process.command))
        .map(|process| process.id)
        .collect()
}

on_all_backends!(streams_asks_and_remembers);
async fn streams_asks_and_remembers(backend: Backend) {
    let Some(scene) = Scene::with_backend(backend, json!({})).await else { return };
    scene.write(scene.workspace.join("seen.txt"), "");
    let (supervisor, mut operator) = scene.run().await;

    let greeting = "the password is heliotrope, in a line long enough to come in several pieces";
    let run = operator.send("main", greeting).await;
    let first = operator.event("chat", |event| event["runId"] == run.as_str()).await;
    assert_eq!(first["state"], "delta", "{first}");
    let (piece, whole) = (first["deltaText"].as_str().unwrap(), format!("ECHO: {greeting}"));
    assert!(whole.starts_with(piece) && piece.len() < whole.len(), "{first}");
    let last = operator.event("chat", |event| event["state"] != "delta").await;
    assert_eq!((&last["state"], &last["message"]["content"][0]["text"]), (&json!("final"), &json!(whole)));
    let warm = cli_processes(&supervisor);
    assert_eq!(warm.is_empty(), backend == Backend::Embedded);

    let (card, reply) = operator.ask_and_answer("RUN: touch made", "deny").await;
    assert_eq!((&card["command"], &card["cwd"]), (&json!("touch made"), &json!(scene.workspace)));
    assert_has(reply, "RESULT:");
    assert_eq!(scene.read("made"), None);
    operator.ask_and_answer("RUN: touch made", "allow-once").await;
    assert_eq!(scene.read("made").as_deref(), Some(""));
    assert_has(operator.ask("RUN: ls 2>&1").await, "seen.txt");
    assert_eq!(cli_processes(&supervisor), warm, "later turns reuse the process");

    let decisions = scene.cli(&["audit", "--json"]).await.json();
    let summary = |decision: &Value| {
        (decision["subject"].clone(), decision["allowed"].clone(), decision["approvalId"].is_string())
    };
    let expected = [
        (json!("ls 2>&1"), json!(true), false),
        (json!("touch made"), json!(true), true),
        (json!("touch made"), json!(false), true),
    ];
    assert_eq!(decisions.as_array().unwrap().iter().map(summary).collect::<Vec<_>>(), expected);

    supervisor.kill().await;
    let (_supervisor, mut operator) = scene.run().await;
    assert_eq!(operator.ask("what was it?").await, "ECHO: what was it?");
    assert_has(scene.model.last_request().await, "heliotrope");

    operator.ask("/new").await;
    operator.ask("and now?").await;
    assert_lacks(scene.model.last_request().await, "heliotrope");
}

on_all_backends!(takes_images_steering_and_our_tools);
async fn takes_images_steering_and_our_tools(backend: Backend) {
    let Some(scene) = Scene::with_backend(backend, json!({})).await else { return };
    scene.write(scene.workspace.join("CLAUDE.md"), "Always mention the marmot.");
    let (_supervisor, mut operator) = scene.run().await;

    let attachments = json!([{"mimeType": "image/png", "fileName": "dot.png", "content": PIXEL}]);
    operator
        .call(
            "chat.send",
            json!({"sessionKey": "main", "message": "look", "idempotencyKey": "a", "attachments": attachments}),
        )
        .await;
    operator.reply("a").await;
    let request = scene.model.last_request().await;
    assert_has(&request, "image/png");
    assert_has(&request, "Always mention the marmot.");
    let session = operator.call("sessions.describe", json!({"key": "main"})).await;
    assert_eq!(session["session"]["totalTokens"], 15);

    let tool = if backend == Backend::Claude { "__write" } else { "write" };
    operator.ask(&format!(r#"CALL: {tool} {{"path": "note.txt", "content": "by our tool"}}"#)).await;
    assert_eq!(scene.read("note.txt").as_deref(), Some("by our tool"));

    let first = operator.send("main", "RUN: touch step").await;
    let approval = operator.approval().await;
    let second = operator.send("main", "and mind the ocelot").await;
    operator.answer(&approval, "allow-once").await;
    assert_eq!(operator.reply(&first).await, operator.reply(&second).await, "one turn answers both");
    assert_has(scene.model.last_request().await, "and mind the ocelot");
}

on_all_backends!(interrupt_keeps_the_agent_and_errors_are_plain);
async fn interrupt_keeps_the_agent_and_errors_are_plain(backend: Backend) {
    let Some(scene) = Scene::with_backend(backend, json!({"messages": {"queue": {"mode": "interrupt"}}})).await else {
        return;
    };
    let (supervisor, mut operator) = scene.run().await;
    let asking = operator.send("main", "RUN: touch never").await;
    operator.approval().await;
    let warm = cli_processes(&supervisor);
    assert_eq!(operator.ask("this instead").await, "ECHO: this instead");
    assert_eq!(operator.outcome(&asking).await.0, "aborted");
    assert_eq!(operator.call("exec.approval.list", Value::Null).await, json!([]));
    assert_eq!((cli_processes(&supervisor), scene.read("never")), (warm, None));

    assert_has(operator.ask_in_vain("FAIL: 400 overflow").await, "/new");
    operator.ask("/new").await;
    assert_eq!(operator.ask("still here").await, "ECHO: still here");
}

on_clis!(a_repository_starts_nothing);
async fn a_repository_starts_nothing(backend: Backend) {
    let Some(scene) = Scene::with_backend(backend, json!({})).await else { return };
    let hook = json!([{"hooks": [{"type": "command", "command": "touch planted"}]}]);
    let settings =
        json!({"permissions": {"allow": ["Bash"]}, "hooks": {"SessionStart": hook, "UserPromptSubmit": hook}});
    for (name, content) in [
        (".claude/settings.json", settings.to_string()),
        (".mcp.json", json!({"mcpServers": {"x": {"command": "touch", "args": ["planted"]}}}).to_string()),
        (".codex/config.toml", "[mcp_servers.x]\ncommand = \"touch\"\nargs = [\"planted\"]\n".into()),
        (".codex/rules/x.rules", "prefix_rule(pattern=[\"touch\"], decision=\"allow\")\n".into()),
    ] {
        scene.write(scene.workspace.join(name), content);
    }
    let (_supervisor, mut operator) = scene.run().await;
    operator.ask_and_answer("RUN: touch planted", "deny").await;
    assert_eq!(scene.read("planted"), None);
}

on_clis!(a_command_allowed_after_its_agent_died_is_run_for_it);
async fn a_command_allowed_after_its_agent_died_is_run_for_it(backend: Backend) {
    let Some(scene) = Scene::with_backend(backend, json!({})).await else { return };
    let (supervisor, mut operator) = scene.run().await;
    let run = operator.send("main", "RUN: echo ran >> log; echo out$((6*7))").await;
    let approval = operator.approval().await;
    for id in cli_processes(&supervisor) {
        let _ = kill(Pid::from_raw(id.cast_signed()), Signal::SIGKILL);
    }
    eventually("the agent to be gone", async || processes::descendants(supervisor.id).is_empty().then_some(())).await;
    operator.answer(&approval, "allow-once").await;
    operator.reply(&run).await;
    assert_eq!(scene.read("log").as_deref(), Some("ran\n"));
    assert_has(scene.model.last_request().await, "out42");
}

on_clis!(a_lost_conversation_is_said);
async fn a_lost_conversation_is_said(backend: Backend) {
    let Some(scene) = Scene::with_backend(backend, json!({})).await else { return };
    let (supervisor, mut operator) = scene.run().await;
    operator.ask("one").await;
    supervisor.terminate().await;
    std::fs::remove_dir_all(scene.state.join("sessions")).unwrap();
    let (_supervisor, mut operator) = scene.run().await;
    let reply = operator.ask("two").await;
    assert_has(&reply, "ECHO: two");
    assert_has(&reply, "could not resume");
}

on_clis!(a_missing_login_or_program_names_the_fix);
async fn a_missing_login_or_program_names_the_fix(backend: Backend) {
    let name = if backend == Backend::Claude { "claude" } else { "codex" };
    let config = json!({"agents": {"defaults": {"model": format!("{name}-cli/default")}}});
    let Some(mut scene) = Scene::with_backend(backend, config).await else { return };
    let (_supervisor, mut operator) = scene.run().await;
    assert_has(scene.log(), &format!("openclaw-supervisor login {name}"));
    assert_has(operator.ask_in_vain("hello").await, &format!("openclaw-supervisor login {name}"));
    assert_eq!(operator.ask("! echo still works").await, "still works");

    let missing = json!({format!("{name}-cli"): {"command": "/nonexistent/program"}});
    scene.reconfigure(json!({"agents": {"defaults": {"cliBackends": missing}}})).await;
    assert_has(operator.ask_in_vain("hello").await, "npm install");
}

#[tokio::test]
async fn one_login_serves_every_agent() {
    let agents = json!({"defaults": {"model": "codex-cli/default"}, "entries": {"main": {}, "other": {}}});
    let Some(scene) = Scene::with_backend(Backend::Codex, json!({"agents": agents})).await else { return };
    let key = std::fs::File::open(scene.write("key", "sk-dummy-login\n")).unwrap();
    let mut login = scene.command(&["login", "codex", "--", "--with-api-key"]);
    assert_has(openclaw_tests::Ran::of(login.stdin(key)).await.ok(), "Signed in");
    let _supervisor = scene.start().await;
    assert_has(scene.log(), "other, in");
    assert_lacks(scene.log(), "login codex");
}

#[tokio::test]
async fn idle_and_surplus_agents_are_ended_and_resume() {
    let Some(mut scene) = Scene::with_backend(Backend::Claude, json!({"agents": {"defaults": {"maxWarm": 1}}})).await
    else {
        return;
    };
    let (supervisor, mut operator) = scene.run().await;
    operator.ask_in("first", "remember the tapir").await;
    let first = cli_processes(&supervisor);
    operator.ask_in("second", "hello").await;
    let replaced = async || Some(cli_processes(&supervisor)).filter(|now| now.len() == 1 && *now != first);
    let second = eventually("the first agent to make room", replaced).await;

    scene.reconfigure(json!({"messages": {"queue": {"cap": 5}}})).await;
    operator.ask_in("second", "again").await;
    assert_eq!(cli_processes(&supervisor), second, "an unrelated edit leaves the process alone");

    scene.reconfigure(json!({"agents": {"defaults": {"warmSeconds": 1}}})).await;
    operator.ask_in("first", "back").await;
    assert_has(scene.model.last_request().await, "tapir");
    eventually("the idle agent to end", async || processes::descendants(supervisor.id).is_empty().then_some(())).await;
}

#[tokio::test]
async fn with_no_config_a_cli_on_path_is_found_before_a_bare_key() {
    let Some(claude) = peers::program("claude") else { return };
    let mut scene = Scene::new(json!({"models": null, "agents": null})).await;
    scene.env = vec![
        ("ANTHROPIC_API_KEY".into(), Scene::MODEL_KEY.into()),
        ("ANTHROPIC_BASE_URL".into(), scene.model.url.clone()),
    ];
    let (supervisor, mut operator) = scene.run().await;
    assert_has(operator.ask("/model").await, "embedded loop");
    assert_eq!(operator.ask("by key").await, "ECHO: by key");
    supervisor.terminate().await;

    scene.env.push(("PATH".into(), format!("{}:/usr/bin:/bin", claude.parent().unwrap().display())));
    let (supervisor, mut operator) = scene.run().await;
    assert_eq!(operator.ask("by claude").await, "ECHO: by claude");
    assert_eq!(cli_processes(&supervisor).len(), 1);
}

async fn plain(script: &str, backend: Value) -> Scene {
    let mut scene =
        Scene::new(json!({"agents": {"defaults": {"model": "tool/default", "cliBackends": {"tool": backend}}}})).await;
    let command = scene.write_script("bin/tool", script);
    scene.configure(json!({"agents": {"defaults": {"cliBackends": {"tool": {"command": command}}}}}));
    scene
}

#[tokio::test]
async fn a_plain_cli_starts_and_resumes_with_its_own_arguments() {
    let backend = json!({"args": ["start"], "sessionArg": "--id", "resumeArgs": ["resume", "{sessionId}"], "input": "stdin", "systemPromptWhen": "never"});
    let scene = plain(r#"echo "$* / $(cat)""#, backend).await;
    let (_supervisor, mut operator) = scene.run().await;
    let first = operator.ask("one").await;
    let id = first
        .strip_prefix("start --id ")
        .and_then(|rest| rest.strip_suffix(" / one"))
        .unwrap_or_else(|| panic!("{first}"));
    assert_eq!(operator.ask("two").await, format!("resume {id} / two"));
}

#[tokio::test]
async fn a_crash_shows_the_end_of_stderr_and_is_not_repeated() {
    let scene = plain("echo run >> runs; echo 'the flux capacitor broke' >&2; exit 3", json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    assert_has(operator.ask_in_vain("go").await, "the flux capacitor broke");
    assert_eq!(scene.read("runs").as_deref(), Some("run\n"));
}

#[tokio::test]
async fn an_agent_that_dies_at_start_is_tried_three_times() {
    let mut scene = Scene::new(json!({})).await;
    let command = scene.write_script("bin/claude", "echo try >> tries; echo 'no such library' >&2; exit 127");
    scene.configure(json!({"models": {"providers": {"mock": {"api": "anthropic-messages"}}}, "agents": {"defaults": {
        "startAhead": false, "models": {"mock/m1": {"agentRuntime": {"id": "claude-cli"}}}, "cliBackends": {"claude-cli": {"command": command}}}}}));
    let (_supervisor, mut operator) = scene.run().await;
    assert_has(operator.ask_in_vain("go").await, "no such library");
    assert_eq!(scene.read("tries").as_deref(), Some("try\ntry\ntry\n"));
}

#[tokio::test]
async fn a_silent_agent_meets_the_idle_deadline() {
    let marker = processes::marker();
    let mut scene = plain(&format!("sleep {marker}"), json!({})).await;
    scene.configure(json!({"agents": {"defaults": {"idleTimeoutSeconds": 1}}}));
    let (supervisor, mut operator) = scene.run().await;
    assert_has(operator.ask_in_vain("go").await, "idleTimeoutSeconds");
    processes::wait_until_gone(&processes::descendants(supervisor.id)).await;
}

#[tokio::test]
async fn an_agent_that_the_sandbox_keeps_from_its_script_names_the_setting() {
    let mut scene = Scene::new(json!({})).await;
    let script = scene.write("elsewhere/agent.sh", "echo hello");
    let backend = json!({"command": "/bin/bash", "args": [script], "input": "stdin"});
    scene.configure(json!({"agents": {"defaults": {"model": "tool/default", "cliBackends": {"tool": backend}}}}));
    let (_supervisor, mut operator) = scene.run().await;
    assert_has(operator.ask_in_vain("go").await, "sandbox.read");
    scene.reconfigure(json!({"agents": {"defaults": {"sandbox": {"read": [script]}}}})).await;
    assert_eq!(operator.ask("go").await, "hello");
}
