//! acpx, with the real claude behind us.

use openclaw_tests::{Backend, Ran, Scene, peers};
use serde_json::{Value, json};

use crate::driver::{node, of_kind, project, text_of};

#[tokio::test]
async fn acpx_streams_and_decides_with_claude_behind() {
    let Some(acpx) = peers::program("acpx") else { return };
    let Some(scene) = Scene::with_backend(Backend::Claude, json!({})).await else { return };
    let (folder, _supervisor) = (project(&scene), scene.start().await);
    let run = async |policy: &str, prompt: &str| {
        let agent = format!("{} acp --no-start", peers::supervisor().display());
        let mut command = node(&scene);
        command.arg(&acpx).args(["--agent", &agent, "--format", "json", "--json-strict", policy, "--cwd"]).arg(&folder);
        let ran = Ran::of(command.args(["exec", prompt])).await;
        let frames = ran.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let updates: Vec<_> = frames.map(|mut frame| frame["params"]["update"].take()).collect();
        (ran, updates)
    };

    let (denied, updates) = run("--deny-all", "RUN: touch made").await;
    assert_eq!(denied.code, Some(5), "{denied:?}");
    assert_eq!(of_kind(&updates, "tool_call_update").last().unwrap()["status"], "failed");
    assert!(!folder.join("made").exists());

    let words = "a line that is long enough to come in several pieces";
    let (approved, updates) = run("--approve-all", &format!("RUN: touch made && echo {words}")).await;
    approved.ok();
    assert!(folder.join("made").exists());
    assert_eq!(text_of(&updates, "agent_message_chunk"), format!("RESULT: {words}"));
    assert!(of_kind(&updates, "agent_message_chunk").len() > 1);
    assert_eq!(of_kind(&updates, "tool_call")[0]["kind"], "execute");
}
