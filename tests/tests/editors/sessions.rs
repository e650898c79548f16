//! The official ACP SDK: sessions, prompts, choices and folders.

use std::process::Stdio;

use openclaw_tests::{Operator, Ran, Scene, assert_has, assert_lacks, eventually, in_time, peers, processes};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::driver::{Driver, of_kind, project, text_of};

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

#[tokio::test]
async fn a_session_is_prompted_listed_loaded_cancelled_and_closed() {
    let scene = Scene::new(json!({"tools": {"exec": {"security": "full", "ask": "off"}}})).await;
    let (folder, _supervisor) = (project(&scene), scene.start().await);
    let Some(mut editor) = Driver::editor(&scene, &[]).await else { return };
    let session = editor.new_session(&folder).await;
    assert_has(editor.shows("available_commands_update", "attach").await, "[NAME | default]");

    let prompt = json!([
        {"type": "resource", "resource": {"uri": "file:///a/b.rs", "text": "fn marmot() {}"}},
        {"type": "text", "text": " and "},
        {"type": "resource_link", "name": "c.rs", "uri": "file:///a/c.rs"},
        {"type": "image", "mimeType": "image/png", "data": PIXEL},
    ]);
    let first = editor.send("session/prompt", json!({"sessionId": session, "prompt": prompt})).await;
    let words = "[@b.rs](file:///a/b.rs) and [@c.rs](file:///a/c.rs)";
    assert_eq!(text_of(&editor.finish(first).await, "agent_message_chunk"), format!("ECHO: {words}"));
    let heard = scene.model.last_request().await.to_string();
    assert_has(&heard, PIXEL);
    assert_has(heard.rsplit("<<<BEGIN_UNTRUSTED>>>").next().unwrap().split("<<<END_").next().unwrap(), "fn marmot");
    assert_eq!(text_of(&editor.turn(&session, "THINK: let me see").await, "agent_thought_chunk"), "let me see");
    assert_eq!(editor.say(&session, "RUN: pwd").await, format!("RESULT: {}", folder.display()));
    assert_has(editor.say(&session, "/status").await, "Session: agent:main:acp:");
    assert_has(editor.say(&session, "! cat notes.txt").await, "one\ntwo");
    let failing = json!({"sessionId": session, "prompt": [{"type": "text", "text": "FAIL: 400"}]});
    assert_has(editor.refusal("session/prompt", failing).await, "mock failure 400");

    let Some(mut second) = Driver::editor(&scene, &[]).await else { return };
    second.new_session(&folder).await;
    let listed = second.call("session/list", json!({"cwd": folder})).await["sessions"].take();
    assert_eq!(listed.as_array().unwrap().len(), 1, "an unused session is left out: {listed}");
    assert_eq!((&listed[0]["sessionId"], &listed[0]["title"]), (&session, &json!(words)));
    assert_eq!(second.call("session/list", json!({"cwd": scene.root})).await["sessions"], json!([]));
    let again = json!({"sessionId": session, "cwd": folder, "mcpServers": []});
    second.call("session/load", again.clone()).await;
    let past = second.updates();
    assert_eq!(
        text_of(&past, "user_message_chunk"),
        format!("{words}THINK: let me seeRUN: pwd! cat notes.txtFAIL: 400")
    );
    assert_has(json!(of_kind(&past, "user_message_chunk")), PIXEL);
    assert_has(text_of(&past, "agent_message_chunk"), &format!("RESULT: {}", folder.display()));
    assert_eq!(of_kind(&past, "tool_call")[0]["title"], "pwd");
    assert_eq!(of_kind(&past, "tool_call_update")[0]["status"], "completed");

    for ending in ["session/cancel", "session/close"] {
        let marker = processes::marker();
        let running = second.prompt(&session, &format!("RUN: sleep {marker}")).await;
        processes::wait_for_sleepers(&marker, 1).await;
        let waiting = second.prompt(&session, "RUN: touch never").await;
        match ending {
            "session/cancel" => second.cancel(&session).await,
            _ => drop(second.call(ending, json!({"sessionId": session})).await),
        }
        for prompt in [running, waiting] {
            assert_eq!(second.result(prompt).await["stopReason"], "cancelled");
        }
        processes::wait_for_sleepers(&marker, 0).await;
    }
    let closed = json!({"sessionId": session, "prompt": [{"type": "text", "text": "hello"}]});
    assert_eq!(second.refusal("session/prompt", closed).await["code"], -32002);
    second.updates();
    second.call("session/resume", again).await;
    assert_eq!(second.say(&session, "back").await, "ECHO: back", "nothing is replayed");
    assert!(!folder.join("never").exists());
    let unknown = json!({"sessionId": "nothing", "cwd": folder, "mcpServers": []});
    assert_eq!(second.refusal("session/load", unknown).await["code"], -32002);
    assert_eq!(second.refusal("session/delete", json!({"sessionId": session})).await["code"], -32601);
}

#[tokio::test]
async fn modes_and_options_pick_the_agent_and_the_model() {
    let scene = Scene::new(json!({
        "models": {"providers": {"mock": {"models": [{"id": "m1"}, {"id": "m2"}, {"id": "m3"}]}}},
        "agents": {"entries": {"main": {}, "reviewer": {"model": "mock/m2", "tools": {"deny": ["exec"]}}}},
    }))
    .await;
    let (folder, _supervisor) = (project(&scene), scene.start().await);
    let Some(mut editor) = Driver::editor(&scene, &["--agent", "reviewer"]).await else { return };
    let opened = editor.call("session/new", json!({"cwd": folder, "mcpServers": []})).await;
    let modes = json!([{"id": "main", "name": "main"}, {"id": "reviewer", "name": "reviewer"}]);
    assert_eq!(opened["modes"], json!({"currentModeId": "reviewer", "availableModes": modes}));
    let session = &opened["sessionId"];
    assert_eq!(editor.say(session, "heliotrope\nRUN: ls").await, "NO TOOL: shell");
    assert_eq!(scene.model.last_request().await["model"], "m2");

    editor.call("session/set_mode", json!({"sessionId": session, "modeId": "main"})).await;
    editor.shows("current_mode_update", "main").await;
    assert_eq!(editor.say(session, "RUN: ls").await, "RESULT: notes.txt");
    let request = scene.model.last_request().await;
    assert_eq!(request["model"], "m1");
    assert_has(request, "heliotrope");

    let choice = |option: &str, value: &str| json!({"sessionId": session, "configId": option, "value": value});
    let options = editor.call("session/set_config_option", choice("model", "mock/m3")).await;
    assert_eq!(options["configOptions"][1]["currentValue"], "mock/m3");
    let options = editor.call("session/set_config_option", choice("thinking", "high")).await;
    assert_eq!(options["configOptions"][2]["category"], "thought_level");
    assert_has(editor.say(session, "/think").await, "Thinking: high");
    editor.say(session, "hello").await;
    assert_eq!(scene.model.last_request().await["model"], "m3");
    editor.prompt(session, "/model mock/m2").await;
    editor.shows("config_option_update", r#""currentValue":"mock/m2""#).await;
    for (option, value, told) in [("agent", "x", "unknown agent"), ("model", "x", "unknown"), ("x", "x", "no option")] {
        assert_has(editor.refusal("session/set_config_option", choice(option, value)).await, told);
    }

    editor.prompt(session, "RUN: touch made").await;
    editor.question().await;
    assert_has(editor.refusal("session/set_config_option", choice("agent", "reviewer")).await, "at work");
}

#[tokio::test]
async fn a_folder_is_refused_if_it_would_expose_what_is_protected() {
    let scene = Scene::new(json!({"tools": {"exec": {"security": "full", "ask": "off"}}})).await;
    let (folder, supervisor) = (project(&scene), scene.start().await);
    let logins = scene.write(scene.state.join("logins/secret"), "hidden").parent().unwrap().to_owned();
    let keys = scene.write(scene.home.join(".ssh/id"), "hidden").parent().unwrap().to_owned();
    std::os::unix::fs::symlink(&logins, scene.root.join("link")).unwrap();
    let Some(mut editor) = Driver::editor(&scene, &[]).await else { return };
    for bad in [&scene.home, &scene.state, &logins, &keys, &scene.root.join("link"), &"/".into()] {
        let refusal = editor.refusal("session/new", json!({"cwd": bad, "mcpServers": []})).await;
        assert_has(refusal, "cannot be a workspace");
    }
    assert_has(editor.refusal("session/new", json!({"cwd": "project", "mcpServers": []})).await, "absolute");
    assert_has(editor.refusal("session/new", json!({"cwd": folder.join("no"), "mcpServers": []})).await, "no folder");
    let mut writer = Operator::connect(&supervisor.url, &["operator.write"]).await;
    assert_has(writer.try_call("editors.open", json!({"folder": folder})).await.unwrap_err(), "operator.admin");
    assert_eq!(writer.call("sessions.list", json!({})).await["count"], 0);

    let session = editor.new_session(&folder).await;
    let outside = scene.write("outside", "hidden");
    let read = format!("RUN: cat notes.txt {} {}/secret", outside.display(), logins.display());
    let reply = editor.say(&session, &read).await;
    assert_has(&reply, "two");
    assert_lacks(reply, "hidden");

    // Another session's agent could make this swap.
    let inner = scene.write("project/inner/logins/file", "");
    let session = editor.new_session(inner.parent().unwrap()).await;
    std::fs::remove_dir_all(folder.join("inner")).unwrap();
    std::os::unix::fs::symlink(&scene.state, folder.join("inner")).unwrap();
    let prompt = json!({"sessionId": session, "prompt": [{"type": "text", "text": "! cat secret"}]});
    assert_has(editor.refusal("session/prompt", prompt).await, "has moved");

    // The same swap in the middle of a turn, which then starts a subagent.
    let began = scene.write("project/later/logins/file", "").with_file_name("began");
    let session = editor.new_session(began.parent().unwrap()).await;
    let spawn = r#"CALL: sessions_spawn {"task":"RUN: cat secret"}"#;
    let prompt =
        editor.prompt(&session, &format!("RUN: touch began; until [ -e go ]; do sleep 0.1; done\n{spawn}")).await;
    eventually("the command", async || began.exists().then_some(())).await;
    std::fs::rename(folder.join("later"), folder.join("moved")).unwrap();
    std::os::unix::fs::symlink(&scene.state, folder.join("later")).unwrap();
    scene.write("project/moved/logins/go", "");
    editor.response(prompt).await;
    let ended = writer.event("task", |event| event["task"]["endedAt"].is_i64()).await;
    assert_has(writer.call("tasks.get", json!({"taskId": ended["task"]["id"]})).await, "has moved");
}

#[tokio::test]
async fn an_editors_mcp_servers_reach_the_agent_and_their_secrets_nobody() {
    let Some(server) = peers::program("mcp-server-everything") else { return };
    let readable = json!({"sandbox": {"read": [peers::folder().join("node_modules").canonicalize().unwrap()]}});
    let scene =
        Scene::new(json!({"tools": {"exec": {"security": "full", "ask": "off"}}, "agents": {"defaults": readable}}))
            .await;
    let (folder, supervisor) = (project(&scene), scene.start().await);
    let Some(mut editor) = Driver::editor(&scene, &[]).await else { return };
    let secret = "dummy-server-secret";
    let servers = json!([{"name": "my tools", "command": server.canonicalize().unwrap(), "args": ["stdio"],
        "env": [{"name": "API_TOKEN", "value": secret}]}]);
    let session = editor.call("session/new", json!({"cwd": folder, "mcpServers": servers})).await["sessionId"].take();
    let updates = editor.turn(&session, r#"CALL: my-tools__echo {"message":"marmot"}"#).await;
    assert_has(of_kind(&updates, "tool_call_update")[0], "Echo: marmot");

    supervisor.kill().await;
    let (_supervisor, mut operator) = scene.run().await;
    let environment = json!(editor.turn(&session, "CALL: get-env {}").await);
    assert_has(&environment, "API_TOKEN");
    let listed = operator.call("sessions.list", json!({})).await;
    let exported = operator.call("sessions.export", json!({"key": listed["sessions"][0]["key"]})).await;
    assert_lacks(json!([environment, listed, exported, scene.log()]), secret);
}

#[tokio::test]
async fn provenance_is_kept_with_the_message_and_only_a_receipt_reaches_the_model() {
    let scene = Scene::new(json!({})).await;
    let (folder, (_supervisor, mut operator)) = (project(&scene), scene.run().await);
    for mode in ["off", "meta", "meta+receipt"] {
        let Some(mut editor) = Driver::editor(&scene, &["--provenance", mode, "--session", mode]).await else { return };
        let session = editor.new_session(&folder).await;
        assert_eq!(editor.say(&session, "hello").await, "ECHO: hello");
        let history = operator.call("chat.history", json!({"sessionKey": mode})).await;
        let expected = if mode == "off" { &Value::Null } else { &session };
        assert_eq!(&history["messages"][0]["provenance"]["originSessionId"], expected);
        let heard = scene.model.last_request().await.to_string();
        assert_eq!(heard.contains(&format!("originCwd={}", folder.display())), mode == "meta+receipt");
        assert_lacks(heard, "openclaw_acp");
        assert_has(editor.say(&session, "/whoami").await, "operator (acp)");
    }
}

#[tokio::test]
async fn garbage_costs_one_error_and_a_closed_input_still_gets_its_answers() {
    let scene = Scene::new(json!({})).await;
    let (folder, _supervisor) = (project(&scene), scene.start().await);
    let request = |id, method, params| json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
    let lines = [
        request(1, "initialize", json!({"protocolVersion": 2})),
        request(2, "nonsense", json!({"sessionId": "s"})),
        request(3, "session/new", json!({"cwd": 7})),
        request(4, "session/new", json!({"cwd": folder, "mcpServers": []})),
    ];
    let mut input = b"not json \xff\n\n".to_vec();
    input.extend(lines.iter().flat_map(|line| format!("{line}\r\n").into_bytes()));
    let input = std::fs::File::open(scene.write("input", input)).unwrap();
    let output = Ran::of(scene.command(&["acp"]).stdin(input)).await.ok();
    let frames: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let to = |id: Value| frames.iter().find(|frame| frame.get("id") == Some(&id)).unwrap_or_else(|| panic!("{output}"));
    assert_eq!([json!(null), json!(2), json!(3)].map(|id| &to(id)["error"]["code"]), [-32700, -32601, -32602]);
    assert_eq!(to(json!(1))["result"]["protocolVersion"], 1);
    assert!(to(json!(4))["result"]["sessionId"].is_string());
}

#[tokio::test]
async fn an_editor_that_stops_reading_is_hung_up_on() {
    let scene = Scene::new(json!({})).await;
    let mut command = scene.command(&["acp", "--no-start"]);
    let mut agent = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut input, _unread) = (agent.stdin.take().unwrap(), agent.stdout.take());
    // Each answer repeats this id.
    let request =
        json!({"jsonrpc": "2.0", "id": "x".repeat(1 << 20), "method": "initialize", "params": {"protocolVersion": 1}});
    let (request, mut sent) = (format!("{request}\n"), 0);
    while in_time("a line to be read", input.write_all(request.as_bytes())).await.is_ok() {
        sent += 1;
        assert!(sent < 256, "it keeps all that is unread");
    }
    let ended = in_time("it to exit", agent.wait_with_output()).await.unwrap();
    assert_eq!(ended.status.code(), Some(1));
    assert_has(String::from_utf8_lossy(&ended.stderr), "128 MiB unread");
}

#[tokio::test]
async fn a_plugins_command_is_listed_for_editors_and_other_clients() {
    let mut scene = Scene::new(json!({})).await;
    scene.add_greeter();
    let (folder, (_supervisor, mut operator)) = (project(&scene), scene.run().await);
    let listed = operator.call("commands.list", json!({})).await;
    let last = listed["commands"].as_array().unwrap().last().unwrap();
    assert_eq!((&last["textAliases"], &last["source"]), (&json!(["/greet"]), &json!("plugin")));
    let Some(mut editor) = Driver::editor(&scene, &[]).await else { return };
    editor.new_session(&folder).await;
    assert_has(editor.shows("available_commands_update", "greet").await, "say hello");
}
