//! The whole way with real programs: espeak-ng speaks, and whisper.cpp listens with OpenAI's tiny model.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use openclaw_tests::platforms::User::Alice;
use openclaw_tests::stage::{ALICE, telegram};
use openclaw_tests::{Ran, assert_has, peers};
use serde_json::json;
use tokio::process::Command;

use crate::{samples, sent, stage, with_file};

#[tokio::test]
#[ignore = "slow tier"]
async fn a_voice_note_is_transcribed_answered_and_spoken_back() {
    let Some((espeak, _)) = samples::program("espeak-ng").zip(samples::program("ffmpeg")) else { return };
    let folder = peers::folder().join("whisper");
    let Some(model) = peers::installed("whisper", folder.join("ggml-tiny.bin")) else { return };
    let ears = json!({
        "command": folder.join("bin/whisper-cli"), "read": [folder], "capabilities": ["audio"], "timeoutSeconds": 600,
        "args": ["-m", model, "-t", "1", "-bs", "1", "--audio-ctx", "512", "--no-timestamps", "-f", "{{AttachmentPath}}"],
    });
    let voice = json!({"command": espeak, "args": ["-v", "en-us", "-s", "140", "-w", "{{OutputPath}}", "{{Text}}"], "outputFormat": "wav"});
    let config = json!({"tools": {"media": {"models": [ears]}}, "tts": {"auto": "inbound", "providers": {"tts-local-cli": voice}}});
    let stage = stage(telegram().await, config).await;

    let mut record = Command::new(espeak);
    record.args(["-v", "en-us", "-s", "140", "-w", "question.wav", "What is the weather like today?"]);
    Ran::of(record.current_dir(&stage.scene.root)).await.ok();
    let note = samples::ffmpeg(&stage.scene, "-i question.wav -c:a libopus", "question.ogg").await;
    stage.say(Alice, ALICE, with_file("", "voice", &note)).await;

    assert_has(stage.sees(ALICE, "ECHO: ").await.text.to_lowercase(), "weather like today");
    let (message, answer) = sent(&stage, ALICE, "voice.ogg").await;
    assert_eq!(message.source, "voice");
    let recording = json!({"audioBase64": STANDARD.encode(answer), "mimeType": "audio/ogg"});
    let heard = stage.supervisor().operator().await.call("talk.transcribe", recording).await;
    assert_has(heard["text"].as_str().unwrap().to_lowercase(), "weather like today");
}
