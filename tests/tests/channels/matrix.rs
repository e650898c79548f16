//! What is particular to Matrix, against a real Synapse.

use openclaw_channels::{Action, Chat, ChatKind, Done, ErrorKind, Event, File, Outgoing, Text};
use openclaw_tests::platforms::{
    Fault, Place, Platform, Say, SharedFile,
    User::{Alice, Bob},
    matrix::{Account, EncryptedMatrix, Matrix, PASSWORD},
    servers::until,
};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    bare::{Bare, plain, start},
    stage::Stage,
};

const DIRECT: Place = Place::Direct(Alice);

fn text(body: &str) -> Value {
    json!({ "msgtype": "m.text", "body": body })
}

async fn devices(account: &Account) -> Vec<Value> {
    let devices = account.call(Method::GET, "devices", Value::Null).await;
    devices["devices"].as_array().expect("a list").iter().map(|device| device["device_id"].clone()).collect()
}

async fn is_cross_signed(account: &Account, device: &str) -> bool {
    let keys = account.call(Method::POST, "keys/query", json!({ "device_keys": { &account.id: [] } })).await;
    let mut signers = keys["self_signing_keys"][&account.id]["keys"].as_object().expect("an identity").keys();
    signers.any(|signer| keys["device_keys"][&account.id][device]["signatures"][&account.id][signer].is_string())
}

async fn has_joined(account: &Account, room: &str) -> bool {
    account.call(Method::GET, "joined_rooms", Value::Null).await["joined_rooms"].to_string().contains(room)
}

#[tokio::test]
#[ignore = "slow tier"]
async fn the_past_is_not_replayed_and_nothing_after_it_is_lost() {
    let matrix = start!(EncryptedMatrix);
    matrix.account(Alice).send(matrix.room(DIRECT), "m.room.message", text("before the first start")).await;
    let mut bot = Bare::started(&matrix, json!({})).await;

    // The SDK has stored its sync token by the time that this delivery fails.
    bot.heard.log().refuse = true;
    matrix.say(Alice, DIRECT, "not committed".into()).await;
    assert_eq!(bot.ended().await.message, "the disk is full");
    bot.start().await.unwrap();
    assert_eq!(bot.message().await.text, "not committed");

    // More than one sync holds.
    bot.settle().await;
    bot.kill().await;
    for number in 0..25 {
        matrix.say(Bob, Place::Group, (&*number.to_string()).into()).await;
    }
    bot.start().await.unwrap();
    for number in 0..25 {
        assert_eq!(bot.message().await.text, number.to_string());
    }
    matrix.say(Alice, DIRECT, "last".into()).await;
    assert_eq!(bot.message().await.text, "last");
}

#[tokio::test]
#[ignore = "slow tier"]
async fn a_message_waits_for_its_key_across_a_restart_but_not_for_ever() {
    let matrix = start!(EncryptedMatrix);
    let (alice, room) = (matrix.account(Alice), matrix.room(DIRECT));
    let mut bot = Bare::new(&matrix, json!({}));
    bot.setup.ping_seconds = 60;
    bot.start().await.unwrap();
    let late = alice.send_encrypted(room, text("late"), true).await;
    until("the cursor", || async { bot.heard.log().cursor.clone().filter(|cursor| cursor.contains(&late)) }).await;
    bot.setup.ping_seconds = 1;
    bot.start().await.unwrap();
    alice.release_key().await;
    let message = bot.message().await;
    assert_eq!((message.id, &*message.text), (late, "late"));

    alice.send_encrypted(room, text("never"), true).await;
    assert_eq!(bot.message().await.text, "[This message could not be decrypted.]");
}

#[tokio::test]
#[ignore = "slow tier"]
async fn a_send_is_shown_once_however_often_it_is_tried() {
    let matrix = start!(EncryptedMatrix);
    let mut bot = Bare::started(&matrix, json!({})).await;
    let chat = bot.open_direct(&matrix.sender_id(Alice)).await.unwrap();
    assert_eq!(chat.id, matrix.room(DIRECT));
    let id = bot.send(&chat, "once", "key1").await.unwrap();
    bot.start().await.unwrap();
    assert_eq!(bot.send(&chat, "once", "key1").await.unwrap(), id);
    for _ in 0..2 {
        bot.perform(Action::React { chat: chat.clone(), message: id.clone(), emoji: "✅".into() }).await.unwrap();
    }
    let shown = matrix.shown(DIRECT).await;
    assert_eq!((shown.len(), &*shown[0].text, &shown[0].reactions[..]), (1, "once", &["✅".to_owned()][..]));

    // The longest text, of a character that JSON doubles, in the event that holds it most often.
    let quotes = "\"".repeat(7000);
    let text = Text { plain: quotes.clone(), formatted: Some(quotes.clone()) };
    bot.perform(Action::Edit { chat: chat.clone(), message: id, text }).await.unwrap();
    assert_eq!(matrix.shown(DIRECT).await[0].text, quotes);

    matrix.inject(Fault::RateLimit { seconds: 7 }).await;
    assert_eq!(bot.send(&chat, "wait", "key2").await.unwrap_err().kind, ErrorKind::RateLimited { wait_ms: 7000 });
    assert_eq!(matrix.violations(), [""; 0]);
}

#[tokio::test]
#[ignore = "slow tier"]
async fn a_password_login_keeps_its_device_and_gets_a_new_one_when_that_is_logged_out() {
    let matrix = start!(EncryptedMatrix);
    let login = |password| json!({ "accessToken": null, "userId": matrix.bot.id, "password": password });
    assert_eq!(Bare::new(&matrix, login("wrong")).start().await.unwrap_err().kind, ErrorKind::Revoked);

    let mut bot = Bare::started(&matrix, login(PASSWORD)).await;
    let known = devices(&matrix.bot).await;
    bot.kill().await;
    matrix.say(Alice, DIRECT, "while away".into()).await;
    bot.start().await.unwrap();
    assert_eq!(bot.message().await.text, "while away");
    assert_eq!(devices(&matrix.bot).await, known);

    let device = known.iter().find(|device| **device != *matrix.bot.device).unwrap().as_str().unwrap();
    assert!(is_cross_signed(&matrix.bot, device).await);

    bot.settle().await;
    matrix.bot.call(Method::POST, "logout/all", json!({})).await;
    assert_eq!(bot.ended().await.kind, ErrorKind::Revoked);
    bot.start().await.unwrap();
    let chat = bot.open_direct(&matrix.sender_id(Bob)).await.unwrap();
    bot.send(&chat, "new device", "key").await.unwrap();
    assert_eq!(matrix.shown(Place::Direct(Bob)).await[0].text, "new device");
    matrix.say(Bob, Place::Direct(Bob), "welcome".into()).await;
    assert_eq!(bot.message().await.text, "welcome");
}

#[tokio::test]
#[ignore = "slow tier"]
async fn an_existing_identity_is_kept_and_its_recovery_key_verifies_the_device() {
    let matrix = start!(Matrix);
    let key = matrix.bot.set_up_cross_signing().await;
    let mut bot = Bare::new(&matrix, json!({ "recoveryKey": "wrong" }));
    assert!(bot.start().await.unwrap_err().message.contains("`recoveryKey`"));
    bot.setup.config["recoveryKey"] = Value::Null;
    bot.start().await.unwrap();
    assert!(!is_cross_signed(&matrix.bot, &matrix.bot.device).await);
    bot.setup.config["recoveryKey"] = key.into();
    bot.start().await.unwrap();
    assert!(is_cross_signed(&matrix.bot, &matrix.bot.device).await);
}

#[tokio::test]
#[ignore = "slow tier"]
async fn a_token_whose_keys_another_client_holds_is_refused() {
    let matrix = start!(Matrix);
    matrix.bot.start_encrypting().await;
    let query = || matrix.bot.call(Method::POST, "keys/query", json!({ "device_keys": { &matrix.bot.id: [] } }));
    let keys = query().await;
    let error = Bare::new(&matrix, json!({})).start().await.unwrap_err();
    assert!(error.kind == ErrorKind::Conflict && error.message.contains(&matrix.bot.device), "{error}");
    assert_eq!(query().await, keys);

    let error = Bare::new(&matrix, json!({ "accessToken": "syt_wrong" })).start().await.unwrap_err();
    assert!(error.kind == ErrorKind::Revoked && !error.message.contains("syt_wrong"), "{error}");
    let error = Bare::new(&matrix, json!({ "homeserver": "matrix.test" })).start().await.unwrap_err();
    assert!(error.message.starts_with("homeserver: expected"), "{error}");
}

#[tokio::test]
#[ignore = "slow tier"]
async fn listed_invitations_are_taken_with_the_greeting_and_without_the_past() {
    let matrix = start!(Matrix);
    let (alice, bob) = (matrix.account(Alice), matrix.account(Bob));
    let name = format!("room{}", matrix.bot.device);
    let list = json!([alice.id, "#missing:matrix.test", format!("#{name}:matrix.test")]);
    let mut bot = Bare::started(&matrix, json!({ "autoJoin": "allowlist", "autoJoinAllowlist": list })).await;
    bot.kill().await;
    let unlisted = bob.create_room(json!({ "invite": [matrix.bot.id] }), false).await;
    let room = alice.create_room(json!({ "name": "Old" }), false).await;
    alice.send(&room, "m.room.message", text("the past")).await;
    alice.invite(&room, &matrix.bot).await;
    alice.send(&room, "m.room.message", text("the greeting")).await;
    bot.start().await.unwrap();
    let greeting = bot.message().await;
    assert_eq!((&*greeting.text, greeting.chat.kind), ("the greeting", ChatKind::Channel));

    let settings = json!({ "invite": [matrix.bot.id], "room_alias_name": name, "name": "Bob", "is_direct": true });
    let aliased = bob.create_room(settings, false).await;
    bob.send(&aliased, "m.room.message", text("by alias")).await;
    let message = bot.message().await;
    assert_eq!((&*message.text, message.chat.kind), ("by alias", ChatKind::Direct));
    assert!(!has_joined(&matrix.bot, &unlisted).await);
}

#[tokio::test]
#[ignore = "slow tier"]
async fn a_direct_chat_is_opened_encrypted_and_ends_when_a_third_comes_in() {
    let matrix = start!(EncryptedMatrix);
    let bot = Bare::started(&matrix, json!({})).await;
    let carol = matrix.server.register("carol").await;
    carol.start_encrypting().await;
    let chat = bot.open_direct(&carol.id).await.unwrap();
    bot.send(&chat, "a card", "key1").await.unwrap();
    assert_eq!(bot.open_direct(&carol.id).await.unwrap(), chat);
    carol.join(&chat.id).await;
    let events = carol.read(&chat.id).await;
    assert!(events.iter().any(|event| event["content"]["body"] == "a card" && event["decrypted"] == true));

    carol.invite(&chat.id, matrix.account(Bob)).await;
    carol.send_encrypted(&chat.id, text("three of us"), false).await;
    assert_eq!(bot.message().await.chat.kind, ChatKind::Channel);
    assert_eq!(bot.send(&chat, "private", "key2").await.unwrap_err().kind, ErrorKind::Permanent);
}

#[tokio::test]
#[ignore = "slow tier"]
async fn files_are_encrypted_both_ways_and_held_to_the_limit() {
    let matrix = start!(EncryptedMatrix);
    let bot = Bare::started(&matrix, json!({})).await;
    let shared = SharedFile { name: "a.png".into(), mime: "image/png".into(), bytes: (0..=255).collect() };
    matrix.say(Alice, DIRECT, Say { file: Some(shared.clone()), .."look".into() }).await;
    let message = bot.message().await;
    assert_eq!(message.text, "look");
    let download = |limit| bot.perform(Action::Download { attachment: message.attachments[0].clone(), limit });
    assert_eq!(download(255).await.unwrap_err().kind, ErrorKind::Permanent);
    let file = File { name: shared.name.clone(), mime: shared.mime.clone(), bytes: shared.bytes.clone() };
    assert_eq!(download(256).await.unwrap(), Done::File { file: file.clone() });

    bot.perform(Action::Upload { chat: message.chat.clone(), file, key: "key".into() }).await.unwrap();
    assert_eq!(matrix.shown(DIRECT).await[0].file, Some(shared));
}

#[tokio::test]
#[ignore = "slow tier"]
async fn threads_quotes_and_history_show_the_last_edit_and_an_edit_is_no_message() {
    let matrix = start!(EncryptedMatrix);
    let bot = Bare::started(&matrix, json!({})).await;
    let question = matrix.say(Alice, Place::Thread, Say { mention: true, .."/status".into() }).await;
    let message = bot.message().await;
    assert_eq!((&*message.text, message.mentioned, message.quote), ("/status", true, None));
    let (chat, reply_to) = (message.chat, Some(question.clone()));
    let draft = Outgoing { chat: chat.clone(), text: plain("draft"), reply_to, key: "key".into(), buttons: Vec::new() };
    let Ok(Done::Sent { message: answer }) = bot.perform(Action::Send(draft)).await else { panic!("not sent") };
    bot.perform(Action::Edit { chat: chat.clone(), message: answer.clone(), text: plain("final") }).await.unwrap();
    assert_eq!(matrix.shown(Place::Thread).await[0].reply_to.as_ref(), Some(&question));

    let mut edit = json!({ "msgtype": "m.text", "body": "* /stop", "m.new_content": text("/stop") });
    edit["m.relates_to"] = json!({ "rel_type": "m.replace", "event_id": question });
    matrix.post(Alice, &chat.id, edit).await;
    matrix.react(Bob, Place::Thread, &answer, "👍").await;
    assert!(matches!(bot.event().await, Event::Reaction(it) if it.message == answer && it.emoji == "👍"));
    matrix.say(Bob, Place::Group, Say { reply_to: Some(answer), .."> <@a:b> old\n\nthanks".into() }).await;
    let thanks = bot.message().await;
    let quote = thanks.quote.unwrap();
    assert_eq!((&*thanks.text, thanks.mentioned, quote.from_self, &*quote.text), ("thanks", false, true, "final"));

    let history = async |chat, limit| match bot.perform(Action::History { chat, limit }).await {
        Ok(Done::History { messages }) => messages.into_iter().map(|message| message.text).collect::<Vec<_>>(),
        other => panic!("{other:?}"),
    };
    assert_eq!(history(chat.clone(), 9).await, ["A topic", "/stop", "final"]);
    assert_eq!(history(chat.clone(), 1).await, ["final"]);
    assert_eq!(history(Chat { thread: None, ..chat }, 9).await, ["A topic", "thanks"]);
}

#[tokio::test]
#[ignore = "slow tier"]
async fn without_encryption_an_encrypted_room_is_left_alone_and_threads_can_be_forced() {
    let matrix = start!(Matrix);
    let alice = matrix.account(Alice);
    let sealed = alice.create_room(json!({ "invite": [matrix.bot.id] }), true).await;
    matrix.bot.join(&sealed).await;
    let bot = Bare::started(&matrix, json!({ "encryption": false, "threadReplies": "always" })).await;
    alice.send_encrypted(&sealed, text("unread"), false).await;
    bot.settle().await;
    let id = matrix.say(Alice, Place::Group, "read".into()).await;
    assert_eq!(bot.message().await.chat.thread, Some(id));
    let error = bot.send(&Chat { id: sealed, ..Chat::default() }, "plain", "key").await.unwrap_err();
    assert!(error.message.contains("`encryption` is false"), "{error}");
}

/// The steps of docs/channels/matrix.md, with the plugin in its sandbox.
#[tokio::test]
#[ignore = "slow tier"]
async fn a_new_user_gets_from_a_password_to_an_approval_in_an_encrypted_chat() {
    let matrix = start!(EncryptedMatrix);
    let (alice, bot) = (matrix.account(Alice).clone(), matrix.bot.clone());
    let login = json!({
        "accessToken": null,
        "userId": bot.id,
        "password": PASSWORD,
        "autoJoin": "allowlist",
        "autoJoinAllowlist": [alice.id],
    });
    let mut stage = Stage::start(Box::new(matrix), login).await;
    let room = alice.create_room(json!({ "invite": [bot.id], "is_direct": true }), true).await;
    let reads = async |part: &str| {
        let says = |event: &Value| event["content"]["body"].as_str().is_some_and(|body| body.contains(part));
        let look = || async { alice.read(&room).await.into_iter().find(says) };
        assert_eq!(until(part, look).await["decrypted"], true);
    };
    alice.send_encrypted(&room, text("RUN: touch made && ls"), false).await;
    reads("Approval needed").await;

    stage.drained().await;
    stage.kill().await;
    alice.send_encrypted(&room, text("allow"), false).await;
    stage.resume().await;
    reads("allowed once").await;
    until("the command", || async { stage.scene.read("made") }).await;
    assert_eq!(devices(&bot).await.len(), 2);
    assert!(!stage.scene.log().contains(PASSWORD));
}

#[tokio::test]
#[ignore = "slow tier"]
async fn a_message_has_its_time() {
    crate::telegram::assert_true_time(&start!(Matrix), 1).await;
}
