//! The keys of `channels.whatsapp` that are not shared with other platforms.

use openclaw_channels::ConfigError;
use serde::Deserialize;
use ureq::http::Uri;
use whatsapp_rust::wacore::net::WHATSAPP_WEB_ORIGIN;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    self_chat_mode: Option<bool>,
    send_read_receipts: Option<bool>,
    api_root: Option<String>,
}

impl Config {
    pub fn check(&self) -> Result<(), ConfigError> {
        let is_root = |uri: Uri| {
            matches!(uri.scheme_str(), Some("http" | "https")) && uri.path_and_query().is_none_or(|it| it == "/")
        };
        match self.api_root().parse().is_ok_and(is_root) {
            true => Ok(()),
            false => {
                Err(ConfigError::new("apiRoot", format_args!("expected an address such as {WHATSAPP_WEB_ORIGIN}")))
            }
        }
    }

    pub fn api_root(&self) -> &str {
        self.api_root.as_deref().unwrap_or(WHATSAPP_WEB_ORIGIN).trim_end_matches('/')
    }

    /// What the account's owner writes to themselves is handed over.
    pub fn hears_self_chat(&self) -> bool {
        self.self_chat_mode != Some(false)
    }

    /// A person uses this number too, so what is addressed to it is meant for them.
    pub fn is_personal(&self) -> bool {
        self.self_chat_mode == Some(true)
    }

    pub fn sends_read_receipts(&self) -> bool {
        self.send_read_receipts != Some(false) && !self.is_personal()
    }
}
