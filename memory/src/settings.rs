//! `memory.search`, which was `memorySearch`. Every value is optional, so that an agent's can be laid over the defaults.

use std::collections::BTreeMap;
use std::fmt;
use std::num::{NonZeroU32, NonZeroUsize};

use secrecy::{ExposeSecret, SecretString};
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::Kind;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SearchSettings {
    pub enabled: Option<bool>,
    provider: Option<String>,
    pub model: Option<String>,
    pub remote: Remote,
    pub local: Local,
    pub output_dimensionality: Option<NonZeroU32>,
    pub input_type: Option<String>,
    pub query_input_type: Option<String>,
    pub document_input_type: Option<String>,
    pub extra_paths: Vec<ExtraPath>,
    sources: Option<Vec<Kind>>,
    remember_across_conversations: Option<bool>,
    experimental: Experimental,
    chunking: ChunkingSettings,
    query: QuerySettings,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Remote {
    pub base_url: Option<String>,
    pub api_key: Option<Secret>,
    pub headers: BTreeMap<String, Secret>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Local {
    /// A folder with the model's files, or `hf:OWNER/NAME`.
    pub model_path: Option<String>,
    /// Where `openclaw-embedder` is.
    pub command: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Experimental {
    session_memory: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct ChunkingSettings {
    tokens: Option<NonZeroUsize>,
    overlap: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QuerySettings {
    max_results: Option<NonZeroUsize>,
    min_score: Option<Share>,
    hybrid: Hybrid,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Hybrid {
    vector_weight: Option<Share>,
    text_weight: Option<Share>,
    mmr: Mmr,
    temporal_decay: Decay,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Mmr {
    enabled: Option<bool>,
    lambda: Option<Share>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Decay {
    enabled: Option<bool>,
    half_life_days: Option<NonZeroU32>,
}

/// In estimated tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Chunking {
    pub(crate) tokens: usize,
    pub(crate) overlap: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ranking {
    pub(crate) max_results: usize,
    pub(crate) min_score: Option<f32>,
    /// Keywords get the rest.
    pub(crate) vector_weight: f32,
    pub(crate) mmr_lambda: Option<f32>,
    pub(crate) half_life_days: Option<f32>,
}

impl SearchSettings {
    /// The provider that is named, or that a model, an address or a key implies.
    pub fn provider(&self) -> Option<&str> {
        let is_begun = self.model.is_some() || self.remote.base_url.is_some() || self.remote.api_key.is_some();
        match self.provider.as_deref().map(str::trim) {
            None | Some("auto") => is_begun.then_some("openai"),
            Some("none" | "") => None,
            named => named,
        }
    }

    /// Extra paths add up, and any other value of `self` wins. One provider's address and key never serve another.
    pub fn over(self, base: Self) -> Self {
        let switches = self.provider.is_some() && base.provider().is_some_and(|other| self.provider() != Some(other));
        let base = if switches {
            Self {
                model: None,
                remote: Remote::default(),
                output_dimensionality: None,
                input_type: None,
                query_input_type: None,
                document_input_type: None,
                ..base
            }
        } else {
            base
        };
        let moves = self.remote.base_url.is_some() && self.remote.base_url != base.remote.base_url;
        let remote = if moves { Remote::default() } else { base.remote };
        let (own, shared) = (self.query.hybrid, base.query.hybrid);
        Self {
            enabled: self.enabled.or(base.enabled),
            provider: self.provider.or(base.provider),
            model: self.model.or(base.model),
            remote: Remote {
                base_url: self.remote.base_url.or(remote.base_url),
                api_key: self.remote.api_key.or(remote.api_key),
                headers: remote.headers.into_iter().chain(self.remote.headers).collect(),
            },
            local: Local {
                model_path: self.local.model_path.or(base.local.model_path),
                command: self.local.command.or(base.local.command),
            },
            output_dimensionality: self.output_dimensionality.or(base.output_dimensionality),
            input_type: self.input_type.or(base.input_type),
            query_input_type: self.query_input_type.or(base.query_input_type),
            document_input_type: self.document_input_type.or(base.document_input_type),
            extra_paths: [base.extra_paths, self.extra_paths].concat(),
            sources: self.sources.or(base.sources),
            remember_across_conversations: self.remember_across_conversations.or(base.remember_across_conversations),
            experimental: Experimental {
                session_memory: self.experimental.session_memory.or(base.experimental.session_memory),
            },
            chunking: ChunkingSettings {
                tokens: self.chunking.tokens.or(base.chunking.tokens),
                overlap: self.chunking.overlap.or(base.chunking.overlap),
            },
            query: QuerySettings {
                max_results: self.query.max_results.or(base.query.max_results),
                min_score: self.query.min_score.or(base.query.min_score),
                hybrid: Hybrid {
                    vector_weight: own.vector_weight.or(shared.vector_weight),
                    text_weight: own.text_weight.or(shared.text_weight),
                    mmr: Mmr {
                        enabled: own.mmr.enabled.or(shared.mmr.enabled),
                        lambda: own.mmr.lambda.or(shared.mmr.lambda),
                    },
                    temporal_decay: Decay {
                        enabled: own.temporal_decay.enabled.or(shared.temporal_decay.enabled),
                        half_life_days: own.temporal_decay.half_life_days.or(shared.temporal_decay.half_life_days),
                    },
                },
            },
        }
    }

    pub fn indexes(&self, kind: Kind) -> bool {
        let listed = self.sources.as_ref().map_or(kind == Kind::Memory, |sources| sources.contains(&kind));
        match kind {
            Kind::Memory => listed,
            Kind::Sessions => {
                self.remember_across_conversations == Some(true)
                    || listed && self.experimental.session_memory != Some(false)
            }
        }
    }

    pub fn chunking(&self) -> Chunking {
        let tokens = self.chunking.tokens.map_or(400, NonZeroUsize::get).clamp(40, 4000);
        Chunking { tokens, overlap: self.chunking.overlap.unwrap_or(tokens / 5).min(tokens / 2) }
    }

    pub fn ranking(&self) -> Ranking {
        let Hybrid { vector_weight, text_weight, mmr, temporal_decay: decay } = &self.query.hybrid;
        let share = |value: &Option<Share>, default| value.map_or(default, |Share(share)| share);
        let (vector, text) = (share(vector_weight, 0.7), share(text_weight, 0.3));
        Ranking {
            max_results: self.query.max_results.map_or(6, NonZeroUsize::get),
            min_score: self.query.min_score.map(|Share(score)| score),
            vector_weight: if vector + text > 0.0 { vector / (vector + text) } else { 0.7 },
            mmr_lambda: (mmr.enabled == Some(true)).then_some(share(&mmr.lambda, 0.7)),
            half_life_days: (decay.enabled == Some(true))
                .then_some(decay.half_life_days.map_or(30, NonZeroU32::get) as f32),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f32")]
struct Share(f32);

impl TryFrom<f32> for Share {
    type Error = &'static str;

    fn try_from(value: f32) -> Result<Self, Self::Error> {
        (0.0..=1.0).contains(&value).then_some(Self(value)).ok_or("expected a number from 0 to 1")
    }
}

/// `"path"`, or `{ path, pattern }`.
#[derive(Clone, Debug, PartialEq)]
pub struct ExtraPath {
    pub path: String,
    pub pattern: Option<glob::Pattern>,
}

impl<'de> Deserialize<'de> for ExtraPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        #[derive(Deserialize)]
        struct Long {
            path: String,
            pattern: Option<String>,
        }

        impl<'de> Visitor<'de> for Either {
            type Value = ExtraPath;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a path, or { path, pattern }")
            }

            fn visit_str<E>(self, path: &str) -> Result<ExtraPath, E> {
                Ok(ExtraPath { path: path.to_owned(), pattern: None })
            }

            fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<ExtraPath, A::Error> {
                let Long { path, pattern } = Long::deserialize(MapAccessDeserializer::new(members))?;
                let pattern = pattern.as_deref().map(glob::Pattern::new).transpose().map_err(A::Error::custom)?;
                Ok(ExtraPath { path, pattern })
            }
        }

        deserializer.deserialize_any(Either)
    }
}

/// Text that `Debug` does not print. Its `==` notices a changed setting, and must not check a credential.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct Secret(SecretString);

impl Secret {
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}
