//! What is particular to WhatsApp's Cloud API, against its fake.

use openclaw_channels::{Action, Chat, ChatKind, File};
use openclaw_tests::platforms::whatsapp_cloud::{VERIFY_TOKEN, WhatsAppCloud, envelope};
use openclaw_tests::platforms::{Platform, User::Alice};
use openclaw_tests::{assert_has, eventually};
use serde_json::json;

use crate::bare::Bare;
use crate::stage::{ALICE, Stage};

#[tokio::test]
async fn the_subscription_is_confirmed_only_to_who_knows_the_verify_token() {
    let whatsapp = WhatsAppCloud::start().await;
    let _bot = Bare::started(&whatsapp, json!({})).await;
    let url = whatsapp.config()["webhookUrl"].as_str().unwrap().to_owned();
    for (token, expected) in [(VERIFY_TOKEN, (200, "1 2")), ("wrong", (401, "")), ("", (401, ""))] {
        let response = reqwest::get(format!("{url}?hub.mode=subscribe&hub.verify_token={token}&hub.challenge=1%202"))
            .await
            .unwrap();
        assert_eq!((response.status().as_u16(), &*response.text().await.unwrap()), expected);
    }
}

#[tokio::test]
async fn a_direct_card_has_buttons_and_a_late_refusal_is_logged() {
    let whatsapp = WhatsAppCloud::start().await;
    let stage = Stage::start(Box::new(whatsapp.clone()), json!({"allowFrom": ["+1 (555) 010-0001"]})).await;
    stage.say(Alice, ALICE, "! touch made").await;
    let card = stage.card(ALICE, "touch made").await;
    assert_has(whatsapp.press(Alice, ALICE, &card.message.id, "Allow once").await, "allowed once");
    stage.closed(ALICE, &card, "allowed once").await;
    eventually("the command", async || stage.scene.read("made")).await;

    let errors = json!([{"code": 131_047, "title": "Re-engagement message"}]);
    whatsapp.deliver(envelope(
        json!({"statuses": [{"status": "failed", "recipient_id": "15550100001", "errors": errors}]}),
    ));
    eventually("the warning", async || stage.scene.log().contains("code 131047").then_some(())).await;
}

#[tokio::test]
async fn a_batch_is_read_whole_and_another_numbers_messages_are_not() {
    let whatsapp = WhatsAppCloud::start().await;
    let bot = Bare::started(&whatsapp, json!({})).await;
    let text = |id: &str, body: &str| json!({"id": id, "from": "15550100001", "type": "text", "text": {"body": body}});
    let mut foreign = envelope(json!({"messages": [text("0", "for another number")]}));
    foreign["entry"][0]["changes"][0]["value"]["metadata"]["phone_number_id"] = "1".into();
    whatsapp.deliver(foreign);
    let mut passed_on = text("2", "/approve 1 allow-once");
    passed_on["context"] = json!({"forwarded": true});
    let hidden =
        json!({"id": "3", "from_user_id": "US.42", "type": "text", "text": {"body": "@155501000009 is another"}});
    whatsapp.deliver(envelope(json!({"messages": [{"id": "1", "type": "unsupported"}, passed_on, hidden]})));

    assert_eq!(bot.message().await.text, "[Forwarded message]\n/approve 1 allow-once");
    let heard = bot.message().await;
    assert_eq!((&*heard.sender.id, &*heard.text, heard.mentioned), ("US.42", "@155501000009 is another", false));
}

#[tokio::test]
async fn it_types_reacts_and_sends_each_file_as_its_kind() {
    let whatsapp = WhatsAppCloud::start().await;
    let bot = Bare::started(&whatsapp, json!({})).await;
    let chat = Chat { kind: ChatKind::Direct, id: whatsapp.sender_id(Alice), thread: None };
    let message = whatsapp.say(Alice, ALICE, "hello".into()).await;
    assert_eq!(bot.message().await.chat, chat);
    bot.perform(Action::Typing { chat: chat.clone() }).await.unwrap();
    bot.perform(Action::React { chat: chat.clone(), message: message.clone(), emoji: "👍".into() }).await.unwrap();
    assert_eq!((whatsapp.saw_typing(ALICE).await, whatsapp.reactions(&message)), (true, vec!["👍".into()]));

    for mime in ["image/png", File::VOICE_NOTE, "text/markdown"] {
        bot.upload(&chat, "a", mime, &[1]).await.unwrap();
    }
    let kinds: Vec<_> = whatsapp.shown(ALICE).await.into_iter().map(|shown| shown.source).collect();
    assert_eq!(kinds, ["image", "voice", "document"]);
}
