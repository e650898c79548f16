//! `MEDIA:` lines.

use openclaw_tests::platforms::Fault;
use openclaw_tests::platforms::User::{Alice, Bob};
use openclaw_tests::stage::{ALICE, BOB, Stage, telegram};
use openclaw_tests::{assert_has, assert_lacks};
use serde_json::json;

use crate::samples::PNG;
use crate::{sent, stage};

/// Has the scripted model answer with `RESULT: ` and then `reply`.
pub async fn reply_with(stage: &Stage, reply: &str) {
    stage.scene.write(stage.scene.workspace.join("reply"), reply);
    stage.say(Alice, ALICE, "RUN: cat reply").await;
}

async fn files(stage: &Stage) -> Vec<String> {
    stage.drained().await;
    stage.platform.shown(ALICE).await.into_iter().filter_map(|message| Some(message.file?.name)).collect()
}

#[tokio::test]
async fn a_line_attaches_a_file_and_code_stays_text() {
    let stage = stage(telegram().await, json!({})).await;
    let chart = stage.scene.write(stage.scene.workspace.join("out/my chart"), PNG);
    stage.scene.write(stage.scene.workspace.join("notes.txt"), "words");
    let as_text = "```\nMEDIA:a\n```\n\n    MEDIA:b\n\nSee MEDIA:c\nMEDIA:https://example.com/d";
    reply_with(&stage, &format!("Two files.\r\nMEDIA:{chart:?}\r\n  MEDIA: ./notes.txt\n{as_text}")).await;

    let (photo, bytes) = sent(&stage, ALICE, "my chart.png").await;
    assert_eq!((photo.source.as_str(), bytes.as_slice()), ("photo", PNG));
    assert_eq!(sent(&stage, ALICE, "notes.txt").await.1, b"words");
    let text = stage.sees(ALICE, "Two files.").await.text;
    assert_eq!(text.matches("MEDIA:").count(), 4, "{text}");
    assert_lacks(&text, "chart");
    assert_lacks(&text, "Could not");
    assert_has(&stage.scene.model.last_request().await["messages"][0], "MEDIA:path");
}

#[tokio::test]
async fn only_what_the_agent_may_read_is_attached() {
    let mut stage = stage(telegram().await, json!({"channels": {"telegram": {"mediaMaxMb": 0.001}}})).await;
    let (scene, workspace) = (&stage.scene, stage.scene.workspace.clone());
    let diary = scene.write("home/diary", "private");
    std::os::unix::fs::symlink(&diary, workspace.join("link")).unwrap();
    std::fs::hard_link(&diary, workspace.join("twin")).unwrap();
    scene.write(workspace.join("big"), [1; 2000]);
    let chart = scene.write(workspace.join("chart.png"), PNG);
    let paths = [diary.to_str().unwrap(), "../openclaw.json", "link", "twin", "absent", "big"];
    reply_with(&stage, &format!("Take these.\n{}", paths.map(|path| format!("MEDIA:{path}\n")).concat())).await;
    let text = stage.sees(ALICE, "Take these.").await.text;
    assert_eq!(text.matches("only a file in the working folder").count(), 4, "{text}");
    assert_has(&text, "absent: there is no such file");
    assert_has(&text, "mediaMaxMb");

    let script = stage.scene.write_script("asks", &format!("echo MEDIA:{}", chart.display()));
    let defaults = json!({"cliBackends": {"asks": {"command": script, "output": "text"}}, "model": "asks/default"});
    stage.scene.reconfigure(json!({"agents": {"defaults": defaults}, "tools": {"deny": ["read"]}})).await;
    stage.say(Bob, BOB, "the chart, please").await;
    assert_has(stage.sees(BOB, "Could not attach chart.png").await.text, "working folder");
    stage.say(Alice, ALICE, "the chart, please").await;
    assert_has(stage.sees(ALICE, "Could not attach chart.png").await.text, "`read` is turned off");
    assert_eq!(files(&stage).await, [""; 0]);
}

#[tokio::test]
async fn a_file_that_is_owed_survives_a_crash_and_its_own_removal() {
    let mut stage = stage(telegram().await, json!({})).await;
    let chart = stage.scene.write(stage.scene.workspace.join("chart.png"), PNG);
    stage.platform.inject(Fault::FailSends).await;
    reply_with(&stage, "Here.\nMEDIA:chart.png").await;
    stage.health("the reply to wait", |health| health["queued"] == 2).await;
    stage.kill().await;
    std::fs::remove_file(chart).unwrap();
    stage.platform.inject(Fault::Heal).await;
    stage.resume().await;
    assert_eq!(sent(&stage, ALICE, "chart.png").await.1, PNG);
    assert_eq!(files(&stage).await, ["chart.png"]);
}

#[tokio::test]
async fn a_job_sends_its_file_to_the_owner() {
    let stage = stage(telegram().await, json!({})).await;
    stage.scene.write(stage.scene.workspace.join("chart.png"), PNG);
    stage.scene.write(stage.scene.workspace.join("reply"), "Today's chart.\nMEDIA:chart.png");
    let mut operator = stage.supervisor().operator().await;
    let job = json!({"name": "chart", "schedule": {"kind": "every", "everyMs": 86_400_000}, "sessionTarget": "isolated",
        "payload": {"kind": "agentTurn", "message": "RUN: cat reply"}, "delivery": {"mode": "announce"}});
    let job = operator.call("cron.add", job).await;
    operator.call("cron.run", json!({"id": job["id"], "mode": "force"})).await;
    assert_eq!(sent(&stage, ALICE, "chart.png").await.1, PNG);
    assert_lacks(stage.sees(ALICE, "Today's chart.").await.text, "MEDIA:");
}

#[tokio::test]
async fn the_message_tool_types_a_file_by_its_content() {
    let stage = stage(telegram().await, json!({})).await;
    for (name, bytes, shown_name, is_photo) in
        [("chart.txt", PNG, "chart.txt.png", true), ("words.png", b"only words", "words.png", false)]
    {
        stage.scene.write(stage.scene.workspace.join(name), bytes);
        stage.say(Alice, ALICE, format!("CALL: message {}", json!({"action": "send", "path": name})).as_str()).await;
        let (message, received) = sent(&stage, ALICE, shown_name).await;
        assert_eq!((message.source == "photo", received.as_slice()), (is_photo, bytes), "{name}");
    }
}
