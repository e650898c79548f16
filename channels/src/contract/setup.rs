//! How an adapter is built from its account's settings.

use std::{path::PathBuf, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Channel, ChatKind};

/// A platform that channels can be built for. Make it with [`Adapter::new`].
#[derive(Clone, Copy)]
pub struct Adapter {
    /// Its key under `channels`.
    pub name: &'static str,
    /// Checks the settings with [`Setup::parse`]. It opens no connection, since `config check` calls it too.
    pub build: fn(&mut Setup) -> Result<Arc<dyn Channel>, ConfigError>,
    /// Turns an entry of an allowlist, which has lost any `channel:` or `user:` prefix, into the form of
    /// [`Sender::id`](super::Sender::id). For a name that anyone could take, it says what is expected instead.
    pub sender_id: fn(&str) -> Result<String, String>,
    /// The JSON Schema of the keys that `build` reads.
    pub schema: fn() -> Value,
    /// What a delivery target names, told by its shape. `Direct` means a person.
    pub target: fn(&str) -> ChatKind,
    /// The keys that say which bot an account is. An account that has one inherits none of them.
    pub credentials: &'static [&'static str],
}

impl Adapter {
    pub const USUAL_CREDENTIALS: &[&str] = &["botToken", "tokenFile", "token", "accessToken"];

    /// Every target is a group unless it starts with `user:`.
    pub const fn new(
        name: &'static str,
        build: fn(&mut Setup) -> Result<Arc<dyn Channel>, ConfigError>,
        sender_id: fn(&str) -> Result<String, String>,
    ) -> Self {
        let (schema, credentials) = (Value::default, Self::USUAL_CREDENTIALS);
        Self { name, build, sender_id, schema, target: |_| ChatKind::Group, credentials }
    }
}

/// One account's settings. It has no `Debug`, since it holds credentials.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Setup {
    pub account: String,
    /// The platform's own keys: those of `channels.NAME`, overridden by those of its `accounts.ID`.
    /// The keys that all channels share are taken out, and secret references are resolved.
    pub config: Value,
    /// A private folder that outlives restarts. It exists by the time that `listen` is called.
    pub state_dir: PathBuf,
    /// How often to ping, or how long one poll lasts, where the platform leaves that to us.
    pub ping_seconds: u64,
    /// The paths in `config` that [`Setup::parse`] had no use for.
    #[serde(skip)]
    pub unknown: Vec<String>,
}

impl Setup {
    pub fn ping(&self) -> Duration {
        Duration::from_secs(self.ping_seconds.max(1))
    }

    pub fn parse<T: DeserializeOwned>(&mut self) -> Result<T, ConfigError> {
        let mut ignored = |path: serde_ignored::Path| self.unknown.push(path.to_string().replace(".?", ""));
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&self.config, &mut ignored)).map_err(|e| {
            let path = if e.path().iter().next().is_some() { e.path().to_string() } else { String::new() };
            ConfigError::new(path, e.inner())
        })
    }
}

/// A wrong or missing setting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{path}: {message}")]
pub struct ConfigError {
    /// Dotted keys. An adapter gives them from its account down, such as `botToken`.
    pub path: String,
    /// What is expected there.
    pub message: String,
    /// The setting is right for OpenClaw and cannot be honoured. Its account stays off, and the others start.
    #[serde(default)]
    pub unsupported: bool,
}

impl ConfigError {
    pub fn new(path: impl Into<String>, message: impl std::fmt::Display) -> Self {
        Self { path: path.into(), message: message.to_string(), unsupported: false }
    }

    pub fn unsupported(path: impl Into<String>, message: impl std::fmt::Display) -> Self {
        Self { unsupported: true, ..Self::new(path, message) }
    }
}
