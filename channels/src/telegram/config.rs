//! The keys of `channels.telegram` that are Telegram's own.

use std::path::PathBuf;

use reqwest::Url;
use serde::Deserialize;

use super::api::Api;
use crate::{
    ConfigError, Setup,
    web::{Address, Http, Token},
    webhook::{Endpoint, USUAL_PORT},
};

const USUAL_PATH: &str = "/telegram-webhook";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    bot_token: Option<Token>,
    token_file: Option<PathBuf>,
    api_root: Option<Address>,
    proxy: Option<String>,
    pub link_preview: bool,
    webhook_secret: Option<String>,
}

pub struct Webhook {
    pub url: Url,
    pub secret: Token,
    pub endpoint: Endpoint,
}

impl Config {
    pub fn api(&self, setup: &Setup) -> Result<Api, ConfigError> {
        let token = Token::in_file(self.token_file.as_deref(), "tokenFile")?.or_else(|| self.bot_token.clone());
        let token = Token::required(token, setup, "botToken", "TELEGRAM_BOT_TOKEN")?;
        let root = Address::root(self.api_root.clone(), "https://api.telegram.org")?;
        if root.0.path().contains(token.expose()) {
            return Err(ConfigError::new("apiRoot", "expected the server's root, without /bot<token>"));
        }
        Ok(Api { http: Http::new(self.proxy.clone())?, root, token })
    }

    pub fn webhook(&self, setup: &mut Setup) -> Result<Option<Webhook>, ConfigError> {
        let mut endpoint = Endpoint::read(setup, USUAL_PORT, USUAL_PATH)?;
        let Some(url) = endpoint.url.clone() else { return Ok(None) };
        // As in OpenClaw, this path does not follow the URL's.
        if setup.config["webhookPath"].is_null() {
            endpoint.path = USUAL_PATH.into();
        }
        let secret = self.webhook_secret.clone().filter(|secret| secret.len() <= 256 && !secret.contains([':', '.']));
        let secret = secret.and_then(|secret| Token::try_from(secret).ok()).ok_or_else(|| {
            let expected = "expected 1 to 256 letters, digits, _ or -: without a secret anyone could forge messages";
            ConfigError::new("webhookSecret", expected)
        })?;
        Ok(Some(Webhook { url, secret, endpoint }))
    }
}
