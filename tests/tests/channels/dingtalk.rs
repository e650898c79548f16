//! What is particular to DingTalk. Its fake takes only the pongs and acknowledgements that the SDK writes.

use openclaw_tests::eventually;
use openclaw_tests::platforms::{Platform, dingtalk::DingTalk};
use serde_json::json;

use crate::bare::{Bare, outlives_a_failed_commit};

#[tokio::test]
async fn another_organizations_staff_id_is_not_taken_for_ours() {
    let dingtalk = DingTalk::start().await;
    let bot = Bare::started(&dingtalk, json!({})).await;
    dingtalk.say_with(json!({}));
    assert_eq!(bot.message().await.sender.id, "manager1001");
    for organizations in [json!({"senderCorpId": "ding2"}), json!({"senderCorpId": null, "chatbotCorpId": null})] {
        dingtalk.say_with(organizations);
        assert_eq!(bot.message().await.sender.id, "$:LWCP_v1:$Alice");
    }
}

#[tokio::test]
async fn a_routine_change_of_connection_is_no_failure() {
    let dingtalk = DingTalk::start().await;
    let bot = Bare::started(&dingtalk, json!({})).await;
    dingtalk.ask_to_reconnect();
    eventually("a new connection", async || (dingtalk.connections() == 2).then_some(())).await;
    // The first two signs of life may come before the fake has read the answer to its ping.
    bot.settle().await;
    bot.settle().await;
    dingtalk.say_with(json!({}));
    assert_eq!(bot.message().await.text, "hello");
}

#[tokio::test]
async fn rich_text_and_speech_arrive_as_words() {
    let dingtalk = DingTalk::start().await;
    let bot = Bare::started(&dingtalk, json!({})).await;
    let parts = json!([{"text": "look"}, {"type": "picture", "downloadCode": "code"}]);
    dingtalk.say_with(json!({"msgtype": "richText", "content": {"richText": parts}}));
    let message = bot.message().await;
    assert_eq!((message.text.as_str(), message.attachments[0].handle.as_str()), ("look", "code"));
    dingtalk.say_with(json!({"msgtype": "audio", "content": {"recognition": "你好", "downloadCode": "code"}}));
    assert_eq!(bot.message().await.text, "你好");
}

#[tokio::test]
async fn a_message_outlives_a_failed_commit() {
    outlives_a_failed_commit(&DingTalk::start().await, json!({})).await;
}
