//! What on this machine could run an agent: claude, codex, providers' keys and Ollama.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::future::join_all;
use openclaw_backends::{Api, ModelSettings, list_models};
use openclaw_node::Machine;
use openclaw_node::doctor::Trial;

use super::ollama_host::address;
use super::terminal::say;
use crate::agents::choice::{self, VENDORS, Vendor};
use crate::config::Settings;
use crate::models::{self, KNOWN};
use crate::{agents, doctor};

pub const OLLAMA: &str = "ollama";
const OLLAMA_DEADLINE: Duration = Duration::from_secs(15);
const MAX_OLLAMA_MODELS: usize = 10;

pub struct Candidate {
    /// As `--model` takes it.
    pub model: String,
    pub label: String,
    /// It needs no sign-in and no further answer.
    pub is_ready: bool,
}

/// Says what it finds. Those that are ready come first.
pub async fn candidates(settings: &Settings) -> Vec<Candidate> {
    say("Looking for claude, codex, keys and Ollama...");
    let machine = agents::machine(settings);
    let (clis, local) = tokio::join!(join_all(VENDORS.iter().map(|it| cli(settings, &machine, it))), ollama(settings));
    let mut found = Vec::new();
    for (vendor, cli) in VENDORS.iter().zip(clis) {
        line(vendor.program, cli.as_ref().map_or_else(String::as_str, |it| &it.label));
        found.extend(cli.map(|it| Candidate { label: format!("{} {}", vendor.program, it.label), ..it }));
    }

    let keyed = KNOWN.iter().filter(|known| !known.is_local()).filter_map(|known| {
        Some((known, models::provider(settings, known.id()).ok()??.credentials.first()?.name.clone()))
    });
    let (known, names): (Vec<_>, Vec<_>) = keyed.unzip();
    line("keys", &if names.is_empty() { "none".to_owned() } else { names.join(", ") });
    found.extend(known.iter().zip(&names).map(|(known, name)| {
        let model = known.first_model.map_or(known.id().to_owned(), |model| format!("{}/{model}", known.id()));
        Candidate { label: format!("{model}, with the key in {name}"), model, is_ready: known.first_model.is_some() }
    }));

    match local {
        Ok((url, models)) => {
            line("Ollama", &format!("at {url}; models that can chat: {}", models.len()));
            found.extend(models.iter().take(MAX_OLLAMA_MODELS).map(|it| {
                let (model, note) = (format!("{OLLAMA}/{}", it.id), if has_tools(it) { "" } else { ", without tools" });
                Candidate { label: format!("{model}{note}"), model, is_ready: true }
            }));
        }
        Err(error) => line("Ollama", &error.to_string()),
    }
    found.sort_by_key(|candidate| !candidate.is_ready);
    found
}

fn line(what: &str, state: &str) {
    let state = state.strip_prefix(&format!("{what} ")).unwrap_or(state);
    say(format!("  {what:<7} {state}"));
}

async fn cli(settings: &Settings, machine: &Machine, vendor: &Vendor) -> Result<Candidate, String> {
    let agent = settings.default_agent();
    let choice = choice::named(settings, agent, vendor.backend)?;
    let (cli, command) = doctor::backends::cli_of(&choice.runtime).ok_or("is set up as another kind of backend")?;
    let trial = Trial::offline(machine, &doctor::site(settings, agent)).map_err(|error| error.to_string())?;
    let version = cli.version(&trial, command).await.map_err(|finding| super::in_words(&finding).replace('\n', " "))?;
    let is_ready = choice.is_ready(settings);
    let access = match choice.credentials.first() {
        Some(credential) => format!("with the key in {}", credential.name),
        None if is_ready => "signed in".to_owned(),
        None => "once it is signed in".to_owned(),
    };
    Ok(Candidate { model: choice.name(), label: format!("{version}, {access}"), is_ready })
}

/// Its address and the models that can chat, those with tools first.
pub async fn ollama(settings: &Settings) -> Result<(String, Vec<ModelSettings>)> {
    let url = ollama_url(settings)?;
    let provider = models::provider(settings, OLLAMA).map_err(|problem| anyhow!(problem))?.context("unknown")?;
    let mut endpoint = provider.endpoint("").map_err(|problem| anyhow!(problem))?;
    (endpoint.base_url, endpoint.api) = (url.clone(), Api::Ollama);
    let listed = tokio::time::timeout(OLLAMA_DEADLINE, list_models(&endpoint)).await.ok().and_then(Result::ok);
    let mut models =
        listed.with_context(|| format!("no Ollama answers at {url}; OLLAMA_HOST names another address"))?;
    models.sort_by_key(|model| !has_tools(model));
    Ok((url, models))
}

/// The config's, or else from `OLLAMA_HOST`.
pub fn ollama_url(settings: &Settings) -> Result<String> {
    if let Some(url) = settings.config.models.providers.get(OLLAMA).and_then(|entry| entry.base_url.clone()) {
        return Ok(url);
    }
    let host = settings.variable("OLLAMA_HOST").unwrap_or_default();
    address(&host).with_context(|| format!("OLLAMA_HOST is {host:?}; expected HOST, HOST:PORT or a URL"))
}

fn has_tools(model: &ModelSettings) -> bool {
    model.compat.supports_tools != Some(false)
}
