//! What is particular to Telegram, against its fake.

use openclaw_channels::{Action, Chat, ChatKind, Done, ErrorKind, File, Outgoing, Text};
use openclaw_tests::platforms::{
    Fault, Place, Platform, Say, SharedFile,
    User::{Alice, Bob},
    servers::Port,
    telegram::{BOT_NAME, TOKEN, TOPIC, Telegram},
};
use serde_json::{Value, json};

use crate::{
    bare::{Bare, plain},
    stage::{ALICE, Stage},
};

const SECRET: &str = "dummy-webhook_secret";

fn group(telegram: &Telegram) -> Chat {
    Chat { kind: ChatKind::Group, id: telegram.group_id(), thread: None }
}

fn webhook(port: &Port) -> Value {
    let port = port.number;
    let url = format!("http://127.0.0.1:{port}/telegram-webhook");
    json!({ "webhookUrl": url, "webhookPort": port, "webhookSecret": SECRET })
}

/// The next message's time lies between its sending and its arrival, by a clock that counts in steps of `step_ms`.
pub async fn assert_true_time(platform: &impl Platform, step_ms: i64) {
    let now = || std::time::UNIX_EPOCH.elapsed().expect("a clock").as_millis() as i64;
    let bot = Bare::started(platform, json!({})).await;
    let before = now();
    platform.say(Alice, Place::Direct(Alice), "hello".into()).await;
    let sent_at = bot.message().await.sent_at.expect("a time");
    assert!((before - step_ms..=now()).contains(&sent_at), "{sent_at} is not just after {before}");
}

#[tokio::test]
async fn a_message_has_its_time() {
    assert_true_time(&Telegram::start().await, 1000).await;
}

#[tokio::test]
async fn a_send_that_may_have_been_shown_is_unconfirmed() {
    let (telegram, closed) = (Telegram::start().await, Port::reserve());
    let send = async |address: String| {
        let mut bot = Bare::new(&telegram, json!({ "apiRoot": format!("http://{address}") }));
        bot.start().await.unwrap_err();
        bot.send(&group(&telegram), "hi", "a").await.unwrap_err().kind
    };
    assert_eq!(send(format!("127.0.0.1:{}", closed.number)).await, ErrorKind::Passing);
    for (answer, kind) in [
        ("", ErrorKind::Unconfirmed),
        ("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n{", ErrorKind::Unconfirmed),
        ("HTTP/1.1 200 OK\r\n\r\n<html>", ErrorKind::Unconfirmed),
        ("HTTP/1.1 504 Gateway Timeout\r\n\r\n", ErrorKind::Unconfirmed),
        ("HTTP/1.1 503 Unavailable\r\ncontent-length: 9\r\n\r\n{", ErrorKind::Passing),
    ] {
        use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let server = tokio::spawn(async move {
            loop {
                let mut stream = BufReader::new(listener.accept().await.unwrap().0);
                stream.read_until(b'}', &mut Vec::new()).await.unwrap();
                stream.write_all(answer.as_bytes()).await.unwrap();
            }
        });
        assert_eq!(send(address).await, kind, "{answer:?}");
        server.abort();
    }
}

#[tokio::test]
async fn an_update_is_confirmed_only_once_it_is_stored() {
    let port = Port::reserve();
    for extra in [json!({}), webhook(&port)] {
        let telegram = Telegram::start().await;
        let mut bot = Bare::started(&telegram, extra).await;
        bot.heard.log().refuse = true;
        telegram.say(Alice, Place::Direct(Alice), "one".into()).await;
        assert_eq!(bot.ended().await.message, "the disk is full");
        bot.start().await.unwrap();
        assert_eq!(bot.message().await.text, "one");
        telegram.drained().await;

        bot.start().await.unwrap();
        telegram.send_update(json!({ "message": { "chat": "of a shape that is not known" } }));
        telegram.say(Alice, Place::Direct(Alice), "two".into()).await;
        assert_eq!(bot.message().await.text, "two");
        assert_eq!(telegram.violations(), [""; 0]);
    }
}

#[tokio::test]
async fn another_bots_cursor_discards_nothing() {
    let telegram = Telegram::start().await;
    telegram.say(Alice, Place::Direct(Alice), "waiting".into()).await;
    let mut bot = Bare::new(&telegram, json!({}));
    bot.heard.log().cursor = Some("123:5".into());
    bot.start().await.unwrap();
    assert_eq!(bot.message().await.text, "waiting");
}

#[tokio::test]
async fn the_webhook_hears_only_those_who_know_its_secret() {
    let port = Port::reserve();
    let telegram = Telegram::start().await;
    let bot = Bare::started(&telegram, webhook(&port)).await;
    let url = telegram.webhook().await;
    let from = json!({ "id": 5, "is_bot": false, "first_name": "A" });
    let message = json!({ "message_id": 1, "chat": { "id": 5, "type": "private" }, "from": from, "text": "unsigned" });
    let client = reqwest::Client::new();
    let post = |url: &str| client.post(url).json(&json!({ "update_id": 1, "message": message }));
    let header = "X-Telegram-Bot-Api-Secret-Token";
    for (request, status) in [
        (post(&url), 401),
        (post(&url).header(header, ""), 401),
        (post(&url).header(header, &SECRET[1..]), 401),
        (post(&format!("{url}/other")).header(header, SECRET), 404),
    ] {
        assert_eq!(request.send().await.unwrap().status(), status);
    }
    telegram.say(Alice, Place::Direct(Alice), "signed".into()).await;
    assert_eq!(bot.message().await.text, "signed");

    for is_new in [true, false] {
        let response = post(&url).header(header, SECRET).send().await.unwrap().error_for_status().unwrap();
        assert_eq!(response.headers().contains_key("x-openclaw-delivery-accepted"), is_new);
    }
    telegram.say(Alice, Place::Direct(Alice), "after the replay".into()).await;
    assert_eq!([bot.message().await.text, bot.message().await.text], ["unsigned", "after the replay"]);
}

#[tokio::test]
async fn a_webhook_that_telegram_cannot_reach_is_reported() {
    let port = Port::reserve();
    let telegram = Telegram::start().await;
    let mut config = webhook(&port);
    config["webhookPath"] = "/elsewhere".into();
    let bot = Bare::started(&telegram, config).await;
    telegram.say(Alice, Place::Direct(Alice), "hello".into()).await;
    let cause = bot.ended().await.message;
    assert!(cause.contains("webhookUrl") && cause.contains("404"), "{cause}");
}

#[tokio::test]
async fn a_second_program_with_the_token_is_a_conflict() {
    let port = Port::reserve();
    let telegram = Telegram::start().await;
    let polling = Bare::started(&telegram, json!({})).await;
    let hooked = Bare::started(&telegram, webhook(&port)).await;
    let error = polling.ended().await;
    assert_eq!((error.kind, error.message.contains("409")), (ErrorKind::Conflict, true));

    // Polling removes the webhook that was left behind.
    let polling = Bare::started(&telegram, json!({})).await;
    assert_eq!(hooked.ended().await.kind, ErrorKind::Conflict);
    telegram.say(Alice, Place::Direct(Alice), "hello".into()).await;
    assert_eq!(polling.message().await.text, "hello");
}

#[tokio::test]
async fn a_forum_topic_is_a_thread_and_a_chain_of_replies_is_not() {
    let telegram = Telegram::start().await;
    let bot = Bare::started(&telegram, json!({})).await;
    telegram.say(Alice, Place::Thread, format!("/new@{BOT_NAME} now").as_str().into()).await;
    let heard = bot.message().await;
    assert_eq!((&*heard.text, heard.mentioned, heard.quote), ("/new now", true, None));
    assert_eq!(heard.chat, Chat { thread: Some(TOPIC.to_string()), ..group(&telegram) });
    bot.perform(Action::Typing { chat: heard.chat.clone() }).await.unwrap();
    bot.send(&heard.chat, "in the topic", "a").await.unwrap();
    assert!(telegram.saw_typing(Place::Thread).await);
    assert_eq!(telegram.shown(Place::Thread).await[0].text, "in the topic");

    let general = Chat { thread: Some("1".into()), ..group(&telegram) };
    let reply_to = Some(bot.send(&general, "in General", "b").await.unwrap());
    telegram.say(Bob, Place::Group, Say { reply_to, .."thanks".into() }).await;
    let heard = bot.message().await;
    assert_eq!((heard.chat, heard.quote.unwrap().from_self), (group(&telegram), true));
    assert_eq!(telegram.violations(), [""; 0]);
}

#[tokio::test]
async fn pictures_travel_as_photos_where_they_can() {
    let telegram = Telegram::start().await;
    let bot = Bare::started(&telegram, json!({})).await;
    let file = Some(SharedFile { name: "a.jpg".into(), mime: "image/jpeg".into(), bytes: vec![7; 100] });
    telegram.say(Alice, Place::Group, Say { file, mention: true, .."look".into() }).await;
    let heard = bot.message().await;
    assert_eq!((&*heard.text, heard.mentioned), ("look", true));
    let download = |limit| bot.perform(Action::Download { attachment: heard.attachments[0].clone(), limit });
    assert!(matches!(download(100).await, Ok(Done::File { file }) if file.bytes == [7; 100]));
    assert_eq!(download(99).await.unwrap_err().kind, ErrorKind::Permanent);

    for bytes in [&b"\x89PNG"[..], b"no picture"] {
        let file = File { name: "b.png".into(), mime: "image/png".into(), bytes: bytes.into() };
        bot.perform(Action::Upload { chat: heard.chat.clone(), file, key: "a".into() }).await.unwrap();
    }
    let kinds: Vec<_> = telegram.shown(Place::Group).await.into_iter().map(|shown| shown.source).collect();
    assert_eq!(kinds, ["photo", "document"]);
}

#[tokio::test]
async fn each_refusal_says_what_to_do_next() {
    let telegram = Telegram::start().await;
    let bot = Bare::started(&telegram, json!({})).await;
    let chat = group(&telegram);
    let message = bot.send(&chat, "1 < 2", "a").await.unwrap();
    let unchanged = Action::Edit { chat: chat.clone(), message: message.clone(), text: plain("1 < 2") };
    assert_eq!(bot.perform(unchanged).await, Ok(Done::Ok));
    bot.perform(Action::React { chat: chat.clone(), message: message.clone(), emoji: "❤️".into() }).await.unwrap();
    assert_eq!(telegram.reactions(&message), ["❤"]);

    let text = Text { formatted: Some("<b>open".into()), ..plain("open") };
    let unclosed = Action::Send(Outgoing { chat: chat.clone(), text, ..Outgoing::default() });
    assert_eq!(bot.perform(unclosed).await.unwrap_err().kind, ErrorKind::Formatting);
    assert_eq!(bot.send(&chat, &"😀".repeat(2049), "b").await.unwrap_err().kind, ErrorKind::Permanent);
    assert_eq!(telegram.violations().len(), 2);
    for (fault, kind) in [
        (Fault::RefuseSend, ErrorKind::Permanent),
        (Fault::FailSends, ErrorKind::Passing),
        (Fault::RateLimit { seconds: 7 }, ErrorKind::RateLimited { wait_ms: 7000 }),
        (Fault::Revoke, ErrorKind::Revoked),
    ] {
        telegram.inject(fault).await;
        assert_eq!(bot.send(&chat, "hi", "c").await.unwrap_err().kind, kind);
    }
}

#[tokio::test]
async fn no_error_holds_the_token() {
    let port = Port::reserve();
    let telegram = Telegram::start().await;
    let nobody = format!("http://127.0.0.1:{}", port.number);
    for (extra, cause) in [
        (json!({ "apiRoot": nobody }), "cannot reach 127.0.0.1"),
        (json!({ "proxy": nobody }), "cannot reach 127.0.0.1"),
        (json!({ "apiRoot": format!("{nobody}/bot{TOKEN}") }), "apiRoot: expected"),
        (json!({ "botToken": format!("bot {TOKEN}") }), "botToken: expected"),
        (json!({ "botToken": format!("{TOKEN}x") }), "revoked"),
        (json!({ "botToken": null }), "botToken: expected"),
        (json!({ "webhookUrl": nobody }), "webhookSecret: expected"),
    ] {
        let error = Bare::new(&telegram, extra).start().await.unwrap_err().message;
        assert!(error.contains(cause) && !error.contains("dummy-telegram"), "{error}");
    }
}

#[tokio::test]
async fn the_token_may_be_in_a_file() {
    let (telegram, file) = (Telegram::start().await, tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, format!("{TOKEN}\n")).unwrap();
    Bare::started(&telegram, json!({ "botToken": null, "tokenFile": file.path() })).await;
    assert_eq!(telegram.connections(), 1);
}

#[tokio::test]
async fn a_command_is_approved_through_the_webhook_across_a_restart() {
    let (telegram, port) = (Telegram::start().await, Port::reserve());
    let mut stage = Stage::start(Box::new(telegram.clone()), webhook(&port)).await;
    stage.say(Alice, ALICE, "! touch made").await;
    let card = stage.card(ALICE, "touch made").await;
    stage.drained().await;
    stage.kill().await;
    stage.say(Alice, ALICE, "/whoami").await;
    stage.resume().await;
    stage.sees(ALICE, "an owner").await;
    stage.answer(Alice, ALICE, &card, "Allow once").await;
    stage.closed(ALICE, &card, "allowed once").await;
    telegram.drained().await;
    assert!(!stage.scene.log().contains(SECRET));
}

#[tokio::test]
async fn the_menu_lists_commands_and_a_topic_has_its_own_rule_session_and_card() {
    let telegram = Telegram::start().await;
    let rule = telegram.group_config(json!({ "topics": { TOPIC.to_string(): { "requireMention": false } } }));
    let stage = Stage::start(Box::new(telegram.clone()), rule).await;
    let menu = telegram.menu().await;
    assert!(["new", "stop", "approve"].iter().all(|name| menu.iter().any(|entry| entry == name)), "{menu:?}");

    stage.say(Alice, Place::Group, "not for the bot").await;
    stage.say(Alice, Place::Group, "/whoami@another_bot").await;
    stage.say(Alice, Place::Thread, format!("/whoami@{BOT_NAME}").as_str()).await;
    let answer = stage.sees(Place::Thread, &format!("telegram:group:{}:", telegram.group_id())).await;
    assert!(answer.text.contains(&format!(":{TOPIC},")), "{}", answer.text);
    stage.say(Alice, Place::Thread, "RUN: touch made").await;
    let card = stage.card(Place::Thread, "touch made").await;
    stage.answer(Alice, Place::Thread, &card, "Deny").await;
    stage.closed(Place::Thread, &card, "denied").await;
    assert_eq!(stage.texts(Place::Group).await, [""; 0]);
}
