//! The keys of `channels.telegram` that are Telegram's own.

use std::path::{Path, PathBuf};

use reqwest::Url;
use serde::Deserialize;

use super::api::Api;
use crate::{
    ConfigError, Setup,
    web::{Address, Http, Token},
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    bot_token: Option<Token>,
    token_file: Option<PathBuf>,
    api_root: Option<Address>,
    proxy: Option<String>,
    pub link_preview: bool,
    webhook_url: Option<Address>,
    webhook_secret: Option<String>,
    webhook_host: Option<String>,
    webhook_port: Option<u16>,
    webhook_path: Option<String>,
}

pub struct Webhook {
    pub url: Url,
    pub secret: Token,
    pub host: String,
    pub port: u16,
    pub path: String,
}

impl Config {
    pub fn api(&self, setup: &Setup) -> Result<Api, ConfigError> {
        let token = self.token_file.as_deref().map(read_token).transpose()?.or_else(|| self.bot_token.clone());
        let token = Token::required(token, setup, "botToken", "TELEGRAM_BOT_TOKEN")?;
        let root = Address::root(self.api_root.clone(), "https://api.telegram.org")?;
        if root.0.path().contains(token.expose()) {
            return Err(ConfigError::new("apiRoot", "expected the server's root, without /bot<token>"));
        }
        Ok(Api { http: Http::new(self.proxy.clone())?, root, token })
    }

    pub fn webhook(&self) -> Result<Option<Webhook>, ConfigError> {
        let Some(Address(url)) = self.webhook_url.clone() else { return Ok(None) };
        let secret = self.webhook_secret.clone().filter(|secret| secret.len() <= 256 && !secret.contains([':', '.']));
        let secret = secret.and_then(|secret| Token::try_from(secret).ok()).ok_or_else(|| {
            let expected = "expected 1 to 256 letters, digits, _ or -: without a secret anyone could forge messages";
            ConfigError::new("webhookSecret", expected)
        })?;
        let path = self.webhook_path.clone().unwrap_or_else(|| "/telegram-webhook".into());
        if !path.starts_with('/') {
            return Err(ConfigError::new("webhookPath", "expected a path that starts with /"));
        }
        let host = self.webhook_host.clone().unwrap_or_else(|| "127.0.0.1".into());
        Ok(Some(Webhook { url, secret, host, port: self.webhook_port.unwrap_or(8787), path }))
    }
}

fn read_token(path: &Path) -> Result<Token, ConfigError> {
    let wrong = |cause: &dyn std::fmt::Display| ConfigError::new("tokenFile", format!("{}: {cause}", path.display()));
    let text = std::fs::read_to_string(path).map_err(|e| wrong(&e))?;
    Token::try_from(text).map_err(|e| wrong(&e))
}
