//! What is particular to Zalo, against its fake. The shared suite runs it with a webhook.

use openclaw_channels::{Action, ErrorKind, File};
use openclaw_tests::assert_has;
use openclaw_tests::platforms::{Place, Platform, User::Alice, zalo::Zalo};
use serde_json::json;

use crate::bare::Bare;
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
    let file = File { name: "a.png".into(), mime: "image/png".into(), bytes: vec![1] };
    let upload = Action::Upload { chat: polling.message().await.chat, file, key: "a".into() };
    assert_has(polling.perform(upload).await.unwrap_err().message, "set webhookUrl");
}
