//! The flags. None takes a secret itself, since arguments show in the list of processes and in the shell's history.

use std::fs::File;
use std::io::Read;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use openclaw_backends::Api;
use serde_json::Value;

use super::{agent, channel};
use crate::config::parse_json5;
use crate::redact;

const MAX_SECRET_BYTES: u64 = 16 << 10;

const EXAMPLE: &str = "\
What the flags leave open is asked on a terminal. Without one, it stays as it is; if no model is set yet, the first
that can work is taken. Secrets are copied to onboard-secrets.json in the state folder.

Example:
  openclaw-supervisor onboard --non-interactive --model claude --api-key-env ANTHROPIC_API_KEY \\
    --channel telegram --token-file bot-token.txt --owner 123456789";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Options {
    /// Ask nothing, even on a terminal
    #[arg(long)]
    pub non_interactive: bool,
    /// claude, codex, ollama, a provider, or PROVIDER/MODEL
    #[arg(long, conflicts_with = "custom_base_url")]
    model: Option<String>,
    /// The variable that holds the model's key
    #[arg(long, value_name = "NAME", conflicts_with = "api_key_file")]
    api_key_env: Option<String>,
    /// The file that holds it
    #[arg(long, value_name = "FILE")]
    api_key_file: Option<PathBuf>,
    /// The address of a model server of your own
    #[arg(long, value_name = "URL", requires = "custom_model_id")]
    custom_base_url: Option<url::Url>,
    /// Its model
    #[arg(long, value_name = "ID", requires = "custom_base_url")]
    custom_model_id: Option<String>,
    /// Its name under models.providers
    #[arg(long, value_name = "ID", default_value = agent::CUSTOM, value_parser = word, requires = "custom_base_url")]
    custom_provider_id: String,
    /// Its wire format
    #[arg(long, value_name = "API", default_value = "openai", requires = "custom_base_url")]
    custom_compatibility: Compatibility,
    /// telegram, discord, slack, matrix or irc; any other is set up by --channel-option alone
    #[arg(long, value_name = "NAME", value_parser = word)]
    channel: Option<String>,
    /// The variable that holds the bot's token; on Matrix and IRC, its password
    #[arg(long, value_name = "NAME", requires = "channel", conflicts_with = "token_file")]
    token_env: Option<String>,
    /// The file that holds it
    #[arg(long, value_name = "FILE", requires = "channel")]
    token_file: Option<PathBuf>,
    /// The variable that holds Slack's app-level token
    #[arg(long, value_name = "NAME", requires = "channel", conflicts_with = "app_token_file")]
    app_token_env: Option<String>,
    /// The file that holds it
    #[arg(long, value_name = "FILE", requires = "channel")]
    app_token_file: Option<PathBuf>,
    /// A further key of that channel, such as host=irc.libera.chat. It can be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    channel_option: Vec<(String, Value)>,
    /// Your own id on that channel, or CHANNEL:ID. The owner approves commands and works in the real workspace
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    pub owner: Option<String>,
    /// The folder that the default agent works in
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// Saved as gateway.port
    #[arg(long, value_name = "PORT")]
    pub gateway_port: Option<NonZeroU16>,
    /// Do not ask about a channel
    #[arg(long, conflicts_with_all = ["channel", "channel_option"])]
    pub skip_channels: bool,
    /// Only write the settings: try no key or token, and run no turn
    #[arg(long)]
    pub skip_health: bool,
    /// OpenClaw's; every agent is confined either way
    #[arg(long, hide = true)]
    accept_risk: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Compatibility {
    Openai,
    OpenaiResponses,
    Anthropic,
}

impl Options {
    pub(super) fn agent(&self) -> Result<Option<agent::Wish>> {
        let key = secret(self.api_key_env.as_deref(), self.api_key_file.as_deref())?;
        let custom = self.custom_model_id.as_ref().map(|model| format!("{}/{}", self.custom_provider_id, model.trim()));
        let model = self.model.as_deref().map(|name| name.trim().to_owned()).or(custom);
        let api = match self.custom_compatibility {
            Compatibility::Openai => Api::OpenaiCompletions,
            Compatibility::OpenaiResponses => Api::OpenaiResponses,
            Compatibility::Anthropic => Api::AnthropicMessages,
        };
        let server = self.custom_base_url.as_ref().map(|url| (url.to_string(), api));
        Ok((model.is_some() || key.is_some()).then_some(agent::Wish { model, key, server }))
    }

    pub(super) fn channel(&self, can_ask: bool) -> Result<channel::Wish> {
        let is_placed = can_ask || self.channel.is_some() || self.channel_option.is_empty();
        ensure!(is_placed, "--channel-option needs --channel");
        Ok(channel::Wish {
            platform: self.channel.as_deref().map(channel::Platform::named),
            token: secret(self.token_env.as_deref(), self.token_file.as_deref())?,
            app_token: secret(self.app_token_env.as_deref(), self.app_token_file.as_deref())?,
            keys: self.channel_option.clone(),
        })
    }
}

fn secret(variable: Option<&str>, file: Option<&Path>) -> Result<Option<String>> {
    let (source, text) = match (variable, file) {
        (Some(name), _) => {
            let is_name = name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
            // Whoever wrote `$NAME` has passed the secret itself, which must not be printed.
            let source = if is_name { format!("the variable {name}") } else { "that variable".to_owned() };
            let value = std::env::var(name).ok();
            (source.clone(), value.with_context(|| format!("{source} is not set; give its name, without a $"))?)
        }
        (None, Some(file)) => {
            let mut text = String::new();
            let read = File::open(file).and_then(|opened| opened.take(MAX_SECRET_BYTES + 1).read_to_string(&mut text));
            read.with_context(|| format!("cannot read {} as UTF-8 text", file.display()))?;
            (file.display().to_string(), text)
        }
        (None, None) => return Ok(None),
    };
    let secret = text.trim_start_matches('\u{feff}').trim();
    let is_one_line = !secret.is_empty() && !secret.contains(char::is_control) && text.len() as u64 <= MAX_SECRET_BYTES;
    ensure!(is_one_line, "{source} must hold the secret alone, on one line");
    redact::remember(secret);
    Ok(Some(secret.to_owned()))
}

fn word(text: &str) -> Result<String, &'static str> {
    let is_word = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    is_word.then(|| text.to_ascii_lowercase()).ok_or("expected letters, digits, - and _")
}

/// A value that is not JSON5 is text.
fn key_and_value(text: &str) -> Result<(String, Value), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.trim().is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), parse_json5(value).unwrap_or_else(|_| value.trim().into())))
}
