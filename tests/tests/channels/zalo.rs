//! What is particular to Zalo, against its fake. The shared suite runs it with a webhook.

use openclaw_channels::{Action, Chat, Done, ErrorKind};
use openclaw_tests::assert_has;
use openclaw_tests::platforms::{Place, Platform, Say, SharedFile, User::Alice, zalo::Zalo};
use serde_json::json;

use crate::bare::{Bare, outlives_a_failed_commit};
use crate::stage::{ALICE, Stage};

#[tokio::test]
async fn polling_carries_a_conversation_with_an_approval() {
    let stage = Stage::start(Box::new(Zalo::start().await), json!({"webhookUrl": null})).await;
    stage.chat(Alice, Place::Group, "in the group").await;
    stage.say(Alice, ALICE, "RUN: touch made && echo done").await;
    let card = stage.card(ALICE, "touch made").await;
    stage.answer(Alice, ALICE, &card, "Allow once").await;
    stage.sees(ALICE, "RESULT: done").await;
}

#[tokio::test]
async fn polling_takes_over_from_a_webhook_and_cannot_send_files() {
    let zalo = Zalo::start().await;
    assert_has(
        Bare::new(&zalo, json!({"webhookSecret": "short"})).start().await.unwrap_err().message,
        "webhookSecret: expected",
    );
    let hooked = Bare::started(&zalo, json!({})).await;
    let polling = Bare::started(&zalo, json!({"webhookUrl": null})).await;
    assert_eq!(hooked.ended().await.kind, ErrorKind::Conflict);
    polling.settle().await;
    zalo.say(Alice, ALICE, "hello".into()).await;
    let refusal = polling.upload(&polling.message().await.chat, "a.png", "image/png", &[1]).await.unwrap_err();
    assert_has(refusal.message, "set webhookUrl");
}

#[tokio::test]
async fn a_voice_note_is_heard_and_a_group_gets_one_as_a_link() {
    let zalo = Zalo::start().await;
    let bot = Bare::started(&zalo, json!({})).await;
    let speech = SharedFile { name: String::new(), mime: "audio/aac".into(), bytes: b"\xff\xf1".into() };
    zalo.say(Alice, ALICE, Say { file: Some(speech.clone()), ..Say::default() }).await;
    let attachment = bot.message().await.attachments.remove(0);
    let Ok(Done::File { file }) = bot.perform(Action::Download { attachment, limit: 9 }).await else {
        panic!("no file")
    };
    assert_eq!((file.name.as_str(), &file.bytes), ("voice.aac", &speech.bytes));

    let group = Chat { id: zalo.group_id(), ..Chat::default() };
    bot.upload(&group, "voice.aac", "audio/aac; milliseconds=1000", &speech.bytes).await.unwrap();
    assert_has(&zalo.shown(Place::Group).await[0].text, "/files/");
}

#[tokio::test]
async fn a_polled_message_outlives_a_failed_commit() {
    outlives_a_failed_commit(&Zalo::start().await, json!({"webhookUrl": null})).await;
}
