//! What is particular to QQ, against its fake.

use openclaw_tests::assert_has;
use openclaw_tests::platforms::{Fault, Platform, User::Alice, qqbot::Qq};
use serde_json::json;

use crate::bare::Bare;
use crate::stage::ALICE;

#[tokio::test]
async fn four_sends_go_as_replies_and_the_fifth_unasked() {
    let qq = Qq::start().await;
    let bot = Bare::started(&qq, json!({})).await;
    let asked = qq.say(Alice, ALICE, "hello".into()).await;
    let chat = bot.message().await.chat;
    for key in ["a", "b", "c", "d", "e"] {
        bot.send(&chat, key, key).await.unwrap();
    }
    let replies: Vec<_> =
        qq.shown(ALICE).await.into_iter().map(|shown| shown.reply_to == Some(asked.clone())).collect();
    assert_eq!(replies, [true, true, true, true, false]);
}

#[tokio::test]
async fn a_session_that_cannot_be_resumed_is_replaced() {
    let qq = Qq::start().await;
    let mut bot = Bare::started(&qq, json!({})).await;
    qq.forget_session();
    qq.inject(Fault::Disconnect).await;
    bot.ended().await;
    assert_has(bot.start().await.unwrap_err().message, "ended the session");
    bot.start().await.unwrap();
    qq.say(Alice, ALICE, "again".into()).await;
    assert_eq!(bot.message().await.text, "again");
}
