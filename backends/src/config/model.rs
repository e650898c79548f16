//! `models.providers.<id>.models[]`: what is known of one model.

use std::num::NonZeroU32;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Api, Usage};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    /// Whether it takes a thinking level.
    pub reasoning: Option<bool>,
    /// `text`, `image` and so on. If none is named, it is sent everything.
    pub input: Vec<String>,
    pub cost: Option<Price>,
    pub compat: Compat,
}

/// Where a server departs from its wire format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Compat {
    pub supports_tools: Option<bool>,
    pub supports_usage_in_streaming: Option<bool>,
    pub supports_reasoning_effort: Option<bool>,
    pub max_tokens_field: Option<MaxTokensField>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MaxTokensField {
    MaxTokens,
    MaxCompletionTokens,
}

impl ModelSettings {
    pub fn takes_images(&self) -> bool {
        self.input.is_empty() || self.input.iter().any(|kind| kind == "image")
    }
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

fn dollars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let price = f64::deserialize(deserializer)?;
    if price >= 0.0 { Ok(price) } else { Err(D::Error::custom("expected dollars for a million tokens, 0 or more")) }
}
