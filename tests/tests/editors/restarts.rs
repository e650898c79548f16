//! Finding, starting and outliving a supervisor.

use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use openclaw_tests::{Operator, Scene, TOKEN, assert_has, processes};
use serde_json::json;

use crate::driver::{Driver, project, text_of};

#[tokio::test]
async fn a_restart_loses_no_prompt_and_doubles_none() {
    let scene = Scene::new(json!({})).await;
    let (folder, supervisor) = (project(&scene), scene.start().await);
    let Some(mut editor) = Driver::editor(&scene, &["--no-start", "--session", "work"]).await else { return };
    let session = editor.new_session(&folder).await;

    let thinking = editor.prompt(&session, "SLOW: 1500\nfirst").await;
    scene.model.hears("first").await;
    supervisor.kill().await;
    let meanwhile = editor.prompt(&session, "second").await;
    let supervisor = scene.start().await;
    editor.result(thinking).await;
    assert_eq!(text_of(&editor.finish(meanwhile).await, "agent_message_chunk"), "ECHO: firstECHO: second");

    let asking = editor.prompt(&session, "RUN: echo ran >> count").await;
    let question = editor.question().await;
    supervisor.kill().await;
    editor.answer(&question, "allow-once").await;
    let supervisor = scene.start().await;
    editor.finish(asking).await;
    assert_eq!(std::fs::read_to_string(folder.join("count")).unwrap(), "ran\n");
    assert!(!editor.has_question(), "it is asked once");

    let asking = editor.prompt(&session, "RUN: touch never").await;
    let question = editor.question().await;
    supervisor.terminate().await;
    editor.cancel(&session).await;
    assert_eq!(editor.result(asking).await["stopReason"], "cancelled");
    editor.withdrawn(&question).await;
    let (_supervisor, mut operator) = scene.run().await;
    editor.updates();
    assert_eq!(editor.say(&session, "last").await, "ECHO: last");
    assert_eq!(operator.call("exec.approval.list", json!({})).await, json!([]));
    let said = operator.history("work", "user").await;
    assert_eq!(said[..3], ["SLOW: 1500\nfirst", "second", "RUN: echo ran >> count"]);
    assert!(!folder.join("never").exists());
}

/// Ends the supervisor that the editor of a test has started.
struct Started(Pid);

impl Drop for Started {
    fn drop(&mut self) {
        let _ = kill(self.0, Signal::SIGKILL);
    }
}

#[tokio::test]
async fn it_starts_a_supervisor_that_outlives_the_editor() {
    let mut scene = Scene::new(json!({"bindings": [{"agentId": "nobody", "match": {"channel": "irc"}}]})).await;
    let folder = project(&scene);
    let Some(mut editor) = Driver::editor(&scene, &[]).await else { return };
    let refusal = editor.refusal("session/new", json!({"cwd": folder, "mcpServers": []})).await;
    assert_has(refusal, "unknown agent");

    scene.configure(json!({"bindings": null}));
    let session = editor.new_session(&folder).await;
    let id: u32 = std::fs::read_to_string(scene.state.join("supervisor.lock")).unwrap().trim().parse().unwrap();
    let _started = Started(Pid::from_raw(id.cast_signed()));
    assert!(processes::descendants(std::process::id()).iter().all(|process| process.id != id));
    let log = scene.state.join("supervisor.log");
    assert_eq!(log.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    editor.prompt(&session, "SLOW: 500\ngoing on").await;
    scene.model.hears("going on").await;

    editor.tell(json!({"method": "kill"})).await;
    editor.event("the agent's pipes to close", |event| event["exited"] == "killed").await;
    let mut operator = Operator::connect(&format!("ws://127.0.0.1:{}", scene.port), &["operator.admin"]).await;
    let key = operator.call("sessions.resolve", json!({"sessionId": session})).await["key"].take();
    let key = key.as_str().unwrap();
    operator.ask_in(key, "still there").await;
    assert_eq!(operator.history(key, "assistant").await, ["ECHO: going on", "ECHO: still there"]);
}

#[tokio::test]
async fn it_works_against_a_supervisor_that_is_named() {
    let (there, here) =
        (Scene::new(json!({})).await, Scene::new(json!({"gateway": {"auth": {"token": "other"}}})).await);
    let (folder, (supervisor, mut operator)) = (project(&here), there.run().await);
    let token = here.write(here.home.join("token"), "wrong");
    let flags = ["--url", &supervisor.url, "--token-file", "~/token"];
    let Some(mut editor) = Driver::editor(&here, &flags).await else { return };
    assert_has(editor.refusal("session/new", json!({"cwd": folder, "mcpServers": []})).await, "token mismatch");

    here.write(token, format!("\u{feff}{TOKEN}\r\n"));
    let Some(mut editor) = Driver::editor(&here, &flags).await else { return };
    let session = editor.new_session(&folder).await;
    assert_eq!(editor.say(&session, "hello").await, "ECHO: hello");
    assert!(!here.state.join("supervisor.lock").exists());

    let elsewhere = operator.call("editors.open", json!({"folder": here.root.join("only-on-the-laptop")})).await;
    assert_eq!(elsewhere["workspace"], json!(there.workspace));
    assert_has(&elsewhere["notice"], "not on the machine");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn both_commands_work_from_another_machine_over_pinned_tls() {
    let network = openclaw_tests::nodes::Network::new();
    let there = Scene::new(json!({"gateway": {"bind": "lan", "tls": {"enabled": true}}})).await;
    let (_supervisor, mut operator) = there.run().await;
    let pin = operator.call("node.invite.create", json!({"host": network.near})).await["tlsFingerprint"].take();
    let remote =
        json!({"url": format!("wss://{}:{}", network.near, there.port), "token": TOKEN, "tlsFingerprint": pin});
    let mut here = Scene::new(json!({"gateway": {"mode": "remote", "remote": remote, "auth": null}})).await;
    let far = network.command(openclaw_tests::peers::supervisor().to_str().unwrap());
    let far = [far.as_std().get_program()].into_iter().chain(far.as_std().get_args());
    let far: Vec<_> = far.map(|word| word.to_str().unwrap()).collect();

    let (folder, command) = (project(&here), [&far[..], &["acp"]].concat());
    let Some(mut editor) = Driver::start(&here, "acp-editor.mjs", "@agentclientprotocol/sdk", &command) else { return };
    editor.call("initialize", json!({"protocolVersion": 1})).await;
    assert_has(editor.refusal("session/new", json!({"cwd": folder, "mcpServers": []})).await, "pair");
    let request = operator.event("device.pair.requested", |_| true).await;
    operator.call("device.pair.approve", json!({"requestId": request["requestId"]})).await;
    let session = editor.new_session(&folder).await;
    assert_eq!(editor.say(&session, "hello").await, "ECHO: hello");

    let command = [&far[..], &["mcp"]].concat();
    let Some(mut client) = crate::mcp::client(&here, &command) else { return };
    assert_has(client.tool_error("agents_list", json!({})).await, "needs its MCP token");
    here.env.push(("OPENCLAW_MCP_TOKEN".into(), there.cli(&["mcp", "token"]).await.ok().trim().into()));
    let Some(mut client) = crate::mcp::client(&here, &command) else { return };
    assert_eq!(client.tool("agent_run", json!({"message": "hello"})).await["reply"], "ECHO: hello");
    assert!(!here.state.join("supervisor.lock").exists());
}
