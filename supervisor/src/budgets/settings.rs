//! `budget`, for everything and for one agent.

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

/// A misspelt key would lift a cap, so these sections refuse what they do not know.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct GlobalBudget {
    pub daily: Caps,
    pub monthly: Caps,
    /// By a job's id, `heartbeat` or `hook:NAME`. `*` is for each of the others.
    pub jobs: BTreeMap<String, BudgetSettings>,
    pub unknown_price: AssumedPrice,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BudgetSettings {
    pub daily: Caps,
    pub monthly: Caps,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Caps {
    pub cost: Option<Dollars>,
    pub tokens: Option<u64>,
    pub turns: Option<u32>,
}

/// For a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AssumedPrice {
    pub input: Dollars,
    pub output: Dollars,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Dollars(pub f64);

/// Dear on purpose: a cap that stops too early costs nothing.
impl Default for AssumedPrice {
    fn default() -> Self {
        Self { input: Dollars(15.0), output: Dollars(75.0) }
    }
}

impl<'de> Deserialize<'de> for Dollars {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let amount = f64::deserialize(deserializer).ok().filter(|amount| *amount >= 0.0);
        amount.map(Self).ok_or_else(|| D::Error::custom("expected US dollars as a number, such as 5 or 0.5"))
    }
}
