//! What is particular to WeCom, against its fake and a file that its SDK decrypted.

use openclaw_channels::{Action, Done, ErrorKind, File};
use openclaw_tests::assert_has;
use openclaw_tests::platforms::{Platform, SDK, Say, SharedFile, User::Alice, wecom::WeCom};
use serde_json::json;

use crate::bare::{Bare, outlives_a_failed_commit};
use crate::stage::{ALICE, Stage};

#[tokio::test]
async fn a_file_is_decrypted_as_the_sdk_does_it_and_never_with_a_wrong_key() {
    let wecom = WeCom::start().await;
    let bot = Bare::started(&wecom, json!({})).await;
    let [key, plain, encrypted] = ["aeskey", "plain", "encrypted"].map(|name| SDK["wecom"][name].as_str().unwrap());
    let fetch = async |key: &str, limit: usize| {
        wecom.share("%E6%8A%A5+1.txt", key, hex::decode(encrypted).unwrap());
        let attachment = bot.message().await.attachments.remove(0);
        bot.perform(Action::Download { attachment, limit: limit as u64 }).await
    };
    let Ok(Done::File { file }) = fetch(key, plain.len()).await else { panic!("no file") };
    assert_eq!((file.name.as_str(), file.bytes.as_slice()), ("报+1.txt", plain.as_bytes()));
    assert_has(fetch(key, plain.len() - 1).await.unwrap_err().message, "larger than");
    assert_has(fetch(&key.replace('a', "b"), 100).await.unwrap_err().message, "does not fit its key");
}

#[tokio::test]
async fn a_large_file_goes_in_chunks_and_a_second_program_is_named() {
    let wecom = WeCom::start().await;
    let bot = Bare::started(&wecom, json!({})).await;
    let chat = bot.open_direct("Alice").await.unwrap();
    let bytes: Vec<_> = (0..600_000_u32).map(|at| (at % 251) as u8).collect();
    bot.upload(&chat, "a.bin", "application/octet-stream", &bytes).await.unwrap();
    assert!(wecom.shown(ALICE).await.remove(0).file.unwrap().bytes == bytes);

    wecom.displace();
    assert_eq!(bot.ended().await.kind, ErrorKind::Conflict);
    assert_eq!(bot.send(&chat, "later", "b").await.unwrap_err().kind, ErrorKind::Passing);
}

#[tokio::test]
async fn each_file_goes_as_the_kind_whose_limits_it_fits() {
    let wecom = WeCom::start().await;
    let bot = Bare::started(&wecom, json!({})).await;
    let chat = bot.open_direct("Alice").await.unwrap();
    for (mime, kind) in [
        ("audio/amr; milliseconds=60000", "voice"),
        ("audio/amr; milliseconds=60001", "file"),
        (File::VOICE_NOTE, "file"),
        ("image/png", "image"),
    ] {
        bot.upload(&chat, "a", mime, b"#!AMR\n").await.unwrap();
        assert_eq!(wecom.shown(ALICE).await.pop().unwrap().source, kind, "{mime}");
    }
    assert_has(bot.upload(&chat, "a", "text/plain", &vec![0; (20 << 20) + 1]).await.unwrap_err().message, "20 MiB");
}

#[tokio::test]
async fn a_file_keeps_the_name_that_only_its_download_gives() {
    let stage = Stage::start(Box::new(WeCom::start().await), json!({})).await;
    let file = SharedFile { name: "budget.csv".into(), mime: "text/csv".into(), bytes: b"1,2".into() };
    stage.say(Alice, ALICE, Say { file: Some(file), ..Say::default() }).await;
    stage.scene.model.hears("budget.csv").await;
}

#[tokio::test]
async fn a_message_outlives_a_failed_commit() {
    outlives_a_failed_commit(&WeCom::start().await, json!({})).await;
}
