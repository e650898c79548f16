//! Has a language model look at a file for one that cannot.

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use openclaw_backends::{Api, Endpoint, Prompt, ask_once};

use super::{Interpreter, name, prompt};
use crate::agents::choice;
use crate::app::App;
use crate::config::Settings;
use crate::media::settings::Entry;
use crate::media::{Content, Kind};

pub struct Describer {
    model: String,
    endpoint: Endpoint,
    prompt: String,
}

impl Describer {
    pub fn new(settings: &Settings, entry: &Entry, kind: Kind) -> Result<Self> {
        ensure!(entry.model.is_some(), "it has no `model`");
        let choice = choice::named(settings, settings.default_agent(), &name(entry)).map_err(anyhow::Error::msg)?;
        let mut endpoint = choice.endpoint.context("it needs a provider with an API key")?;
        let has_a_way = match kind {
            Kind::Audio => endpoint.api == Api::GoogleGenerativeAi,
            Kind::Video => matches!(endpoint.api, Api::GoogleGenerativeAi | Api::OpenaiCompletions),
            _ => true,
        };
        ensure!(has_a_way, "the format {} carries none", endpoint.api);
        if let Some(url) = &entry.base_url {
            endpoint.base_url = url.trim().trim_end_matches('/').to_owned();
        }
        endpoint.headers.extend(entry.headers.clone());
        Ok(Self { model: choice.model, endpoint, prompt: prompt(entry, kind) })
    }
}

#[async_trait]
impl Interpreter for Describer {
    async fn interpret(&self, _: &App, content: &Content) -> Result<String> {
        let prompt = Prompt { text: self.prompt.clone(), images: vec![content.inline()] };
        let text = ask_once(self.model.clone(), self.endpoint.clone(), prompt).await?;
        ensure!(content.kind == Kind::Audio || !text.trim().is_empty(), "it said nothing");
        Ok(text)
    }
}
