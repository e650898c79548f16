//! What is particular to DingTalk. Its fake takes only the pongs and acknowledgements that the SDK writes.

use openclaw_tests::platforms::{Platform, dingtalk::DingTalk};
use serde_json::json;

use crate::bare::Bare;

#[tokio::test]
async fn another_organizations_staff_id_is_not_taken_for_ours() {
    let dingtalk = DingTalk::start().await;
    let bot = Bare::started(&dingtalk, json!({})).await;
    dingtalk.say_with(json!({}));
    assert_eq!(bot.message().await.sender.id, "manager1001");
    dingtalk.say_with(json!({"senderCorpId": "ding2"}));
    assert_eq!(bot.message().await.sender.id, "$:LWCP_v1:$Alice");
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
