//! The config sections that this crate reads.

mod cli;
mod model;
mod provider;
pub(crate) mod thinking;

use std::fmt;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

pub use cli::{CliSettings, ImageMode, InputMode, OutputFormat, SessionMode, SystemPromptWhen};
pub use model::{Compat, MaxTokensField, ModelSettings, Price};
pub use provider::{Api, Dialect, Endpoint, ProviderSettings};
pub use thinking::Thinking;

/// Text that `Debug` does not print.
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub struct Secret(SecretString);

impl Secret {
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into().into())
    }
}

/// For noticing a changed setting. It is not constant-time, so it must not check a credential.
impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}
