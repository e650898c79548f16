//! What is particular to Mattermost, against its fake.

use openclaw_tests::assert_lacks;
use openclaw_tests::platforms::User::{Alice, Robot};
use openclaw_tests::platforms::{Place, Platform, mattermost::Mattermost};
use serde_json::json;

use crate::stage::{ALICE, Stage, mention};

#[tokio::test]
async fn a_webhook_is_not_its_maker_and_only_a_persons_mention_is_answered() {
    let server = Mattermost::start().await;
    let stage = Stage::start(Box::new(server.clone()), json!({"historyLimit": 0})).await;
    server.post_by_webhook(Alice, ALICE, "unheeded");
    stage.say(Robot, Place::Group, mention("unheeded")).await;
    stage.say(Alice, Place::Group, "claw unheeded @all").await;
    stage.chat(Alice, Place::Group, "tell @ALL").await;
    stage.chat(Alice, ALICE, "last").await;
    assert_lacks(json!(stage.scene.model.requests().await), "unheeded");
}

#[tokio::test]
async fn a_reaction_allows_always() {
    let stage = Stage::start(Box::new(Mattermost::start().await), json!({})).await;
    stage.say(Alice, ALICE, "RUN: touch made").await;
    let card = stage.card(ALICE, "touch made").await;
    stage.answer(Alice, ALICE, &card, "Always").await;
    stage.closed(ALICE, &card, "allowed always").await;
}
