//! Voice notes, pictures, documents and video, in both directions.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod files;
mod generating;
mod hearing;
mod providers;
mod replies;
mod samples;
mod seeing;
mod speaking;
mod whisper;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use openclaw_tests::platforms::{Place, Platform, Say, SharedFile, Shown};
use openclaw_tests::stage::Stage;
use openclaw_tests::{Backend, Operator};
use serde_json::{Value, json};

async fn stage(platform: Box<dyn Platform>, config: Value) -> Stage {
    let mut stage = Stage::prepare(platform, Backend::Embedded, json!({})).await.unwrap();
    stage.scene.configure(config);
    stage.started().await
}

/// The sender's word for its type is always wrong.
fn with_file(text: &str, name: &str, bytes: &[u8]) -> Say {
    Say { file: Some(SharedFile { name: name.into(), mime: "text/plain".into(), bytes: bytes.into() }), ..text.into() }
}

/// Waits for the bot's message with a file of that name.
async fn sent(stage: &Stage, place: Place, name: &str) -> (Shown, Vec<u8>) {
    let with_file = |message: &Shown| Some((message.clone(), message.file.clone().filter(|it| it.name == name)?.bytes));
    stage.finds(place, name, |shown| shown.iter().rev().find_map(with_file)).await
}

/// One turn about a file, in a session of its own. Returns the reply.
async fn show(operator: &mut Operator, name: &str, bytes: &[u8]) -> String {
    let id = uuid::Uuid::new_v4().to_string();
    let attachments = json!([{"fileName": name, "mimeType": "text/plain", "content": STANDARD.encode(bytes)}]);
    let message = json!({"sessionKey": id, "message": "look", "idempotencyKey": id, "attachments": attachments});
    operator.call("chat.send", message).await;
    operator.reply(&id).await
}
