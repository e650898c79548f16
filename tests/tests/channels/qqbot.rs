//! What is particular to QQ, against its fake.

use openclaw_channels::File;
use openclaw_tests::platforms::{Fault, Platform, Say, User::Alice, qqbot::Qq};
use openclaw_tests::{assert_has, eventually};
use serde_json::json;

use crate::bare::Bare;
use crate::stage::{ALICE, Stage};

#[tokio::test]
async fn four_sends_go_as_replies_and_the_fifth_unasked() {
    let qq = Qq::start().await;
    let bot = Bare::started(&qq, json!({})).await;
    let asked = qq.say(Alice, ALICE, "hello".into()).await;
    let chat = bot.message().await.chat;
    for key in ["a", "b", "c", "d", "e"] {
        bot.send(&chat, key, key).await.unwrap();
    }
    let replies: Vec<_> =
        qq.shown(ALICE).await.into_iter().map(|shown| shown.reply_to == Some(asked.clone())).collect();
    assert_eq!(replies, [true, true, true, true, false]);
}

#[tokio::test]
async fn a_reply_whose_receipt_is_lost_shows_once_and_one_that_comes_too_late_goes_unasked() {
    let qq = Qq::start().await;
    let bot = Bare::started(&qq, json!({})).await;
    let asked = qq.say(Alice, ALICE, "hello".into()).await;
    let chat = bot.message().await.chat;
    qq.inject(Fault::SwallowAnswer).await;
    tokio::select! {
        sent = bot.send(&chat, "once", "a") => panic!("it was answered: {sent:?}"),
        _ = eventually("the reply", async || qq.shown(ALICE).await.pop()) => {}
    }
    bot.send(&chat, "once", "a").await.unwrap();
    qq.use_up_replies(&asked);
    bot.send(&chat, "late", "b").await.unwrap();
    let shown: Vec<_> = qq.shown(ALICE).await.into_iter().map(|shown| (shown.text, shown.reply_to)).collect();
    assert_eq!(shown, [("once".into(), Some(asked)), ("late".into(), None)]);
}

#[tokio::test]
async fn what_may_not_go_unasked_waits_for_the_next_message() {
    let qq = Qq::start().await;
    let stage = Stage::start(Box::new(qq.clone()), json!({})).await;
    qq.take_only_replies();
    qq.inject(Fault::FailSends).await;
    qq.use_up_replies(&stage.say(Alice, ALICE, "first").await);
    qq.inject(Fault::Heal).await;
    stage.health("the reply to wait", |health| health["queued"] == 1).await;
    eventually("the refusal", async || stage.scene.log().contains("will keep trying").then_some(())).await;
    stage.chat(Alice, ALICE, "second").await;
    assert_eq!(stage.texts(ALICE).await, ["ECHO: first", "ECHO: second"]);
}

#[tokio::test]
async fn a_card_with_an_address_arrives_pings_nobody_and_is_answered_by_quoting_it() {
    let stage = Stage::start(Box::new(Qq::start().await), json!({})).await;
    stage.say(Alice, ALICE, "! touch example.com '<qqbot-at-everyone />' '<@1>'").await;
    let card = stage.card(ALICE, "touch example·com").await;
    assert_has(&card.message.text, "stands for a dot");
    stage.drained().await;
    stage.say(Alice, ALICE, Say { reply_to: Some(card.message.id.clone()), .."deny".into() }).await;
    stage.closed(ALICE, &card, "denied").await;
}

#[tokio::test]
async fn a_voice_note_that_is_refused_goes_as_a_file() {
    let qq = Qq::start().await;
    let bot = Bare::started(&qq, json!({})).await;
    let chat = bot.open_direct(&qq.sender_id(Alice)).await.unwrap();
    bot.upload(&chat, "a.ogg", File::VOICE_NOTE, b"no sound").await.unwrap();
    let shown = qq.shown(ALICE).await.remove(0);
    assert_eq!((shown.source.as_str(), shown.file.unwrap().name.as_str()), ("", "a.ogg"));
}

#[tokio::test]
async fn a_session_that_cannot_be_resumed_is_replaced() {
    let qq = Qq::start().await;
    let mut bot = Bare::started(&qq, json!({})).await;
    qq.forget_session();
    qq.inject(Fault::Disconnect).await;
    bot.ended().await;
    assert_has(bot.start().await.unwrap_err().message, "ended the session");
    bot.start().await.unwrap();
    qq.say(Alice, ALICE, "again".into()).await;
    assert_eq!(bot.message().await.text, "again");
}
