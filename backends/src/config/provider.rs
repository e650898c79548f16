//! `models.providers.<id>`: who thinks.

use std::collections::BTreeMap;
use std::fmt;
use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::Secret;
use crate::{Failure, FailureKind, Usage};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProviderSettings {
    /// An `http` or `https` URL, kept without a trailing slash.
    #[serde(deserialize_with = "base_url")]
    pub base_url: Option<String>,
    pub api: Option<Api>,
    pub api_key: Option<Secret>,
    #[serde(deserialize_with = "headers")]
    pub headers: BTreeMap<String, Secret>,
    /// Send the key as `Authorization: Bearer` even where the API has a header of its own.
    pub auth_header: bool,
    /// How long the provider may stay silent during one request.
    pub timeout_seconds: Option<NonZeroU64>,
    pub models: Vec<ModelSettings>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ModelSettings {
    pub id: String,
    /// For display.
    pub name: Option<String>,
    /// Overrides the provider's `api`.
    pub api: Option<Api>,
    pub context_window: Option<NonZeroU32>,
    /// The longest reply to ask for.
    pub max_tokens: Option<NonZeroU32>,
    pub cost: Option<Price>,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Price {
    #[serde(deserialize_with = "dollars")]
    pub input: f64,
    #[serde(deserialize_with = "dollars")]
    pub output: f64,
    #[serde(deserialize_with = "dollars")]
    pub cache_read: f64,
    #[serde(deserialize_with = "dollars")]
    pub cache_write: f64,
}

impl Price {
    /// In dollars. Cached tokens that have no price of their own cost as much as other input.
    pub fn of(&self, usage: &Usage) -> f64 {
        let cached = |price: f64| if price > 0.0 { price } else { self.input };
        let parts = [
            (usage.input, self.input),
            (usage.output, self.output),
            (usage.cache_read, cached(self.cache_read)),
            (usage.cache_write, cached(self.cache_write)),
        ];
        parts.into_iter().map(|(tokens, price)| tokens as f64 * price).sum::<f64>() / 1e6
    }
}

/// A model API's wire format. Every name that OpenClaw knows parses; a runtime that cannot speak one
/// says so when it starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    #[default]
    OpenaiCompletions,
    OpenaiResponses,
    #[serde(alias = "openai-codex-responses")]
    OpenaiChatgptResponses,
    AzureOpenaiResponses,
    AnthropicMessages,
    GoogleGenerativeAi,
    GoogleVertex,
    GithubCopilot,
    BedrockConverseStream,
    Ollama,
    PiMessages,
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Where an agent reaches its model. For a child process, replace `base_url`, `key` and `headers`
/// with a proxy and a stand-in.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Endpoint {
    pub api: Api,
    /// Shaped like the provider's `baseUrl`. The OpenAI formats append `/chat/completions` or
    /// `/responses`; Anthropic's appends `/v1/messages`, or `/messages` if the URL ends in `/v1`.
    pub base_url: String,
    pub key: Option<Secret>,
    pub headers: BTreeMap<String, Secret>,
    /// How long the provider may stay silent during one request.
    pub timeout: Option<Duration>,
    pub max_tokens: Option<NonZeroU32>,
}

impl Endpoint {
    /// The address as Anthropic's clients want it: they add `/v1` themselves.
    pub(crate) fn anthropic_base_url(&self) -> &str {
        self.base_url.strip_suffix("/v1").unwrap_or(&self.base_url)
    }

    /// Fails unless this is the one format that `program` speaks.
    pub(crate) fn require(&self, api: Api, program: &str) -> Result<(), Failure> {
        if self.api == api {
            return Ok(());
        }
        let message = format!(
            "{program} speaks only {api}, and this model's provider uses {}. Change the provider's api, or the \
             model's agentRuntime.",
            self.api
        );
        Err(Failure::new(FailureKind::Config, message))
    }
}

impl ProviderSettings {
    /// The direct way to `model`, which need not be listed in `models`.
    pub fn endpoint(&self, model: &str) -> Result<Endpoint, Failure> {
        let listed = self.models.iter().find(|listed| listed.id == model);
        let Some(base_url) = self.base_url.clone() else {
            let message = format!("The provider of {model} has no address. Set its baseUrl under models.providers.");
            return Err(Failure::new(FailureKind::Config, message));
        };
        Ok(Endpoint {
            api: listed.and_then(|model| model.api).or(self.api).unwrap_or_default(),
            base_url,
            key: self.api_key.clone(),
            headers: self.headers.clone(),
            timeout: self.timeout_seconds.map(|seconds| Duration::from_secs(seconds.get())),
            max_tokens: listed.and_then(|model| model.max_tokens),
        })
    }
}

fn dollars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let price = f64::deserialize(deserializer)?;
    if price >= 0.0 { Ok(price) } else { Err(D::Error::custom("expected dollars for a million tokens, 0 or more")) }
}

fn base_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let text = String::deserialize(deserializer)?;
    match Url::parse(&text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Some(text.trim().trim_end_matches('/').to_owned())),
        _ => Err(D::Error::custom("expected an http or https URL, such as \"https://api.openai.com/v1\"")),
    }
}

fn headers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, Secret>, D::Error> {
    let headers = BTreeMap::<String, Secret>::deserialize(deserializer)?;
    for (name, value) in &headers {
        if HeaderName::try_from(name).is_err() || HeaderValue::try_from(value.expose()).is_err() {
            return Err(D::Error::custom(format!(
                "header {name:?}: expected an HTTP header name and a one-line value"
            )));
        }
    }
    Ok(headers)
}
