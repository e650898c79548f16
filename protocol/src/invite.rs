//! The code that a node joins with. It has the form of OpenClaw's setup code.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use serde::{Deserialize, Serialize};

use crate::dial::Fingerprint;

/// Not `Debug`, so that it cannot reach a log.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JoinCode {
    pub url: String,
    /// Every address of the gateway, if it has several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub urls: Vec<String>,
    pub bootstrap_token: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at_ms: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls_fingerprint: Option<Fingerprint>,
}

#[derive(Debug, thiserror::Error)]
#[error("this is not a whole join code; copy all that `openclaw-supervisor nodes invite` printed after `join`")]
pub struct InvalidCode;

impl JoinCode {
    pub fn encode(&self) -> String {
        BASE64.encode(serde_json::json!(self).to_string())
    }

    /// Takes a code as it is pasted: wrapped over lines, quoted or padded.
    pub fn decode(text: &str) -> Result<Self, InvalidCode> {
        let text: String = text.split_whitespace().collect();
        let text = text.trim_matches(['"', '\'', '`', '=', '\u{feff}']).trim_start_matches("oc-pair://");
        BASE64.decode(text).ok().and_then(|json| serde_json::from_slice(&json).ok()).ok_or(InvalidCode)
    }

    pub fn addresses(&self) -> Vec<String> {
        [&self.url].into_iter().chain(self.urls.iter().filter(|url| **url != self.url)).cloned().collect()
    }
}
