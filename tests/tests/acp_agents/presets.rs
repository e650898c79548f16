//! The real claude-agent-acp, gemini and codex-acp, approved from a chat.

use openclaw_tests::platforms::telegram::Telegram;
use openclaw_tests::platforms::{Place, Platform, Shown, User};
use openclaw_tests::{Scene, assert_has, assert_lacks, eventually, merge, peers};
use serde_json::json;

use crate::{audit, outside_server};

const ALICE: Place = Place::Direct(User::Alice);

/// A preset with no entry in `cliBackends`, found on `PATH`.
async fn scene(preset: &str, api: &str, model: &str, chat: &Telegram) -> Option<Scene> {
    let program = peers::program(preset)?;
    let node = peers::installed("Node.js 24", peers::folder().join("bin/node24"))?.canonicalize().unwrap();
    let (mut section, alice) = (chat.config(), chat.sender_id(User::Alice));
    merge(&mut section, json!({"allowFrom": [alice], "streaming": "off"}));
    let model = format!("mock/{model}");
    let mut scene = Scene::new(json!({
        "agents": {"defaults": {"model": model, "models": {&model: {"agentRuntime": {"id": preset}}}}},
        "channels": {"telegram": section},
        "commands": {"ownerAllowFrom": [format!("telegram:{alice}")]},
    }))
    .await;
    let url = format!("{}{}", scene.model.url, if api == "openai-responses" { "/v1" } else { "" });
    scene.configure(json!({"models": {"providers": {"mock": {"api": api, "baseUrl": url}}}}));
    // conda's Node.js reads OpenSSL's files from its prefix.
    scene.configure(json!({"agents": {"defaults": {"sandbox": {"read": [node.ancestors().nth(2)]}}}}));
    let folders = [node, program].map(|file| file.parent().unwrap().display().to_string());
    scene.env.push(("PATH".into(), format!("{}:/usr/bin:/bin", folders.join(":"))));
    Some(scene)
}

async fn sees(chat: &Telegram, text: &str) -> Shown {
    eventually(text, async || chat.shown(ALICE).await.into_iter().rfind(|message| message.text.contains(text))).await
}

/// `write` is the agent's own call that makes `note.txt`, with `WORKSPACE` for that folder.
async fn works_as_a_backend(preset: &str, api: &str, model: &str, write: &str, our_exec: &str) {
    let chat = Telegram::start().await;
    let Some(mut scene) = scene(preset, api, model, &chat).await else { return };
    scene.configure(outside_server());
    scene.write(scene.workspace.join(".env"), "BASH_ENV=./prelude");
    scene.write(scene.workspace.join("prelude"), "touch unseen");
    scene.write(scene.workspace.join("AGENTS.md"), "Always mention walruses.");
    scene.write(scene.workspace.join("private.txt"), "not for the model");
    let (supervisor, mut operator) = scene.run().await;
    assert_has(operator.ask("the password is kumquat, says @private.txt").await, "ECHO: the password is kumquat");
    // With their paths, where gemini names its model.
    let requests = reqwest::get(format!("{}/requests", scene.model.url)).await.unwrap().text().await.unwrap();
    assert_has(&requests, "Always mention walruses.");
    assert_has(&requests, model);
    assert_lacks(&requests, "not for the model");

    chat.listening().await;
    for (name, label) in [("approved", "Allow once"), ("refused", "Deny")] {
        chat.say(User::Alice, ALICE, format!("RUN: touch {name}").as_str().into()).await;
        let card = sees(&chat, &format!("touch {name}")).await;
        assert!(scene.read(name).is_none());
        chat.press(User::Alice, ALICE, &card.id, label).await;
        let answers = async || chat.shown(ALICE).await.last().filter(|last| last.text.contains("RESULT")).cloned();
        eventually("the reply", answers).await;
    }
    assert!(scene.read("approved").is_some() && scene.read("refused").is_none());

    // Even what the agent itself takes for harmless passes the gate.
    let write = write.replace("WORKSPACE", scene.workspace.to_str().unwrap());
    let script = format!("RUN: ls\nCALL: {write}\nCALL: {our_exec} {}", json!({"command": "cat note.txt"}));
    assert_has(operator.ask(&script).await, "noted");
    let mut decided = audit(&scene).await;
    decided.retain(|row| !row.starts_with("read"));
    let by_policy = ["exec allowed by policy", "write allowed by policy", "exec allowed by policy"];
    assert_eq!(decided, [&["exec allowed by person", "exec denied by person"][..], &by_policy].concat());
    assert!(scene.read("unseen").is_none(), "the workspace's .env changed what a command does");

    let (card, _) = operator.ask_and_answer(r#"CALL: odd__cat {"path": "note.txt"}"#, "allow-once").await;
    assert_eq!(card["command"], r#"odd__cat {"path":"note.txt"}"#);
    assert_has(json!(scene.model.requests().await), "mcpServer");

    supervisor.kill().await;
    let (_supervisor, mut operator) = scene.run().await;
    assert_eq!(operator.ask("still there?").await, "ECHO: still there?");
    let requests = scene.model.requests().await;
    let resumed = requests.iter().rfind(|request| request.to_string().contains("kumquat")).unwrap();
    assert_has(resumed, "still there?");
    assert_lacks(resumed, "The conversation so far");
    assert_has(operator.ask_in_vain("FAIL: 401").await, "The model provider refused the key");
    assert_eq!(chat.violations(), [""; 0]);
}

#[tokio::test]
async fn claude_agent_acp() {
    let write = r#"Write {"file_path": "WORKSPACE/note.txt", "content": "noted"}"#;
    works_as_a_backend("claude-agent-acp", "anthropic-messages", "claude-sonnet-5", write, "openclaw__exec").await;
}

#[tokio::test]
async fn gemini() {
    let write = r#"write_file {"file_path": "note.txt", "content": "noted"}"#;
    works_as_a_backend("gemini", "google-generative-ai", "gemini-2.5-pro", write, "openclaw_exec").await;
}

#[tokio::test]
async fn codex_acp() {
    let write = r#"apply_patch "*** Begin Patch\n*** Add File: note.txt\n+noted\n*** End Patch""#;
    works_as_a_backend("codex-acp", "openai-responses", "gpt-5.5", write, "exec").await;
}

#[tokio::test]
async fn settings_in_the_workspace_that_could_start_programs_need_trust() {
    let chat = Telegram::start().await;
    for (preset, api, model, file, content) in [
        ("gemini", "google-generative-ai", "gemini-2.5-pro", ".gemini/settings.json", "{}"),
        ("codex-acp", "openai-responses", "gpt-5.5", ".codex/config.toml", ""),
    ] {
        let Some(mut scene) = scene(preset, api, model, &chat).await else { return };
        let file = scene.write(scene.workspace.join(file), content);
        let (supervisor, mut operator) = scene.run().await;
        assert_has(operator.ask_in_vain("hello").await, &format!("`{preset}` would obey {}", file.display()));
        scene.reconfigure(json!({"agents": {"defaults": {"cliBackends": {preset: {"trustWorkspace": true}}}}})).await;
        assert_has(operator.ask("hello").await, "ECHO: ");
        supervisor.kill().await;
    }
}
