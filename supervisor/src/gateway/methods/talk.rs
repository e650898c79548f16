//! Speech in both directions for a client that talks, and the files that went with replies.

use anyhow::{Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use openclaw_policies::scopes::Scope;
use openclaw_protocol::WireError;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Methods, NoParams};
use crate::media::speech::{self, Purpose};
use crate::media::{Content, Kind, understand};
use crate::store::{self, Tx};

pub fn register(methods: &mut Methods) {
    methods.add("talk.status", Scope::Read, |call, _: NoParams| async move {
        let settings = call.app.settings();
        let can_transcribe = understand::is_usable(&settings, Kind::Audio);
        Ok(json!({"canTranscribe": can_transcribe, "canSpeak": speech::is_configured(&settings)}))
    });
    methods.add("talk.transcribe", Scope::Write, transcribe);
    methods.add("talk.speak", Scope::Write, speak);
    methods.add_tx("media.get", Scope::Read, get);
}

/// A `mimeType` may come with it, and is not needed.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Recording {
    audio_base64: String,
}

async fn transcribe(call: Call, Recording { audio_base64 }: Recording) -> Result<Value> {
    let bytes = STANDARD.decode(audio_base64).map_err(|_| WireError::invalid("audioBase64 is not base64"))?;
    let audio = Content::new(bytes);
    let unknown = "audioBase64 is not a recording; send WAV, Ogg, WebM, MP3, MP4 or FLAC";
    ensure!(audio.kind == Kind::Audio, WireError::invalid(unknown));
    Ok(json!({"text": understand::text_of(&call.app, &audio).await.map_err(unavailable)?}))
}

#[derive(Deserialize)]
struct Speech {
    text: String,
}

async fn speak(call: Call, Speech { text }: Speech) -> Result<Value> {
    speech::check_length(&call.app.settings(), &text).map_err(|error| WireError::invalid(error.to_string()))?;
    let words = Some(speech::speakable(&text)).filter(|words| !words.is_empty()).unwrap_or(text);
    let audio = speech::speak(&call.app, &words, Purpose::Playback).await.map_err(unavailable)?;
    Ok(json!({"audioBase64": STANDARD.encode(&audio.bytes), "mimeType": audio.plain_mime()}))
}

fn unavailable(error: anyhow::Error) -> WireError {
    WireError::unavailable(format!("{error:#}"))
}

#[derive(Deserialize)]
struct Named {
    id: String,
}

fn get(_: &Call, tx: &Tx, Named { id }: Named) -> Result<Value> {
    let gone = || WireError::invalid("there is no such file, or it has expired (attachments.ttlHours)");
    let (file, bytes) = store::media::get(tx, &id)?.ok_or_else(gone)?;
    let mut answer = json!(file);
    answer["base64"] = STANDARD.encode(bytes).into();
    Ok(answer)
}
