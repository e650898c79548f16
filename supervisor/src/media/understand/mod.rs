//! Turns a recording, a picture or a video into text, with the first entry of `tools.media` that manages it.

mod describe;
pub mod pdf;
mod pdf_text;
mod transcribe;

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;

use super::program::{self, Program, Run};
use super::service::{Api, Attempts};
use super::settings::Entry;
use super::{Content, Kind};
use crate::app::App;
use crate::config::Settings;

/// Where the config sets no limit: some hours of speech.
const MAX_CHARS: usize = 200_000;
/// What every speech recogniser reads.
const PLAIN_WAV: &[&str] = &["-vn", "-ac", "1", "-ar", "16000", "-c:a", "pcm_s16le"];

#[async_trait]
trait Interpreter: Send + Sync {
    async fn interpret(&self, app: &App, content: &Content) -> Result<String>;
}

pub fn is_configured(settings: &Settings, kind: Kind) -> bool {
    !entries(settings, kind).is_empty()
}

/// Whether some entry has all that it needs.
pub fn is_usable(settings: &Settings, kind: Kind) -> bool {
    entries(settings, kind).iter().any(|entry| interpreter(settings, entry, kind).is_ok())
}

/// The words of a recording, or a description of anything else. A recording without speech gives none.
pub async fn text_of(app: &App, content: &Content) -> Result<String> {
    let (settings, kind) = (app.settings(), content.kind);
    let entries = entries(&settings, kind);
    if entries.is_empty() {
        bail!("no model is set up for {}; add one to tools.media.models", kind.name());
    }
    let (megabytes, seconds) = match kind {
        Kind::Audio => (20, 60),
        Kind::Video => (50, 120),
        _ => (10, 60),
    };
    let mut attempts = Attempts::default();
    for entry in &entries {
        let interpret = async {
            let most = entry.max_bytes.map_or(megabytes << 20, NonZeroUsize::get);
            ensure!(content.bytes.len() <= most, "the file is over its limit of {most} bytes (maxBytes)");
            interpreter(&settings, entry, kind)?.interpret(app, content).await
        };
        let limit = Duration::from_secs(entry.timeout_seconds.map_or(seconds, NonZeroU32::get).into());
        if let Some(text) = attempts.make(&name(entry), limit, interpret).await {
            return Ok(text.trim().chars().take(max_chars(entry, kind)).collect());
        }
    }
    Err(attempts.into_error())
}

pub(super) fn problems(settings: &Settings) -> Vec<String> {
    let shared = &settings.config.media.understanding.models;
    let unused = shared.iter().filter(|entry| capabilities(entry).is_empty());
    let mut problems: Vec<_> =
        unused.map(|entry| format!("{} is not used: give it `capabilities`", name(entry))).collect();
    for kind in [Kind::Audio, Kind::Image, Kind::Video] {
        problems.extend(entries(settings, kind).iter().filter_map(|entry| {
            let error = interpreter(settings, entry, kind).err()?;
            Some(format!("{} cannot take {}: {error:#}", name(entry), kind.name()))
        }));
    }
    problems
}

/// In the order in which they are tried, each with the settings of its kind filled in.
fn entries(settings: &Settings, kind: Kind) -> Vec<Entry> {
    let media = &settings.config.media;
    let of_kind = media.understanding.of(kind);
    if of_kind.enabled == Some(false) {
        return Vec::new();
    }
    let shared = media.understanding.models.iter().filter(|entry| capabilities(entry).contains(&kind));
    let mut entries: Vec<_> = of_kind.models.iter().chain(shared).cloned().collect();
    if kind == Kind::Image {
        entries.extend(media.image_model.names().into_iter().map(Entry::of_model));
    }
    for entry in &mut entries {
        entry.prompt = entry.prompt.take().or(of_kind.prompt.clone());
        entry.language = entry.language.take().or(of_kind.language.clone());
        entry.base_url = entry.base_url.take().or(of_kind.base_url.clone());
        entry.max_chars = entry.max_chars.or(of_kind.max_chars);
        entry.max_bytes = entry.max_bytes.or(of_kind.max_bytes);
        entry.timeout_seconds = entry.timeout_seconds.or(of_kind.timeout_seconds);
        entry.headers = of_kind.headers.clone().into_iter().chain(std::mem::take(&mut entry.headers)).collect();
    }
    if let Some(preferred) = of_kind.preferred_model.as_deref().map(str::trim) {
        entries.sort_by_key(|entry| {
            let by_provider = entry.provider.as_ref().map(|id| format!("provider:{id}"));
            let by_command = entry.command.as_ref().map(|command| format!("cli:{command}"));
            ![Some(name(entry)), entry.model.clone(), by_provider, by_command]
                .iter()
                .flatten()
                .any(|it| it == preferred)
        });
    }
    entries
}

fn capabilities(entry: &Entry) -> &[Kind] {
    let model = entry.model.as_deref().unwrap_or_default();
    match entry.provider.as_deref() {
        _ if !entry.capabilities.is_empty() => &entry.capabilities,
        _ if entry.command.is_some() => &[],
        Some("google") => &[Kind::Image, Kind::Audio, Kind::Video],
        Some("qwen" | "moonshot") => &[Kind::Image, Kind::Video],
        Some("groq" | "mistral") => &[Kind::Audio],
        Some(id) if Api::of(id) != Api::OpenAi => &[Kind::Audio],
        _ if ["whisper", "transcribe"].iter().any(|word| model.contains(word)) => &[Kind::Audio],
        _ => &[Kind::Image],
    }
}

fn interpreter<'a>(settings: &Settings, entry: &'a Entry, kind: Kind) -> Result<Box<dyn Interpreter + 'a>> {
    if let Some(command) = &entry.command {
        let program = Program { command, args: &entry.args, env: &entry.env, read: &entry.read };
        ensure!(!entry.args.is_empty(), "it has no `args`; pass it the file as {{{{AttachmentPath}}}}");
        program.check(settings)?;
        return Ok(Box::new(Local { program, entry }));
    }
    let describer = describe::Describer::new(settings, entry, kind);
    match entry.provider.as_deref() {
        // Gemini has no endpoint for transcripts, and listens as it looks.
        Some(id) if kind == Kind::Audio && describer.is_err() && id != "google" => {
            Ok(Box::new(transcribe::Transcriber::new(settings, id, entry)?))
        }
        _ => Ok(Box::new(describer?)),
    }
}

fn name(entry: &Entry) -> String {
    let parts = [&entry.provider, &entry.model].into_iter().flatten().map(String::as_str);
    entry.command.clone().unwrap_or_else(|| parts.collect::<Vec<_>>().join("/"))
}

fn max_chars(entry: &Entry, kind: Kind) -> usize {
    entry.max_chars.map_or(if kind == Kind::Audio { MAX_CHARS } else { 500 }, NonZeroUsize::get).min(MAX_CHARS)
}

fn prompt(entry: &Entry, kind: Kind) -> String {
    entry.prompt.clone().unwrap_or_else(|| match kind {
        Kind::Audio => "Write down what is said, and nothing else.".to_owned(),
        _ => format!(
            "Describe this {} in at most {} characters, with any text or speech in it.",
            kind.name(),
            max_chars(entry, kind)
        ),
    })
}

/// The recording as a WAV file if ffmpeg is there to make one, and else as it is.
async fn as_wav(app: &App, content: &Content) -> Result<Content> {
    program::convert(app, content, PLAIN_WAV, "wav").await.unwrap_or_else(|| Ok(content.clone()))
}

struct Local<'a> {
    program: Program<'a>,
    entry: &'a Entry,
}

#[async_trait]
impl Interpreter for Local<'_> {
    async fn interpret(&self, app: &App, content: &Content) -> Result<String> {
        let (entry, kind) = (self.entry, content.kind);
        let is_encoded = kind == Kind::Audio && content.extension != "wav";
        let input = if is_encoded { as_wav(app, content).await? } else { content.clone() };
        let values = vec![
            ("Prompt", prompt(entry, kind)),
            ("MaxChars", max_chars(entry, kind).to_string()),
            ("Language", entry.language.clone().unwrap_or("auto".into())),
        ];
        let text = self.program.run(app, Run { input: Some(&input), output: "txt", values, stdin: &[] }).await?;
        // whisper.cpp's word for silence.
        Ok(String::from_utf8_lossy(&text).replace("[BLANK_AUDIO]", ""))
    }
}
