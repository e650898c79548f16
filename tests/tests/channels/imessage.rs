//! What is particular to iMessage, against fakes of imsg and BlueBubbles.

use openclaw_channels::ErrorKind;
use openclaw_tests::platforms::User::Alice;
use openclaw_tests::platforms::imessage::{BlueBubbles, Imsg};
use openclaw_tests::platforms::{Fault, Platform};
use openclaw_tests::{assert_has, assert_lacks};
use serde_json::json;

use crate::bare::Bare;
use crate::stage::{ALICE, Stage};
use crate::webhooks::outcome;

#[tokio::test]
async fn an_sms_an_echo_and_a_tapback_never_speak_for_the_owner() {
    let imsg = Imsg::start().await;
    let (stage, alice) = (Stage::start(Box::new(imsg.clone()), json!({})).await, imsg.sender_id(Alice));
    for changes in [json!({"is_from_me": true}), json!({"destination_caller_id": alice}), json!({"is_reaction": true})]
    {
        imsg.insert("not hers", changes);
    }
    imsg.insert("not hers", json!({"chat_guid": format!("SMS;-;{alice}")}));
    assert_has(stage.sees(ALICE, "pairing code").await.text, &format!("sms:{alice}"));
    stage.chat(Alice, ALICE, "hers").await;
    assert_lacks(json!(stage.scene.model.requests().await), "not hers");
}

#[tokio::test]
async fn a_file_outside_the_attachment_roots_is_refused() {
    let imsg = Imsg::start().await;
    let stage = Stage::start(Box::new(imsg.clone()), json!({})).await;
    let path = stage.scene.write("home/private.txt", "private");
    imsg.insert("look", json!({"attachments": [{"original_path": path, "transfer_name": "a.txt"}]}));
    assert_has(stage.sees(ALICE, "Could not take").await.text, "attachmentRoots");
}

#[tokio::test]
async fn a_reply_waits_while_messages_fails() {
    let stage = Stage::start(Box::new(Imsg::start().await), json!({})).await;
    assert!(stage.platform.inject(Fault::FailSends).await);
    stage.say(Alice, ALICE, "later").await;
    stage.health("the reply to wait", |health| health["queued"] == 1).await;
    stage.platform.inject(Fault::Heal).await;
    stage.sees(ALICE, "ECHO: later").await;
}

#[tokio::test]
async fn what_bluebubbles_posted_in_vain_is_fetched_at_the_next_start() {
    let mut stage = Stage::start(Box::new(BlueBubbles::start().await), json!({})).await;
    stage.kill().await;
    for words in ["one", "two"] {
        stage.platform.intercept(Alice, ALICE, words.into()).unwrap();
    }
    stage.resume().await;
    stage.chat(Alice, ALICE, "three").await;
    assert_eq!(stage.texts(ALICE).await, ["ECHO: one", "ECHO: two", "ECHO: three"]);
}

#[tokio::test]
async fn bluebubbles_is_believed_only_for_what_its_database_holds() {
    let server = BlueBubbles::start().await;
    let bot = Bare::started(&server, json!({})).await;
    let mut caught = server.intercept(Alice, ALICE, "as stored".into()).unwrap();
    for (flaw, forgery) in &caught.forgeries {
        assert_eq!(outcome(forgery).await.0, 401, "{flaw}");
    }
    caught.genuine.body = caught.genuine.body.replace("as stored", "altered");
    for _ in 0..2 {
        assert_eq!(outcome(&caught.genuine).await.0, 200);
    }
    // What the bot says in a chat with its own account comes back as if that had been received.
    let alice = server.sender_id(Alice);
    server.insert("allow", json!({"chats": [{"guid": format!("iMessage;-;{alice}"), "lastAddressedHandle": alice}]}));
    server.say(Alice, ALICE, "last".into()).await;
    assert_eq!([bot.message().await.text, bot.message().await.text], ["as stored", "last"]);
}

#[tokio::test]
async fn bluebubbles_needs_no_webhook_and_loses_nothing_that_is_dated_out_of_order() {
    let server = BlueBubbles::start().await;
    let mut bot = Bare::started(&server, json!({})).await;
    server.insert("unannounced", json!({}));
    let newest = bot.message().await.sent_at.unwrap();
    bot.kill().await;
    server.insert("history", json!({"dateCreated": 1000}));
    for number in 0..450 {
        server.insert(&number.to_string(), json!({"dateCreated": newest + 450 - number}));
    }
    bot.start().await.unwrap();
    for number in 0..450 {
        assert_eq!(bot.message().await.text, number.to_string());
    }

    bot.kill().await;
    server.replace_database();
    bot.start().await.unwrap();
    server.say(Alice, ALICE, "anew".into()).await;
    assert_eq!(bot.message().await.text, "anew");
}

#[tokio::test]
async fn a_send_that_bluebubbles_lost_track_of_may_have_arrived() {
    let server = BlueBubbles::start().await;
    let bot = Bare::started(&server, json!({})).await;
    server.lose_track_of_sends();
    let chat = bot.open_direct(&server.sender_id(Alice)).await.unwrap();
    assert_eq!(bot.send(&chat, "hello", "a").await.unwrap_err().kind, ErrorKind::Unconfirmed);
}
