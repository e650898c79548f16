//! What is particular to Mattermost, against its fake.

use openclaw_tests::assert_lacks;
use openclaw_tests::platforms::User::{Alice, Robot};
use openclaw_tests::platforms::{Place, Platform, mattermost::Mattermost};
use serde_json::json;

use crate::bare::Bare;
use crate::stage::{ALICE, Stage, mention};

#[tokio::test]
async fn a_webhook_is_not_its_maker_and_only_a_persons_mention_is_answered() {
    let server = Mattermost::start().await;
    let stage = Stage::start(Box::new(server.clone()), json!({"historyLimit": 0})).await;
    server.post_by_webhook(Alice, ALICE, "unheeded");
    stage.say(Robot, Place::Group, mention("unheeded")).await;
    stage.say(Alice, Place::Group, "claw unheeded @all").await;
    stage.chat(Alice, Place::Group, "tell @ALL").await;
    stage.say(Alice, Place::Group, r"claw is @claw \&#64;all https://example.test/a").await;
    stage.sees(Place::Group, "&#64;all").await;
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

#[tokio::test]
async fn a_bot_in_no_channel_connects_and_never_answers_the_past_of_one_that_it_joins() {
    let server = Mattermost::start().await;
    server.set_member(false);
    let mut bot = Bare::started(&server, json!({})).await;
    bot.kill().await;
    server.set_member(true);
    server.post_long_ago(Alice, Place::Group, "old");
    server.say(Alice, Place::Group, "new".into()).await;
    bot.start().await.unwrap();
    assert_eq!(bot.message().await.text, "new");
}

#[tokio::test]
async fn a_send_that_is_repeated_at_once_shows_once() {
    let server = Mattermost::start().await;
    let bot = Bare::started(&server, json!({})).await;
    let chat = bot.open_direct(&server.sender_id(Alice)).await.unwrap();
    server.stop_time();
    for key in ["a", "a", "b"] {
        bot.send(&chat, key, key).await.unwrap();
    }
    assert_eq!(server.shown(ALICE).await.into_iter().map(|post| post.text).collect::<Vec<_>>(), ["a", "b"]);
}
