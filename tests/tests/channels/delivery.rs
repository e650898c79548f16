//! Messages and replies across crashes and refusals.

use openclaw_tests::platforms::User::{Alice, Bob};
use openclaw_tests::platforms::{Fault, Platform};
use openclaw_tests::{Backend, assert_has, eventually};
use serde_json::json;

use crate::stage::{ALICE, BOB, Stage, telegram};

on_every_platform!(messages_that_wait_or_arrive_during_a_restart_are_answered_once, with backlog);
async fn messages_that_wait_or_arrive_during_a_restart_are_answered_once(platform: Box<dyn Platform>) {
    let mut stage = Stage::start(platform, json!({})).await;
    // The card holds the lane, so the crash finds messages queued and no reply in flight.
    stage.say(Alice, ALICE, "! touch made").await;
    let card = stage.card(ALICE, "touch made").await;
    stage.drained().await;
    for number in 0..8 {
        if number == 4 {
            stage.kill().await;
        }
        stage.say(Alice, ALICE, format!("message {number}").as_str()).await;
    }
    stage.resume().await;
    stage.answer(Alice, ALICE, &card, "Deny").await;
    stage.chat(Alice, ALICE, "last").await;
    let mut echoes = stage.texts(ALICE).await;
    echoes.retain(|text| text.starts_with("ECHO: message"));
    assert_eq!(echoes, (0..8).map(|number| format!("ECHO: message {number}")).collect::<Vec<_>>());
}

on_every_platform!(a_reply_whose_receipt_is_lost_is_not_replayed_for_ever, with faults);
async fn a_reply_whose_receipt_is_lost_is_not_replayed_for_ever(platform: Box<dyn Platform>) {
    let takes_keys = matches!(platform.name(), "discord" | "feishu" | "googlechat" | "matrix" | "whatsapp");
    let copies = if takes_keys { 1 } else { 2 };
    let mut stage = Stage::start(platform, json!({})).await;
    assert!(stage.platform.inject(Fault::SwallowAnswer).await);
    stage.chat(Alice, ALICE, "unsure").await;
    stage.kill().await;
    if copies == 2 {
        stage.platform.inject(Fault::SwallowAnswer).await;
        stage.resume().await;
        eventually("the second copy", async || (stage.count(ALICE, "unsure").await == 2).then_some(())).await;
        stage.kill().await;
    }
    stage.resume().await;
    stage.chat(Alice, ALICE, "next").await;
    assert_eq!(stage.count(ALICE, "unsure").await, copies);
    assert_eq!(stage.scene.log().contains("unknown whether"), copies == 2);
}

on_every_platform!(pending_replies_wait_in_order_and_a_refused_one_is_dropped, with faults);
async fn pending_replies_wait_in_order_and_a_refused_one_is_dropped(platform: Box<dyn Platform>) {
    let mut stage = Stage::start(platform, json!({})).await;
    assert!(stage.platform.inject(Fault::FailSends).await);
    for text in ["refused", "one", "two"] {
        stage.say(Alice, ALICE, text).await;
    }
    stage.health("three replies to wait", |health| health["queued"] == 3).await;
    stage.kill().await;
    stage.platform.inject(Fault::Heal).await;
    assert!(stage.platform.inject(Fault::RefuseSend).await);
    stage.resume().await;
    stage.sees(ALICE, "ECHO: two").await;
    assert_eq!(stage.texts(ALICE).await, ["ECHO: one", "ECHO: two"]);
    assert_eq!(stage.scene.model.requests().await.len(), 3);
}

#[tokio::test]
async fn replies_wait_for_a_channel_that_is_down_and_stale_ones_expire() {
    let mut stage = Stage::start(telegram().await, json!({})).await;
    stage.platform.inject(Fault::FailSends).await;
    stage.say(Alice, ALICE, "stale").await;
    stage.health("the reply to wait", |health| health["queued"] == 1).await;
    stage.kill().await;
    stage.age("outbox", "created_at");
    stage.resume().await;
    stage.drained().await;
    assert_has(stage.scene.log(), "within 24 hours");

    stage.say(Alice, ALICE, "fresh").await;
    stage.health("the reply to wait", |health| health["queued"] == 1).await;
    stage.platform.inject(Fault::Revoke).await;
    stage.kill().await;
    stage.launch().await;
    stage.health("the refusal", |health| health["state"] == "unhealthy" && health["queued"] == 1).await;
    stage.platform.inject(Fault::Heal).await;
    stage.sees(ALICE, "ECHO: fresh").await;
    assert_eq!(stage.texts(ALICE).await, ["ECHO: fresh"]);
}

on_every_platform!(a_rate_limit_is_waited_out_across_a_restart, with faults);
async fn a_rate_limit_is_waited_out_across_a_restart(platform: Box<dyn Platform>) {
    let mut stage = Stage::start(platform, json!({})).await;
    assert!(stage.platform.inject(Fault::RateLimit { seconds: 5 }).await);
    stage.say(Alice, ALICE, "patience").await;
    eventually("the 429", async || stage.scene.log().contains("is rate limited until").then_some(())).await;
    stage.kill().await;
    stage.resume().await;
    stage.say(Bob, BOB, "another chat").await;
    stage.sees(ALICE, "ECHO: patience").await;
    stage.sees(BOB, "ECHO: another chat").await;
    assert_eq!(stage.texts(ALICE).await, ["ECHO: patience"]);
}

#[tokio::test]
async fn a_rate_limit_costs_the_preview_and_never_the_reply() {
    let stage = Stage::start(telegram().await, json!({"streaming": "partial"})).await;
    stage.platform.inject(Fault::RateLimit { seconds: 5 }).await;
    stage.say(Alice, ALICE, "SLOW: 2000\nRUN: echo through").await;
    stage.sees(ALICE, "RESULT: through").await;
    stage.drained().await;
    assert_eq!(stage.texts(ALICE).await, ["RESULT: through"]);
    assert_has(stage.scene.log(), "is rate limited until");
}

#[tokio::test]
async fn a_turn_that_fails_after_a_command_is_reported_and_not_run_again() {
    let mut stage = Stage::prepare(telegram().await, Backend::Embedded, json!({})).await.unwrap();
    stage.scene.configure(json!({"tools": {"exec": {"security": "full"}}}));
    let mut stage = stage.started().await;
    stage.say(Alice, ALICE, "! echo ran >> count; sleep 600").await;
    eventually("the command", async || stage.scene.read("count").filter(|count| !count.is_empty())).await;
    stage.kill().await;

    // The dead process held the state folder and the session, and nothing has to be cleaned up by hand.
    stage.resume().await;
    stage.sees(ALICE, "does not run a command twice").await;
    stage.say(Alice, ALICE, "FAIL: 400").await;
    stage.sees(ALICE, "400").await;
    stage.chat(Alice, ALICE, "still here").await;
    assert_eq!(stage.scene.read("count").as_deref(), Some("ran\n"));
    assert_eq!(stage.scene.model.requests().await.len(), 2);
}
