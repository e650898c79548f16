//! A service account's key, and the assertions that it trades for access tokens.

use std::path::PathBuf;

use aws_lc_rs::{
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::{ConfigError, Error, Setup, web::Fields};

pub struct Account {
    pub email: String,
    key: RsaKeyPair,
}

impl Account {
    pub fn load(mut inline: Option<Value>, mut file: Option<PathBuf>, setup: &Setup) -> Result<Self, ConfigError> {
        if inline.is_none() && file.is_none() && setup.account == "default" {
            inline = std::env::var("GOOGLE_CHAT_SERVICE_ACCOUNT").ok().map(Value::String);
            file = std::env::var_os("GOOGLE_CHAT_SERVICE_ACCOUNT_FILE").map(PathBuf::from);
        }
        let key = if inline.is_some() { "serviceAccount" } else { "serviceAccountFile" };
        let text = match (inline, file) {
            (Some(Value::String(text)), _) => text,
            (Some(object), _) => object.to_string(),
            (None, Some(path)) => {
                std::fs::read_to_string(&path).map_err(|e| ConfigError::new(key, format!("{}: {e}", path.display())))?
            }
            (None, None) => String::new(),
        };
        let expected = "expected a service account's JSON key, with client_email and private_key, as Google gave it";
        Self::parse(text.trim_start_matches('\u{feff}')).ok_or_else(|| ConfigError::new(key, expected))
    }

    fn parse(json: &str) -> Option<Self> {
        let json: Value = serde_json::from_str(json).ok()?;
        let base64: String = json["private_key"].text().split("-----").nth(2)?.split_whitespace().collect();
        let key = RsaKeyPair::from_pkcs8(&BASE64_STANDARD.decode(base64).ok()?).ok()?;
        Some(Self { email: json["client_email"].filled()?, key })
    }

    pub fn assertion(&self) -> Result<String, Error> {
        let now = chrono::Utc::now().timestamp();
        let claims = json!({
            "iss": self.email, "scope": "https://www.googleapis.com/auth/chat.bot",
            "aud": "https://oauth2.googleapis.com/token", "iat": now, "exp": now + 3600,
        });
        let part = |json: Value| BASE64_URL_SAFE_NO_PAD.encode(json.to_string());
        let signed = format!("{}.{}", part(json!({ "alg": "RS256", "typ": "JWT" })), part(claims));
        let mut signature = vec![0; self.key.public_modulus_len()];
        let signing = self.key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature);
        signing.map_err(|_| Error::permanent("the service account's key cannot sign"))?;
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}
