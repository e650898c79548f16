//! What is particular to iMessage, against fakes of imsg and BlueBubbles.

use openclaw_tests::platforms::User::Alice;
use openclaw_tests::platforms::imessage::{BlueBubbles, Imsg};
use openclaw_tests::platforms::{Fault, Platform};
use openclaw_tests::{assert_has, assert_lacks};
use serde_json::json;

use crate::stage::{ALICE, Stage};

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
