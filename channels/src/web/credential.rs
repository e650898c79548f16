//! Secrets from the config, checked as it is read.

use std::path::Path;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::{ConfigError, Setup};

/// It travels in a header or a body, and so may hold any visible character.
pub type Credential = Secret<false>;
/// It can also stand in a URL.
pub type Token = Secret<true>;

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Secret<const FITS_URL: bool>(SecretString);

impl<const FITS_URL: bool> TryFrom<String> for Secret<FITS_URL> {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let fits = |byte: u8| match FITS_URL {
            true => byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte),
            false => byte.is_ascii_graphic(),
        };
        if text.is_empty() || !text.bytes().all(fits) {
            return Err("expected the value alone, as the platform showed it, without spaces or quotes");
        }
        Ok(Self(text.into()))
    }
}

impl<const FITS_URL: bool> Secret<FITS_URL> {
    /// The value of `key`, for which the default account may use the environment's `variable`.
    pub fn required(configured: Option<Self>, setup: &Setup, key: &str, variable: &str) -> Result<Self, ConfigError> {
        if let Some(credential) = configured {
            return Ok(credential);
        }
        let text = std::env::var(variable).ok().filter(|_| setup.account == "default");
        let missing = || ConfigError::new(key, format_args!("expected a value here, such as \"${{{variable}}}\""));
        Self::try_from(text.ok_or_else(missing)?).map_err(|e| ConfigError::new(key, format_args!("{variable}: {e}")))
    }

    /// What the file that `key` names holds, if it names one.
    pub fn in_file(path: Option<&Path>, key: &str) -> Result<Option<Self>, ConfigError> {
        let Some(path) = path else { return Ok(None) };
        let wrong = |cause: &dyn std::fmt::Display| ConfigError::new(key, format!("{}: {cause}", path.display()));
        let text = std::fs::read_to_string(path).map_err(|e| wrong(&e))?;
        Self::try_from(text).map(Some).map_err(|e| wrong(&e))
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}
