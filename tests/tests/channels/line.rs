//! What is particular to LINE, against its fake.

use openclaw_tests::platforms::User::{Alice, Bob};
use openclaw_tests::platforms::{Place, Platform, line::Line};
use serde_json::json;

use crate::bare::Bare;
use crate::stage::{ALICE, Stage, mention};

#[tokio::test]
async fn a_reply_is_free_while_its_token_holds_and_a_small_picture_shows_as_one() {
    let line = Line::start().await;
    let bot = Bare::started(&line, json!({})).await;
    line.say(Alice, ALICE, "one".into()).await;
    let chat = bot.message().await.chat;
    for pushes in [0, 1] {
        bot.send(&chat, "an answer", "a").await.unwrap();
        assert_eq!(line.pushes(), pushes);
    }
    line.say(Alice, ALICE, "two".into()).await;
    bot.message().await;
    line.expire_reply_tokens();
    bot.send(&chat, "late", "b").await.unwrap();
    assert_eq!((line.pushes(), line.shown(ALICE).await.len()), (2, 3));

    for (size, is_picture) in [(10, true), (1_000_001, false)] {
        bot.upload(&chat, "a.png", "image/png", &vec![1; size]).await.unwrap();
        let shown = line.shown(ALICE).await.pop().unwrap();
        assert_eq!((shown.source == "image", shown.file.unwrap().bytes.len()), (is_picture, size));
    }
}

#[tokio::test]
async fn a_repeated_push_shows_once_and_is_paid_once() {
    let line = Line::start().await;
    let bot = Bare::started(&line, json!({})).await;
    let chat = bot.open_direct(&line.sender_id(Alice)).await.unwrap();
    let first = bot.send(&chat, "once", "a").await.unwrap();
    assert_eq!(bot.send(&chat, "once", "a").await.unwrap(), first);
    assert_eq!((line.pushes(), line.shown(ALICE).await.len()), (1, 1));
}

#[tokio::test]
async fn a_quick_reply_answers_a_card_and_a_reply_can_quote() {
    let line = Line::start().await;
    let stage = Stage::start(Box::new(line.clone()), json!({"replyToMode": "first"})).await;
    let asked = stage.say(Alice, Place::Group, mention("RUN: touch made")).await;
    let card = stage.card(Place::Group, "touch made").await;
    line.tap(Bob, &card.message.id, "Allow once");
    stage.sees(Place::Group, "You may not approve").await;
    line.tap(Alice, &card.message.id, "Deny");
    stage.closed(Place::Group, &card, "denied").await;
    assert_eq!(stage.sees(Place::Group, "RESULT: Denied").await.reply_to, Some(asked));
}

#[tokio::test]
async fn standby_is_ignored_and_a_redelivery_is_a_replay() {
    let (line, file) = (Line::start().await, tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, format!("\u{feff}{}\r\n", line.config()["channelSecret"].as_str().unwrap())).unwrap();
    let bot = Bare::started(&line, json!({"channelSecret": null, "secretFile": file.path()})).await;
    for (id, mode, again) in
        [("1", "standby", false), ("2", "active", false), ("2", "active", true), ("3", "active", false)]
    {
        line.deliver(json!({"events": [{
            "type": "message", "mode": mode, "source": {"type": "user", "userId": line.sender_id(Alice)},
            "message": {"id": id, "type": "text", "text": "hi"}, "deliveryContext": {"isRedelivery": again},
        }]}));
    }
    assert_eq!([bot.message().await.id, bot.message().await.id], ["2", "3"]);
}
