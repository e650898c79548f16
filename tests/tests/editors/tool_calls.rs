//! Tool calls and plans as an editor gets them, from each backend.

use openclaw_tests::{Backend, Scene, assert_has, on_all_backends};
use serde_json::json;

use crate::driver::{Driver, of_kind, project, text_of};

on_all_backends!(an_edit_shows_as_a_diff_and_a_command_asks);
async fn an_edit_shows_as_a_diff_and_a_command_asks(backend: Backend) {
    let Some(scene) = Scene::with_backend(backend, json!({})).await else { return };
    let (folder, _supervisor) = (project(&scene), scene.start().await);
    let Some(mut editor) = Driver::editor(&scene, &[]).await else { return };
    let (session, file) = (editor.new_session(&folder).await, folder.join("notes.txt"));

    let script = match backend {
        Backend::Claude => format!(
            "CALL: Read {}\nCALL: Edit {}",
            json!({"file_path": file}),
            json!({"file_path": file, "old_string": "two", "new_string": "three"})
        ),
        Backend::Codex => {
            format!(
                "CALL: apply_patch {}",
                json!("*** Begin Patch\n*** Update File: notes.txt\n@@\n-two\n+three\n*** End Patch")
            )
        }
        Backend::Embedded => {
            format!("CALL: edit {}", json!({"path": "notes.txt", "edits": [{"oldText": "two", "newText": "three"}]}))
        }
    };
    let updates = editor.turn(&session, &script).await;
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "one\nthree\n");
    let (call, end) =
        (of_kind(&updates, "tool_call").pop().unwrap(), of_kind(&updates, "tool_call_update").pop().unwrap());
    assert_eq!((&call["kind"], &call["locations"]), (&json!("edit"), &json!([{"path": file}])));
    let (old, new) = if backend == Backend::Codex { ("one\ntwo\n", "one\nthree\n") } else { ("two", "three") };
    let diff = json!([{"type": "diff", "path": file, "oldText": old, "newText": new}]);
    assert_eq!((&call["content"], &end["content"]), (&diff, &diff));
    assert_eq!((&end["toolCallId"], &end["status"]), (&call["toolCallId"], &json!("completed")));

    let prompt = editor.prompt(&session, "RUN: touch made").await;
    let question = editor.question().await;
    let asked = &question["params"]["toolCall"];
    assert_eq!((&asked["title"], &asked["kind"]), (&json!("touch made"), &json!("execute")));
    assert_has(&asked["content"], &format!("Folder: {}", folder.display()));
    editor.answer(&question, "allow-once").await;
    let updates = editor.finish(prompt).await;
    assert!(folder.join("made").exists());
    let calls: Vec<_> = of_kind(&updates, "tool_call").iter().map(|call| &call["toolCallId"]).collect();
    assert_eq!(calls, [&asked["toolCallId"]]);
    assert_eq!(of_kind(&updates, "tool_call_update").pop().unwrap()["status"], "completed");

    let script = match backend {
        Backend::Claude => concat!(
            r#"CALL: TaskCreate {"subject":"look","description":"d"}"#,
            "\n",
            r#"CALL: TaskUpdate {"taskId":"1","status":"in_progress"}"#
        ),
        Backend::Codex => r#"CALL: update_plan {"plan":[{"step":"look","status":"in_progress"}]}"#,
        Backend::Embedded => return,
    };
    let updates = editor.turn(&session, script).await;
    let plan = of_kind(&updates, "plan").pop().unwrap_or_else(|| panic!("{updates:?}"));
    assert_eq!(plan["entries"], json!([{"content": "look", "priority": "medium", "status": "in_progress"}]));
}

#[tokio::test]
async fn an_acp_backends_calls_and_plans_pass_through() {
    let scripted = json!({"protocol": "acp", "command": concat!(env!("CARGO_MANIFEST_DIR"), "/servers/acp-agent.mjs")});
    let defaults = json!({"model": "scripted/default", "cliBackends": {"scripted": scripted}});
    let scene = Scene::new(json!({"agents": {"defaults": defaults}})).await;
    let (folder, _supervisor) = (project(&scene), scene.start().await);
    let Some(mut editor) = Driver::editor(&scene, &[]).await else { return };
    let (session, file) = (editor.new_session(&folder).await, folder.join("new.txt"));

    let updates = editor.turn(&session, &format!("PLAN\nEDIT: {}", json!({"path": file, "content": "words"}))).await;
    assert_eq!(text_of(&updates, "agent_thought_chunk"), "let me think");
    assert_eq!(of_kind(&updates, "plan")[0]["entries"][0]["content"], "look around");
    let call = of_kind(&updates, "tool_call")[0];
    assert_eq!((&call["title"], &call["kind"]), (&json!("Edit a file"), &json!("edit")));
    assert_eq!(call["content"], json!([{"type": "diff", "path": file, "newText": "words"}]));
    assert_eq!(call["locations"], json!([{"path": file}]));
}

#[tokio::test]
async fn a_subagents_question_reaches_its_parents_editor() {
    let scene = Scene::new(json!({})).await;
    let (folder, _supervisor) = (project(&scene), scene.start().await);
    let Some(mut editor) = Driver::editor(&scene, &[]).await else { return };
    let session = editor.new_session(&folder).await;
    // The escape keeps the parent's model from taking the command for its own.
    editor.turn(&session, r#"CALL: sessions_spawn {"task":"\u0052UN: touch made && echo marmot"}"#).await;
    let question = editor.question().await;
    assert_has(&question["params"]["toolCall"]["title"], "touch made");
    editor.answer(&question, "allow-once").await;
    editor.shows("agent_message_chunk", "ECHO").await;
    assert!(folder.join("made").exists());
    let listed = editor.call("session/list", json!({"cwd": folder})).await;
    assert_eq!(listed["sessions"].as_array().unwrap().len(), 1, "a subagent is no thread: {listed}");
}
