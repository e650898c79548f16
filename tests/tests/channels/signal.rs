//! What is particular to Signal, against a fake of signal-cli.

use openclaw_tests::platforms::Platform;
use openclaw_tests::platforms::User::Alice;
use openclaw_tests::platforms::signal::{NUMBER, Signal, uuid};
use openclaw_tests::{Backend, assert_has, eventually, processes};
use serde_json::json;

use crate::bare::{Bare, outlives_a_failed_commit};
use crate::stage::{ALICE, Stage};

#[tokio::test]
async fn a_daemon_serves_as_well_and_styles_are_counted_in_utf16() {
    let signal = Signal::start().await;
    let transport = json!({"kind": "external-native", "url": signal.daemon_url()});
    let stage = Stage::start(Box::new(signal), json!({"transport": transport, "replyToMode": "first"})).await;
    let asked = stage.say(Alice, ALICE, "😀 **bold** `a<b` [here](https://example.test/?a&b)").await;
    let reply = stage.sees(ALICE, "bold").await;
    assert_eq!(reply.source, "ECHO: 😀 *bold* `a<b` here (https://example.test/?a&b)");
    assert_eq!(reply.reply_to, Some(asked));
}

#[tokio::test]
async fn a_hidden_number_goes_by_its_uuid_and_the_accounts_own_words_are_ignored() {
    let (signal, id) = (Signal::start().await, format!("uuid:{}", uuid(Alice)));
    let stage = Stage::start(Box::new(signal.clone()), json!({"allowFrom": [id, NUMBER]})).await;
    let data = |words: &str| json!({"timestamp": words.len(), "message": words});
    signal.receive(json!({"sourceNumber": NUMBER, "dataMessage": data("own")}));
    signal.receive(json!({"sourceUuid": uuid(Alice), "syncMessage": {"sentMessage": data("synced")}}));
    signal.receive(json!({"sourceUuid": uuid(Alice), "dataMessage": data("/whoami")}));
    assert_has(stage.sees(ALICE, "a guest").await.text, &id);
    assert_eq!(stage.scene.model.requests().await.len(), 0);
}

#[tokio::test]
async fn bare_digits_make_no_phone_number_an_owner() {
    let signal = Signal::start().await;
    let (number, channel) = (signal.sender_id(Alice), json!({"transport": {"url": signal.daemon_url()}}));
    let mut stage = Stage::prepare(Box::new(signal), Backend::Embedded, channel).await.unwrap();
    stage.scene.configure(json!({"commands": {"ownerAllowFrom": [number.strip_prefix('+').unwrap()]}}));
    let stage = stage.started().await;
    stage.say(Alice, ALICE, "/whoami").await;
    assert_has(stage.sees(ALICE, "a guest").await.text, &number);
}

#[tokio::test]
async fn a_message_outlives_a_failed_commit() {
    let signal = Signal::start().await;
    outlives_a_failed_commit(&signal, json!({"transport": {"url": signal.daemon_url()}})).await;
}

#[tokio::test]
async fn a_file_keeps_any_name_and_a_long_text_is_no_file() {
    let signal = Signal::start().await;
    let bot = Bare::started(&signal, json!({"transport": {"url": signal.daemon_url()}})).await;
    let files = json!([{"id": "1.txt", "contentType": "text/x-signal-plain"}]);
    let data = json!({"timestamp": 1, "message": "at length", "attachments": files});
    signal.receive(json!({"sourceUuid": uuid(Alice), "dataMessage": data}));
    let message = bot.message().await;
    assert_eq!((message.text.as_str(), message.attachments), ("at length", Vec::new()));
    bot.upload(&message.chat, "100% a+b;c=d.txt", "text/plain", b"1").await.unwrap();
    assert_eq!(signal.shown(ALICE).await.remove(0).file.unwrap().name, "100% a+b;c=d.txt");
}

#[tokio::test]
async fn a_changed_safety_number_is_logged_with_its_fix() {
    let signal = Signal::start().await;
    let stage = Stage::start(Box::new(signal.clone()), json!({})).await;
    signal.receive_untrusted(Alice);
    eventually("the warning", async || stage.scene.log().contains("signal-cli trust").then_some(())).await;
}

#[tokio::test]
async fn signal_cli_ends_with_a_killed_supervisor() {
    let mut stage = Stage::start(Box::new(Signal::start().await), json!({})).await;
    let tree = processes::descendants(stage.supervisor().id);
    assert!(!tree.is_empty());
    stage.kill().await;
    let lives = |process: &processes::Process| tree.iter().any(|ours| ours.id == process.id);
    eventually("the tree to end", async || (!processes::all().iter().any(lives)).then_some(())).await;
}

#[tokio::test]
async fn a_missing_signal_cli_is_named_with_its_fix() {
    let channel = json!({"transport": {"cliPath": "~/absent/signal-cli"}});
    let mut stage = Stage::prepare(Box::new(Signal::start().await), Backend::Embedded, channel).await.unwrap();
    stage.launch().await;
    let health = stage.health("the failure", |health| health["state"] == "unhealthy").await;
    assert_has(&health["lastError"], "install signal-cli, or set cliPath");
}
