//! The config's `logging` section.

use std::num::NonZeroU64;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// A smaller file would not hold what led up to a fault.
const MIN_FILE_BYTES: u64 = 4096;

/// From the fewest records to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    #[value(alias = "off", hide = true)]
    Silent,
    #[serde(alias = "fatal")]
    #[value(alias = "fatal")]
    Error,
    Warn,
    #[default]
    Info,
    Debug,
    Trace,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LogSettings {
    pub(super) level: Level,
    pub(super) console_level: Level,
    pub(super) console_style: ConsoleStyle,
    max_file_bytes: Option<NonZeroU64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum ConsoleStyle {
    #[default]
    #[serde(alias = "compact")]
    Pretty,
    Json,
}

impl LogSettings {
    pub(super) fn under_environment(self) -> Self {
        let named = |variable| Level::from_str(std::env::var(variable).ok()?.trim(), true).ok();
        let both = named("OPENCLAW_LOG_LEVEL");
        let console_level = named(super::CONSOLE_LEVEL_VARIABLE).or(both).unwrap_or(self.console_level);
        Self { level: both.unwrap_or(self.level), console_level, ..self }
    }

    pub(super) fn max_file_bytes(&self) -> u64 {
        self.max_file_bytes.map_or(10 << 20, NonZeroU64::get).max(MIN_FILE_BYTES)
    }
}

impl From<tracing::Level> for Level {
    fn from(level: tracing::Level) -> Self {
        match level {
            tracing::Level::ERROR => Self::Error,
            tracing::Level::WARN => Self::Warn,
            tracing::Level::INFO => Self::Info,
            tracing::Level::DEBUG => Self::Debug,
            tracing::Level::TRACE => Self::Trace,
        }
    }
}
