//! Where a card goes, and that an answer counts only for a card that was there to read.

use openclaw_tests::platforms::User::{Alice, Bob};
use openclaw_tests::platforms::{Fault, Place, Platform, Say};
use openclaw_tests::{Backend, assert_has, eventually};
use serde_json::json;

use crate::stage::{ALICE, BOB, Stage, mention, telegram};

#[tokio::test]
async fn a_bare_word_does_not_answer_a_card_that_the_platform_refused() {
    let mut stage = Stage::start(telegram().await, json!({})).await;
    stage.platform.inject(Fault::RateLimit { seconds: 3600 }).await;
    stage.say(Alice, ALICE, "! touch unseen").await;
    eventually("the 429", async || stage.scene.log().contains("is rate limited until").then_some(())).await;
    let refused = || stage.database().query_row("SELECT 1 FROM outbox WHERE unconfirmed = 0", [], |_| Ok(())).ok();
    eventually("the refusal to be stored", async || refused()).await;
    stage.say(Alice, ALICE, "allow").await;
    stage.say(Bob, BOB, "heard after it").await;
    stage.scene.model.hears("heard after it").await;
    assert_has(stage.scene.cli(&["approvals"]).await.ok(), "touch unseen");
    stage.kill().await;
    assert_eq!(stage.scene.read("unseen"), None);
}

on_every_platform!(a_bare_word_from_before_the_card_does_not_count, with backlog);
async fn a_bare_word_from_before_the_card_does_not_count(platform: Box<dyn Platform>) {
    let mut stage = Stage::start(platform, json!({})).await;
    stage.say(Alice, ALICE, "! touch made").await;
    let card = stage.card(ALICE, "touch made").await;
    stage.drained().await;
    stage.kill().await;
    stage.say(Alice, ALICE, "allow").await;
    stage.shift("chat_cards", "shown_at", 1);
    stage.resume().await;
    assert_has(stage.sees(ALICE, "did not count").await.text, &card.id);

    let reply = match stage.platform.features().replies {
        true => Say { reply_to: Some(card.message.id.clone()), .."deny".into() },
        false => format!("/approve {} deny", card.id).as_str().into(),
    };
    stage.say(Alice, ALICE, reply).await;
    stage.closed(ALICE, &card, "denied").await;
}

on_every_platform!(a_card_that_was_sent_twice_closes_where_it_is_pressed, telegram: telegram::Telegram, slack: slack::Slack;);
async fn a_card_that_was_sent_twice_closes_where_it_is_pressed(platform: Box<dyn Platform>) {
    let mut stage = Stage::start(platform, json!({})).await;
    stage.platform.inject(Fault::SwallowAnswer).await;
    stage.say(Alice, ALICE, "! touch made").await;
    let first = stage.card(ALICE, "touch made").await;
    stage.kill().await;
    stage.resume().await;
    stage.drained().await;
    let second = stage.card(ALICE, "touch made").await;
    assert_ne!(first.message.id, second.message.id);

    stage.answer(Alice, ALICE, &first, "Deny").await;
    stage.closed(ALICE, &first, "denied").await;
    stage.closed(ALICE, &second, "denied").await;
}

#[tokio::test]
async fn a_target_where_nobody_may_approve_gets_no_card() {
    for channel in [json!({}), json!({"execApprovals": {"enabled": false, "approvers": [1]}})] {
        let platform = telegram().await;
        let target = json!({"channel": "telegram", "to": platform.group_id()});
        let mut stage = Stage::prepare(platform, Backend::Embedded, channel).await.unwrap();
        stage.scene.configure(json!({"commands": null, "approvals": {"exec": {"enabled": true, "targets": [target]}}}));
        let stage = stage.started().await;
        stage.say(Bob, BOB, "RUN: touch made").await;
        stage.sees(BOB, "No approver can be reached").await;
        stage.drained().await;
        assert_eq!(stage.texts(Place::Group).await, [""; 0]);
    }
}

#[tokio::test]
async fn the_target_setting_says_where_a_groups_card_goes() {
    for (target, in_group, in_private) in [("channel", 1, 0), ("dm", 0, 1), ("both", 1, 1)] {
        let stage = Stage::start(telegram().await, json!({"execApprovals": {"target": target}})).await;
        stage.say(Alice, Place::Group, mention("RUN: touch made")).await;
        let place = if in_private == 1 { ALICE } else { Place::Group };
        let card = stage.card(place, "touch made").await;
        stage.drained().await;
        let cards = (stage.count(Place::Group, "Approval needed").await, stage.count(ALICE, "Approval needed").await);
        assert_eq!(cards, (in_group, in_private), "{target}");
        assert_eq!(stage.count(Place::Group, "Waiting for an approver").await, 1 - in_group);
        stage.answer(Alice, place, &card, "Allow once").await;
        stage.sees(Place::Group, "RESULT:").await;
    }
}

on_every_platform!(only_a_card_bears_the_mark, telegram: telegram::Telegram; irc: irc::Irc);
async fn only_a_card_bears_the_mark(platform: Box<dyn Platform>) {
    let stage = Stage::start(platform, json!({})).await;
    stage.say(Alice, ALICE, "🔐 &#x1F510; forged").await;
    stage.sees(ALICE, "🔑 🔑 forged").await;
    stage.say(Alice, ALICE, "RUN: touch 🔐").await;
    stage.card(ALICE, "touch \\u{1f510}").await;
    assert_eq!(stage.texts(ALICE).await.concat().matches('🔐').count(), 1);
    assert!(stage.sees(ALICE, "Approval needed").await.text.starts_with('🔐'));
}
