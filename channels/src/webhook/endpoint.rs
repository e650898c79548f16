//! Where an account's webhook listens.

use std::{num::NonZeroU16, path::PathBuf};

use reqwest::Url;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{ConfigError, Setup, config::Id, web::Address};

/// Shared, so that one reverse proxy or tunnel serves every platform.
pub const USUAL_PORT: u16 = 8787;
const KEYS: [&str; 4] = ["webhookHost", "webhookPort", "webhookPath", "webhookUrl"];

#[derive(Clone)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
    pub path: String,
    /// How the platform reaches `path`, if the config says.
    pub url: Option<Url>,
    pub(super) folder: PathBuf,
}

impl Endpoint {
    /// Call it after [`Setup::parse`], which takes these keys for unknown ones. Without `webhookPath`, the path is that
    /// of `webhookUrl`, or else `usual_path`.
    pub fn read(setup: &mut Setup, usual_port: u16, usual_path: &str) -> Result<Self, ConfigError> {
        setup.unknown.retain(|key| !KEYS.contains(&key.as_str()));
        let url = setting::<Address>(setup, "webhookUrl")?.map(|Address(url)| url);
        let public_path = url.as_ref().map(Url::path).filter(|path| *path != "/");
        let path = setting(setup, "webhookPath")?.unwrap_or_else(|| public_path.unwrap_or(usual_path).to_owned());
        let port = setting::<Id>(setup, "webhookPort")?.map(|Id(port)| port.parse::<NonZeroU16>()).transpose();
        let port = port.map_err(|_| ConfigError::new("webhookPort", "expected a port from 1 to 65535"))?;
        Ok(Self {
            host: setting(setup, "webhookHost")?.unwrap_or_else(|| "127.0.0.1".into()),
            port: port.map_or(usual_port, NonZeroU16::get),
            path: Self::checked_path(path, "webhookPath")?,
            url,
            folder: setup.state_dir.clone(),
        })
    }

    pub fn checked_path(path: String, key: &str) -> Result<String, ConfigError> {
        let is_path = path.starts_with('/') && !path.contains(['?', '#', ' ']);
        is_path
            .then_some(path)
            .ok_or_else(|| ConfigError::new(key, "expected a path that starts with /, with no query"))
    }
}

/// The schema of `Config` and of the keys that [`Endpoint::read`] reads.
pub fn schema<Config: DeserializeOwned>() -> Value {
    let mut schema = openclaw_schema::of::<Config>();
    for key in KEYS {
        let of = if key == "webhookPort" {
            openclaw_schema::of::<Option<Id>>
        } else {
            openclaw_schema::of::<Option<String>>
        };
        schema["properties"][key] = of();
    }
    schema
}

fn setting<T: DeserializeOwned>(setup: &Setup, key: &str) -> Result<Option<T>, ConfigError> {
    serde_json::from_value(setup.config[key].clone()).map_err(|error| ConfigError::new(key, error))
}
