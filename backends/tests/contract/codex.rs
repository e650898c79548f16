//! What is particular to codex.

use openclaw_backends::*;
use serde_json::json;

use crate::rig::*;

/// The default model reaches its tools through JavaScript, and this one calls them directly.
const DIRECT_MODEL: &str = "gpt-5.5";

#[tokio::test]
async fn a_patch_asks_with_every_path() {
    for model in [None, Some(DIRECT_MODEL)] {
        let mut rig = peer!("codex");
        rig.spec.model = model.map(String::from);
        rig.write("work/old.txt", "one\n");
        let patch = "*** Begin Patch\n*** Add File: a.txt\n+hello\n*** Update File: old.txt\n*** Move to: new.txt\n@@\n-one\n+two\n*** End Patch";
        let script = format!("CALL: apply_patch {}", json!(patch));
        let mut agent = rig.start().await;

        let unanswered = |event| (!matches!(event, TurnEvent::Permission { .. })).then_some(event);
        drive(&mut agent, turn(&script), unanswered).await.0.unwrap();
        assert!(!rig.path("work/a.txt").exists());

        let (_, seen) = say(&mut agent, &script).await;
        let [Action::Write { paths, preview }] = &seen.actions()[..] else { panic!("{seen:?}") };
        assert_eq!(*paths, ["work/a.txt", "work/old.txt", "work/new.txt"].map(|path| rig.path(path)));
        assert!(preview.contains("hello") && preview.contains("+two"), "{preview}");
        assert_eq!(seen.outline(), ["call apply_patch", "result apply_patch", "text"]);
        assert_eq!(std::fs::read_to_string(rig.path("work/new.txt")).unwrap(), "two\n");
    }
}

#[tokio::test]
async fn the_folder_and_shell_that_the_model_chose_are_reported() {
    let mut rig = peer!("codex");
    rig.spec.model = Some(DIRECT_MODEL.into());
    rig.write("work/sub/file", "");
    let mut agent = rig.start().await;
    let (_, seen) = say(&mut agent, r#"CALL: exec_command {"cmd":"pwd","workdir":"sub"}"#).await;
    assert_eq!(seen.actions(), [Action::Exec { command: "pwd".into(), cwd: rig.path("work/sub") }]);

    let (_, seen) = say(&mut agent, r#"CALL: exec_command {"cmd":"pwd","shell":"/bin/sh"}"#).await;
    assert!(
        matches!(&seen.actions()[..], [Action::Exec { command, .. }] if command.ends_with("/sh -c pwd")),
        "{seen:?}"
    );

    let (end, seen) = say(&mut agent, r#"CALL: exec_command {"cmd":"pwd","login":true}"#).await;
    assert!(seen.asked.is_empty() && end.text.contains("disabled"), "{end:?}");

    let request = rig.last_request().await;
    let tools = request["tools"].as_array().unwrap();
    let names: Vec<_> = tools.iter().map(|tool| tool["name"].as_str().or(tool["type"].as_str()).unwrap()).collect();
    assert_eq!(names, ["exec_command", "write_stdin", "update_plan", "apply_patch", "openclaw__exec"]);
    assert!(tools[0]["parameters"]["properties"]["tty"].is_null());
}

#[tokio::test]
async fn a_prompt_that_misses_the_turn_is_still_answered() {
    let rig = peer!("codex");
    let mut agent = rig.start().await;
    let (sessions, mut is_first) = (rig.path("state/codex/sessions"), true);
    let (end, _) = drive(&mut agent, turn("RUN: echo first"), |event| {
        let TurnEvent::Steer { reply } = event else { return Some(event) };
        if std::mem::take(&mut is_first) {
            let mut grep = std::process::Command::new("grep");
            grep.args(["-rqE", "task_complete|turn_complete"]).arg(&sessions);
            tokio::spawn(async move {
                let grep = std::sync::Mutex::new(grep);
                eventually("codex ends its turn", || grep.lock().unwrap().status().unwrap().success()).await;
                reply.send(vec!["too late".into()]).unwrap();
            });
        }
        None
    })
    .await;
    let text = end.unwrap().text;
    assert!(text.contains("first") && text.ends_with("\n\nECHO: too late"), "{text}");
}
