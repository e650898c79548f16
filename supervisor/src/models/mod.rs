//! Who thinks: providers, their keys, and what to do when one fails.

pub mod catalogue;
mod commands;
mod credentials;
mod failover;
mod health;
mod known;
pub mod profiles;
mod provider;
mod tokens;

use std::collections::BTreeMap;

pub use commands::COMMANDS;
pub use credentials::Credential;
pub use failover::Failover;
pub use known::{KNOWN, Known};
pub use provider::{Provider, provider};
use serde::Deserialize;
pub use tokens::Tokens;

#[derive(Default)]
pub struct Models {
    pub health: health::Health,
    pub tokens: Tokens,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct AuthSettings {
    /// By provider: the ids of the profiles to use, in order.
    order: BTreeMap<String, Vec<String>>,
}
