//! Text to speech, with the first voice of `tts` that manages it.

mod remote;
mod words;

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use openclaw_channels::{File, VoiceFormat};
use remote::Remote;
pub use words::speakable;

use super::program::{self, Program, Run};
use super::service::{self, Attempts};
use super::settings::{OutputFormat, Tts, Voice};
use super::{Content, Kind};
use crate::app::App;
use crate::config::Settings;
use crate::redact;

const OPUS: &[&str] = &["-vn", "-ac", "1", "-ar", "48000", "-c:a", "libopus", "-b:a", "48k", "-f", "ogg"];
/// OpenClaw's providers that have a format of their own, which we do not speak.
const UNSUPPORTED: [&str; 10] =
    ["microsoft", "edge", "azure-speech", "google", "minimax", "mistral", "inworld", "gradium", "xai", "fal"];

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Ogg Opus, if it can be had.
    VoiceNote,
    /// Something that every browser plays.
    Playback,
}

#[async_trait]
trait Speaker: Send + Sync {
    async fn speak(&self, app: &App, text: &str, purpose: Purpose) -> Result<Vec<u8>>;

    /// In milliseconds, where the config sets none.
    fn patience(&self) -> u32 {
        120_000
    }

    fn warning(&self) -> Option<&'static str> {
        None
    }
}

pub fn is_configured(settings: &Settings) -> bool {
    voices(&settings.config.media.tts).iter().any(|(id, voice)| speaker(settings, id, voice).is_ok())
}

/// `text` must be within `tts.maxTextLength`.
pub async fn speak(app: &App, text: &str, purpose: Purpose) -> Result<Content> {
    let settings = app.settings();
    let (tts, text) = (&settings.config.media.tts, redact::text(text));
    let (voices, mut attempts) = (voices(tts), Attempts::default());
    ensure!(!voices.is_empty(), "no voice is set up; set tts.provider");
    for (id, voice) in &voices {
        let speaker = speaker(&settings, id, voice);
        let usual = speaker.as_ref().map_or(u32::MAX, |speaker| speaker.patience());
        let limit = Duration::from_millis(voice.timeout_ms.or(tts.timeout_ms).map_or(usual, NonZeroU32::get).into());
        let speak = async {
            let audio = Content::new(speaker?.speak(app, &text, purpose).await?);
            ensure!(audio.kind == Kind::Audio, "what it made is not audio");
            Ok(audio)
        };
        if let Some(audio) = attempts.make(id, limit, speak).await {
            return Ok(if purpose == Purpose::VoiceNote { as_voice_note(app, audio).await } else { audio });
        }
    }
    Err(attempts.into_error())
}

pub fn check_length(settings: &Settings, text: &str) -> Result<()> {
    let most = settings.config.media.tts.max_chars();
    ensure!(!text.trim().is_empty(), "there is no text to speak");
    ensure!(text.chars().count() <= most, "the text is over {most} characters (tts.maxTextLength)");
    Ok(())
}

/// Without ffmpeg it stays as it is, and goes as a file.
pub(super) async fn as_voice_note(app: &App, audio: Content) -> Content {
    if audio.is_voice_note() {
        return audio;
    }
    let converted = program::convert(app, &audio, OPUS, "ogg").await;
    converted.and_then(|it| it.map_err(|error| service::failure("a voice note", &error)).ok()).unwrap_or(audio)
}

/// A voice note in the `format` that its platform wants. If ffmpeg cannot make that, it stays as it is.
pub async fn in_format(app: &App, file: File, format: Option<VoiceFormat>) -> File {
    let Some(format) = format.filter(|_| file.voice_note().is_some()) else { return file };
    let options: &[_] = match format {
        VoiceFormat::M4a => &["-ac", "1", "-c:a", "aac", "-b:a", "64k", "-movflags", "+faststart"],
        VoiceFormat::Aac => &["-ac", "1", "-c:a", "aac", "-b:a", "64k"],
        VoiceFormat::Amr => &["-ac", "1", "-ar", "8000", "-c:a", "libopencore_amrnb", "-b:a", "12.2k"],
    };
    let converted = program::convert(app, &Content::new(file.bytes.clone()), options, format.extension()).await;
    let converted = converted.and_then(|it| it.map_err(|error| service::failure("a voice note", &error)).ok());
    converted.map(|audio| file.converted(format, audio.bytes.into())).unwrap_or(file)
}

pub(super) fn problems(settings: &Settings) -> Vec<String> {
    let problem = |(id, voice): &(&str, Voice)| match speaker(settings, id, voice) {
        Ok(speaker) => speaker.warning().map(str::to_owned),
        Err(error) => Some(format!("{id} cannot speak: {error:#}")),
    };
    voices(&settings.config.media.tts).iter().filter_map(problem).collect()
}

/// `provider` first, and then the others as they are written.
fn voices(tts: &Tts) -> Vec<(&str, Voice)> {
    let older = [("openai", &tts.openai), ("elevenlabs", &tts.elevenlabs)].map(|(id, it)| Some((id, it.as_ref()?)));
    let listed = tts.providers.iter().map(|(id, voice)| (id.as_str(), voice)).chain(older.into_iter().flatten());
    let mut voices: Vec<_> = listed.map(|(id, voice)| (id, voice.clone())).collect();
    if let Some(chosen) = tts.provider.as_deref().map(str::trim) {
        let at = voices.iter().position(|(id, _)| *id == chosen);
        let first = at.map_or((chosen, Voice::default()), |at| voices.remove(at));
        voices.insert(0, first);
    }
    voices.retain(|(_, voice)| voice.enabled != Some(false));
    voices
}

fn speaker<'a>(settings: &Settings, id: &str, voice: &'a Voice) -> Result<Box<dyn Speaker + 'a>> {
    if voice.command.is_some() || id == "tts-local-cli" {
        let line = voice.command.as_deref().context("it has no `command`")?;
        // It may be a whole command line.
        let words =
            if settings.home.resolve(line).is_file() { Some(vec![line.to_owned()]) } else { shlex::split(line) };
        let mut words = words.context("its `command` has an open quote")?.into_iter().chain(voice.args.clone());
        let local = Local { command: words.next().unwrap_or_default(), args: words.collect(), voice };
        local.program().check(settings)?;
        return Ok(Box::new(local));
    }
    if UNSUPPORTED.contains(&id) {
        bail!("it is not supported; use openai, elevenlabs, deepgram, tts-local-cli or a server in OpenAI's format");
    }
    Ok(Box::new(Remote::new(settings, id, voice)?))
}

struct Local<'a> {
    command: String,
    args: Vec<String>,
    voice: &'a Voice,
}

impl Local<'_> {
    fn program(&self) -> Program<'_> {
        Program { command: &self.command, args: &self.args, env: &self.voice.env, read: &self.voice.read }
    }
}

#[async_trait]
impl Speaker for Local<'_> {
    async fn speak(&self, app: &App, text: &str, _: Purpose) -> Result<Vec<u8>> {
        let output = match self.voice.output_format {
            Some(OutputFormat::Wav) => "wav",
            Some(OutputFormat::Opus) => "opus",
            Some(OutputFormat::Mp3) | None => "mp3",
        };
        let takes_argument = self.args.iter().any(|arg| arg.replace(' ', "").to_ascii_lowercase().contains("{{text}}"));
        let stdin = if takes_argument { &[] } else { text.as_bytes() };
        self.program().run(app, Run { input: None, output, values: vec![("Text", text.to_owned())], stdin }).await
    }
}
