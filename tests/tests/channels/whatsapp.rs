//! What is particular to WhatsApp as a linked device, with a stand-in for the library. `whatsapp_dial` has the real one.

use std::process::Stdio;

use openclaw_channels::{Action, Chat, ChatKind, File};
use openclaw_tests::platforms::User::{Alice, Bob};
use openclaw_tests::platforms::whatsapp::{LID, NUMBER, QR_CODE, SELF_CHAT, WhatsApp};
use openclaw_tests::platforms::{Place, Platform, Say};
use openclaw_tests::{Backend, Ran, assert_has, assert_lacks, eventually};
use serde_json::{Value, json};

use crate::bare::Bare;
use crate::stage::{ALICE, BOB, Stage, mention};
use crate::whatsapp_dial::Proxy;

async fn unlinked() -> (WhatsApp, Stage) {
    let whatsapp = WhatsApp::start().await;
    let stage = Stage::prepare(Box::new(whatsapp.clone()), Backend::Embedded, json!({"plugin": {"args": []}}));
    (whatsapp, stage.await.unwrap())
}

/// Runs `channels login`, and has these events follow its QR code.
async fn log_in(whatsapp: &WhatsApp, stage: &Stage, events: &[&str]) -> Ran {
    let before = whatsapp.said("hello").len();
    let phone = async {
        eventually("the dial", async || (whatsapp.said("hello").len() > before).then_some(())).await;
        assert_has(stage.scene.cli(&["channels", "logout", "whatsapp"]).await.failure(), "under way");
        events.iter().for_each(|event| whatsapp.emit(json!({"event": event})));
    };
    tokio::join!(stage.scene.cli(&["channels", "login", "whatsapp"]), phone).0
}

async fn is_down(stage: &Stage, cause: &str) -> Value {
    let names_it = |health: &Value| health["lastError"].as_str().is_some_and(|error| error.contains(cause));
    stage.health(cause, |health| health["state"] == "unhealthy" && names_it(health)).await
}

/// The steps of docs/channels/whatsapp.md.
#[tokio::test]
#[ignore = "slow tier"]
async fn a_qr_code_links_the_account_and_logout_unlinks_it_while_the_supervisor_runs() {
    let (whatsapp, mut stage) = unlinked().await;
    stage.launch().await;
    is_down(&stage, "not linked; run `openclaw-supervisor channels login whatsapp`").await;
    assert_eq!(whatsapp.connections(), 0);
    assert_has(log_in(&whatsapp, &stage, &["expired"]).await.failure(), "no code was scanned");

    let said = log_in(&whatsapp, &stage, &["paired", "connected"]).await.ok();
    let places = ["not an official", "█", "Linked devices", "Linked to +15550100000."].map(|part| said.find(part));
    assert!(places[0].is_some() && places.is_sorted(), "{said}");
    stage.chat(Alice, ALICE, "linked").await;
    assert_has(stage.scene.cli(&["channels", "login", "--channel", "whatsapp"]).await.ok(), "already");
    stage.chat(Alice, ALICE, "still linked").await;
    assert_lacks(stage.scene.log(), QR_CODE);

    assert_has(stage.scene.cli(&["channels", "logout", "whatsapp"]).await.ok(), "Unlinked");
    assert_eq!(whatsapp.said("unlink").len(), 1);
    is_down(&stage, "not linked").await;
    assert!(!stage.scene.state.join("channels/whatsapp/default/device/keys").exists());
}

#[tokio::test]
#[ignore = "slow tier"]
async fn a_login_that_is_killed_gives_the_account_back() {
    let (whatsapp, mut stage) = unlinked().await;
    stage.launch().await;
    let mut login = stage.scene.command(&["channels", "login", "whatsapp"]).stdout(Stdio::null()).spawn().unwrap();
    eventually("the dial", async || whatsapp.said("hello").pop()).await;
    stage.health("the wait", |health| health["lastError"] == "a login or logout is under way").await;
    login.kill().await.unwrap();
    is_down(&stage, "not linked").await;
}

#[tokio::test]
#[ignore = "slow tier"]
async fn a_device_that_is_logged_out_or_banned_says_so_and_stops_dialling() {
    let (whatsapp, mut stage) = unlinked().await;
    for (event, cause) in [("loggedOut", "logged out"), ("banned", "banned this account")] {
        log_in(&whatsapp, &stage, &["paired", "connected"]).await.ok();
        stage.resume().await;
        let connections = whatsapp.connections();
        whatsapp.emit(json!({"event": event}));
        is_down(&stage, cause).await;
        stage.kill().await;
        stage.launch().await;
        is_down(&stage, cause).await;
        assert_eq!(whatsapp.connections(), connections);
        stage.kill().await;
    }
    assert_has(stage.scene.cli(&["channels", "login", "whatsapp"]).await.failure(), "banned");
    assert_has(stage.scene.cli(&["channels", "logout", "whatsapp"]).await.ok(), "Remove it on the phone");
}

#[tokio::test]
#[ignore = "slow tier"]
async fn a_linked_id_with_the_owners_digits_is_a_stranger() {
    let whatsapp = WhatsApp::start().await;
    let keys = json!({"allowFrom": ["+1 (555) 010-0001"], "dmPolicy": "allowlist", "replyToMode": "first"});
    let stage = Stage::start(Box::new(whatsapp.clone()), keys).await;
    let asked = stage.say(Alice, ALICE, "! touch made").await;
    let card = stage.card(ALICE, "touch made").await;
    let approve = format!("/approve {} allow-once", card.id);
    whatsapp.emit(json!({"event": "message", "id": "B1", "from": "15550100001@lid", "text": approve}));
    eventually("the refusal", async || stage.scene.log().contains("whatsapp:15550100001@lid").then_some(())).await;
    assert_eq!(stage.scene.read("made"), None);

    // One that could not be decrypted, and that the phone passed on.
    whatsapp.emit(json!({"event": "resent", "id": "B2", "from": "15550100001@s.whatsapp.net", "text": approve}));
    stage
        .finds(ALICE, "the reply", |shown| shown.iter().find(|it| it.reply_to.as_ref() == Some(&asked)).cloned())
        .await;
    eventually("the command", async || stage.scene.read("made")).await;
}

#[tokio::test]
#[ignore = "slow tier"]
async fn only_what_starts_a_turn_is_marked_as_read() {
    let whatsapp = WhatsApp::start().await;
    let mut stage = Stage::start(Box::new(whatsapp.clone()), json!({"allowFrom": null})).await;
    stage.scene.reconfigure(json!({"tools": {"exec": {"security": "full"}}})).await;
    stage.say(Bob, BOB, "a stranger").await;
    stage.sees(BOB, "pairing code").await;
    let id = stage.say(Alice, Place::Group, mention("RUN: sleep 600")).await;
    eventually("typing", async || whatsapp.saw_typing(Place::Group).await.then_some(())).await;
    let receipt = json!({"method": "read", "to": whatsapp.group_id(), "participant": "900000000000001@lid", "id": id});
    assert_eq!((whatsapp.said("read"), whatsapp.said("offline")), (vec![receipt], vec![]));
}

#[tokio::test]
#[ignore = "slow tier"]
async fn on_a_personal_number_the_owner_talks_to_themselves() {
    let whatsapp = WhatsApp::start().await;
    let keys = json!({"selfChatMode": true, "dmPolicy": "allowlist", "allowFrom": [NUMBER]});
    let stage = Stage::start(Box::new(whatsapp.clone()), keys).await;
    whatsapp.emit(json!({"event": "message", "id": "B1", "from": format!("{LID}@lid"), "text": "a note"}));
    assert_eq!(stage.sees(SELF_CHAT, "a note").await.text, "🤖 ECHO: a note");
    assert_eq!((whatsapp.said("read").len(), whatsapp.said("offline").len()), (0, 1));
}

/// With no supervisor, the test's own proxy stands in for the sandbox's.
async fn bare(whatsapp: &WhatsApp, proxy: &Proxy, folder: &tempfile::TempDir) -> Bare {
    use std::os::unix::fs::PermissionsExt;
    let (script, program) = (folder.path().join("plugin"), &whatsapp.config()["plugin"]["command"]);
    std::fs::write(&script, format!("#!/bin/sh\nHTTPS_PROXY={} exec {program} --linked\n", proxy.url)).unwrap();
    std::fs::set_permissions(&script, std::fs::Permissions::from_mode(0o755)).unwrap();
    let mut bot = Bare::new(whatsapp, json!({"plugin": {"command": script}}));
    bot.setup.ping_seconds = 30;
    bot.start().await.unwrap();
    bot
}

#[tokio::test]
#[ignore = "slow tier"]
async fn whatsapp_gets_no_receipt_for_a_message_that_was_not_stored_nor_for_those_after_it() {
    let (whatsapp, proxy, folder) = (WhatsApp::start().await, Proxy::start().await, tempfile::tempdir().unwrap());
    let mut bot = bare(&whatsapp, &proxy, &folder).await;
    bot.heard.log().refuse = true;
    for text in ["one", "two"] {
        whatsapp.say(Alice, ALICE, Say::from(text)).await;
    }
    assert_has(bot.ended().await, "the disk is full");
    assert_eq!(whatsapp.said("receipt"), [Value::Null; 0]);
    bot.start().await.unwrap();
    assert_eq!([bot.message().await.text, bot.message().await.text], ["one", "two"]);
    eventually("the receipts", async || (whatsapp.said("receipt").len() == 2).then_some(())).await;
}

#[tokio::test]
#[ignore = "slow tier"]
async fn a_file_goes_as_what_a_phone_can_show_and_a_voice_note_as_one() {
    let (whatsapp, proxy, folder) = (WhatsApp::start().await, Proxy::start().await, tempfile::tempdir().unwrap());
    let bot = bare(&whatsapp, &proxy, &folder).await;
    let chat = Chat { kind: ChatKind::Direct, id: whatsapp.sender_id(Alice), thread: None };
    // One Ogg page, which ends after two and a half seconds.
    let bytes = [&b"OggS\0\x04"[..], &120_000_i64.to_le_bytes(), &[0; 13]].concat();
    let mimes = [File::VOICE_NOTE, "audio/mpeg", "image/png", "video/mp4", "image/svg+xml"];
    for (key, mime) in mimes.into_iter().enumerate() {
        let file = File { name: "a".into(), mime: mime.into(), bytes: bytes.clone() };
        let upload = Action::Upload { chat: chat.clone(), file, key: key.to_string() };
        assert_eq!(bot.perform(upload.clone()).await.unwrap(), bot.perform(upload).await.unwrap());
    }
    let shown = whatsapp.shown(ALICE).await;
    let kinds: Vec<_> = shown.iter().map(|it| it.source.trim_end_matches("_message")).collect();
    assert_eq!(kinds, ["audio", "audio", "image", "video", "document"]);
    assert!(shown.iter().all(|it| it.file.as_ref().unwrap().bytes == bytes));
    let sent = whatsapp.said("send");
    let [note, song] = [0, 2].map(|at| &sent[at]["message"]["audio_message"]);
    assert_eq!(json!([note["ptt"], note["seconds"], note["mimetype"], song["ptt"]]), json!([true, 3, mimes[0], false]));
}
