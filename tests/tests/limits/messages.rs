//! How large a message may be, and how many may wait.

use base64::prelude::{BASE64_STANDARD, Engine};
use openclaw_tests::{Scene, assert_has};
use serde_json::json;

use crate::{MIB, assert_unharmed};

#[tokio::test]
async fn a_message_has_1_mib() {
    let mut scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    let text = |bytes: usize| format!("{}\nend", "x".repeat(bytes - 4));
    assert_has(operator.ask(&text(MIB)).await, "ECHO: end");
    let refusal = operator.try_call("chat.send", json!({"message": text(MIB + 1)})).await.unwrap_err();
    assert_has(refusal, "1048576 bytes (limits.messageBytes)");
    assert_eq!(operator.history("main", "assistant").await.len(), 1);

    scene.reconfigure(json!({"limits": {"messageBytes": MIB + 1}})).await;
    assert_has(operator.ask_in("raised", &text(MIB + 1)).await, "ECHO: end");
    assert_unharmed(&supervisor).await;
}

#[tokio::test]
async fn an_attachment_has_20_mib() {
    // As base64, it does not fit the usual frame.
    let scene = Scene::new(json!({"limits": {"frameBytes": 27 * MIB}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let message = |bytes: usize| {
        let content = "AAAA".repeat(bytes / 3) + &BASE64_STANDARD.encode(vec![0; bytes % 3]);
        json!({"message": "see this", "attachments": [{"fileName": "zeros.bin", "content": content}]})
    };
    let sent = operator.call("chat.send", message(20 * MIB)).await;
    operator.reply(sent["runId"].as_str().unwrap()).await;
    let refusal = operator.try_call("chat.send", message(20 * MIB + 1)).await.unwrap_err();
    assert_has(refusal, "20971520 bytes (limits.attachmentBytes)");

    let files = std::fs::read_dir(scene.workspace.join(".attachments")).unwrap().map(Result::unwrap);
    let saved = files.filter(|file| file.file_name() != ".gitignore").map(|file| file.metadata().unwrap().len());
    assert_eq!(saved.collect::<Vec<_>>(), [20 << 20]);
    assert_unharmed(&supervisor).await;
}

#[tokio::test]
async fn twenty_messages_wait_and_one_more_meets_the_drop_rule() {
    let scene = Scene::new(json!({"messages": {"queue": {"mode": "followup"}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let text = |number: usize| format!("number {number} of many");
    for (rule, dropped, is_summarised) in [("new", 20, false), ("old", 0, false), ("summarize", 0, true)] {
        operator.ask_in(rule, &format!("/queue drop:{rule}")).await;
        operator.send(rule, "RUN: touch held").await;
        let (approval, mut runs) = (operator.approval().await, Vec::new());
        for number in 0..=20 {
            runs.push(operator.send(rule, &text(number)).await);
        }
        assert_has(operator.outcome(&runs[dropped]).await.1, "messages.queue.cap");
        operator.answer(&approval, "deny").await;
        for (number, run) in runs.iter().enumerate().filter(|(number, _)| *number != dropped) {
            assert_eq!(operator.reply(run).await, format!("ECHO: {}", text(number)), "{rule}");
        }
        assert_eq!(scene.model.last_request().await.to_string().contains(&text(dropped)), is_summarised, "{rule}");
    }
    assert_unharmed(&supervisor).await;
}
