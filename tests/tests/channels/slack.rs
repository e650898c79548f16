//! What is particular to Slack, against its fake.

use openclaw_channels::{Action, Chat, ChatKind, Done, ErrorKind, File};
use openclaw_tests::platforms::{
    Fault, Place, Platform, Say,
    User::{Alice, Bob},
    slack::{APP_TOKEN, Slack, TEAM, THREAD},
};
use serde_json::json;

use crate::{
    bare::{Bare, plain},
    stage::{ALICE, Stage, mention},
};

fn channel(slack: &Slack) -> Chat {
    Chat { kind: ChatKind::Channel, id: slack.group_id(), thread: None }
}

#[tokio::test]
async fn an_envelope_is_acknowledged_only_once_it_is_stored() {
    let slack = Slack::start().await;
    let mut bot = Bare::started(&slack, json!({})).await;
    bot.heard.log().refuse = true;
    let id = slack.say(Alice, Place::Direct(Alice), "a && b > c".into()).await;
    assert_eq!(bot.ended().await.message, "the disk is full");
    bot.start().await.unwrap();
    let heard = bot.message().await;
    assert_eq!((heard.id, &*heard.text, &*heard.sender.name), (id, "a && b > c", "Alice"));
    assert_eq!((heard.chat.kind, heard.team.as_deref()), (ChatKind::Direct, Some(TEAM)));
    slack.drained().await;
}

#[tokio::test]
async fn a_refresh_loses_nothing_and_is_no_failure() {
    let slack = Slack::start().await;
    let bot = Bare::started(&slack, json!({})).await;
    for round in 1..=2 {
        // A command is never sent again, so it arrives only if the old connection is still read.
        slack.refresh();
        slack.command(Alice, Place::Group, "/openclaw", "status");
        assert_eq!(bot.message().await.text, "/status");
        bot.settle().await;
        slack.say(Alice, Place::Group, "after".into()).await;
        assert_eq!(bot.message().await.text, "after");
        assert_eq!((slack.connections(), slack.violations()), (round + 1, vec![]));
    }
}

#[tokio::test]
async fn the_old_connection_is_still_read_when_a_refresh_fails() {
    let slack = Slack::start().await;
    let bot = Bare::started(&slack, json!({})).await;
    slack.fail("apps.connections.open", "internal_error");
    slack.refresh();
    slack.failed().await;
    bot.settle().await;
    slack.command(Alice, Place::Group, "/openclaw", "status");
    assert_eq!(bot.message().await.text, "/status");
}

#[tokio::test]
async fn both_events_of_a_mention_are_one_message_and_a_reply_is_a_thread() {
    let slack = Slack::start().await;
    let bot = Bare::started(&slack, json!({})).await;
    slack.say(Alice, Place::Thread, Say { mention: true, .."hello".into() }).await;
    let heard = bot.message().await;
    assert_eq!((&*heard.text, heard.mentioned), ("hello", true));
    let again = bot.message().await;
    assert_eq!((&again.id, &again.chat, &again.quote), (&heard.id, &heard.chat, &heard.quote));
    assert_eq!(heard.chat, Chat { thread: Some(THREAD.into()), ..channel(&slack) });
    bot.send(&heard.chat, "in the thread", "a").await.unwrap();
    assert_eq!(slack.shown(Place::Thread).await[0].text, "in the thread");

    let root = bot.send(&channel(&slack), "in the channel", "b").await.unwrap();
    slack.say(Bob, Place::Group, Say { reply_to: Some(root.clone()), .."thanks".into() }).await;
    let heard = bot.message().await;
    let quote = heard.quote.unwrap();
    assert_eq!((heard.chat.thread, quote.id, quote.from_self), (Some(root.clone()), root, true));
}

#[tokio::test]
async fn slash_commands_are_spelled_as_ours() {
    let slack = Slack::start().await;
    let bot = Bare::started(&slack, json!({ "slashCommand": { "name": "claw" } })).await;
    for (command, text, meant) in [
        ("/claw", "approve a1 deny", "/approve a1 deny"),
        ("/claw", "/new", "/new"),
        ("/claw", "", "/help"),
        ("/steer", "a < b", "/steer a < b"),
    ] {
        slack.command(Alice, Place::Direct(Alice), command, text);
        let heard = bot.message().await;
        assert_eq!((&*heard.text, heard.chat.kind), (meant, ChatKind::Direct));
    }
}

#[tokio::test]
async fn plain_text_stays_as_it_is_and_pings_nobody() {
    let slack = Slack::start().await;
    let bot = Bare::started(&slack, json!({})).await;
    let (chat, text) = (channel(&slack), "<!channel> @here *a* &amp;");
    let message = bot.send(&chat, &"<".repeat(3000), "a").await.unwrap();
    assert_eq!(slack.shown(Place::Group).await[0].text, "<".repeat(3000));
    bot.perform(Action::Edit { chat: chat.clone(), message: message.clone(), text: plain(text) }).await.unwrap();
    assert_eq!(slack.shown(Place::Group).await[0].text, text);
    for emoji in ["👍", "👍", ":tada:"] {
        bot.perform(Action::React { chat: chat.clone(), message: message.clone(), emoji: emoji.into() }).await.unwrap();
    }
    assert_eq!(slack.reactions(&message), ["👍", "🎉"]);
    assert_eq!(slack.violations(), [""; 0]);
}

#[tokio::test]
async fn history_is_the_newest_of_a_channel_or_a_thread() {
    let slack = Slack::start().await;
    let bot = Bare::started(&slack, json!({})).await;
    for (place, thread) in [(Place::Group, None), (Place::Thread, Some(THREAD.into()))] {
        for number in 0..40 {
            slack.say(Alice, place, format!("{place:?} {number}").as_str().into()).await;
        }
        let history = Action::History { chat: Chat { thread, ..channel(&slack) }, limit: 20 };
        let Ok(Done::History { messages }) = bot.perform(history).await else { panic!("no history") };
        assert!(messages.into_iter().map(|message| message.text).eq((20..40).map(|n| format!("{place:?} {n}"))));
    }
}

#[tokio::test]
async fn the_token_is_not_sent_to_where_a_remote_file_is() {
    let (slack, stranger) = (Slack::start().await, Slack::start().await);
    let bot = Bare::started(&slack, json!({})).await;
    // Any request to this address would be listed as a violation.
    let url = format!("{}/no.method", stranger.config()["apiRoot"].as_str().unwrap());
    slack.share_remote_file(Alice, "read this", &url);
    let attachment = bot.message().await.attachments.remove(0);
    let error = bot.perform(Action::Download { attachment, limit: 1000 }).await.unwrap_err();
    assert_eq!((&*error.message, stranger.violations()), ("the file is not on Slack's servers", vec![]));
}

#[tokio::test]
async fn a_wrong_token_or_a_missing_scope_is_named() {
    let slack = Slack::start().await;
    for (extra, cause) in [
        (json!({ "botToken": APP_TOKEN }), "botToken: expected the token that starts with xoxb-"),
        (json!({ "botToken": "xoxb-wrong" }), "set botToken"),
        (json!({ "appToken": "xapp-wrong" }), "set appToken"),
        (json!({ "mode": "http" }), "Socket Mode"),
    ] {
        let error = Bare::new(&slack, extra).start().await.unwrap_err().message;
        assert!(error.contains(cause), "{error}");
    }
    slack.inject(Fault::MissingIntent).await;
    let error = Bare::new(&slack, json!({})).start().await.unwrap_err();
    assert_eq!((error.kind, error.message.contains("connections:write")), (ErrorKind::MissingIntent, true));
}

#[tokio::test]
async fn an_event_that_comes_again_is_answered_once() {
    let slack = Slack::start().await;
    let stage = Stage::start(Box::new(slack.clone()), json!({})).await;
    stage.chat(Alice, Place::Group, "one").await;
    slack.refresh();
    slack.redeliver();
    stage.chat(Alice, Place::Group, "two").await;
    slack.drained().await;
    assert_eq!(stage.texts(Place::Group).await, ["ECHO: one", "ECHO: two"]);
    assert_eq!(stage.health("its health", |_| true).await["restarts"], 0);
}

#[tokio::test]
async fn a_card_in_a_thread_is_answered_by_its_buttons_or_a_slash_command() {
    let slack = Slack::start().await;
    let stage = Stage::start(Box::new(slack.clone()), json!({})).await;
    stage.say(Alice, Place::Thread, mention("RUN: touch made # @channel <!here>")).await;
    let card = stage.card(Place::Thread, "touch made # @channel <!here>").await;
    stage.answer_and_learn(Bob, Place::Thread, &card, "Always", "You may not approve").await;
    slack.command(Alice, ALICE, "/openclaw", &format!("approve {} deny", card.id));
    stage.closed(Place::Thread, &card, &format!("denied by {}", stage.who(Alice))).await;
}

#[tokio::test]
async fn a_reply_can_start_a_thread() {
    let slack = Slack::start().await;
    let stage = Stage::start(Box::new(slack.clone()), json!({ "replyToMode": "all" })).await;
    let asked = stage.say(Alice, Place::Group, mention("one")).await;
    assert_eq!(stage.sees(Place::Group, "ECHO: one").await.reply_to, Some(asked));
    slack.command(Alice, Place::Group, "/openclaw", "whoami");
    assert_eq!(stage.sees(Place::Group, "an owner").await.reply_to, None);
}

#[tokio::test]
async fn a_message_has_its_time() {
    crate::telegram::assert_true_time(&Slack::start().await, 1).await;
}

#[tokio::test]
async fn an_app_mention_alone_is_heard_and_a_group_dm_is_no_channel() {
    for kind in [ChatKind::Channel, ChatKind::Group] {
        let slack = Slack::start().await;
        slack.subscribe_to_mentions_only();
        slack.fail("users.info", "service_unavailable");
        if kind == ChatKind::Group {
            slack.make_group_a_dm();
        }
        let bot = Bare::started(&slack, json!({})).await;
        slack.say(Alice, Place::Group, mention("hello")).await;
        let heard = bot.message().await;
        assert_eq!((&*heard.text, heard.chat.kind, heard.sender.name), ("hello", kind, slack.sender_id(Alice)));
    }
}

#[tokio::test]
async fn a_mention_in_a_chat_of_unknown_kind_waits_for_slacks_next_try() {
    let slack = Slack::start().await;
    slack.fail("conversations.info", "service_unavailable");
    slack.make_group_a_dm();
    let bot = Bare::started(&slack, json!({})).await;
    let id = slack.say(Alice, Place::Group, mention("hello")).await;
    for heard in [bot.message().await, bot.message().await] {
        assert_eq!((&heard.id, heard.chat.kind), (&id, ChatKind::Group));
    }
}

#[tokio::test]
async fn a_command_made_during_an_absence_never_arrives() {
    let slack = Slack::start().await;
    slack.command(Alice, ALICE, "/openclaw", "new");
    slack.say(Alice, ALICE, "kept".into()).await;
    assert_eq!(Bare::started(&slack, json!({})).await.message().await.text, "kept");
}

#[tokio::test]
async fn a_failure_that_may_have_shown_something_is_unconfirmed() {
    let slack = Slack::start().await;
    let bot = Bare::started(&slack, json!({})).await;
    for error in ["fatal_error", "internal_error"] {
        slack.fail("chat.postMessage", error);
        assert_eq!(bot.send(&channel(&slack), "hi", "a").await.unwrap_err().kind, ErrorKind::Unconfirmed);
    }
    for (method, kind) in
        [("files.completeUploadExternal", ErrorKind::Unconfirmed), ("files.getUploadURLExternal", ErrorKind::Passing)]
    {
        slack.fail(method, "fatal_error");
        let file = File { name: "a.txt".into(), mime: "text/plain".into(), bytes: b"a".into() };
        let upload = Action::Upload { chat: channel(&slack), file, key: "b".into() };
        assert_eq!(bot.perform(upload).await.unwrap_err().kind, kind);
    }
}
