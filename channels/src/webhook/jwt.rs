//! Tokens that a platform signs with RS256, by keys that it publishes.

use std::time::{Duration, Instant};

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use reqwest::{Method, Url};
use serde::Deserialize;
use serde_json::Value;

use super::{Refusal, require};
use crate::{
    Error,
    web::{Answer, Http},
};

const CLOCK_SKEW_SECONDS: f64 = 300.0;
/// How long a key that was withdrawn may still be believed.
const KEPT_FOR: Duration = Duration::from_secs(3600);
/// Anyone can name an unknown key, and must not make us fetch at their pace.
const FETCH_EVERY: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct Key {
    #[serde(default)]
    kid: String,
    #[serde(default)]
    n: String,
    #[serde(default)]
    e: String,
    #[serde(default)]
    endorsements: Vec<String>,
}

pub struct Verified<'a> {
    pub claims: Value,
    /// The services that Microsoft lets the key sign for.
    pub endorsements: &'a [String],
}

/// A JSON Web Key Set, fetched when a request needs it.
pub struct Keys {
    url: Url,
    keys: Vec<Key>,
    fetched_at: Option<Instant>,
    tried_at: Option<Instant>,
}

impl Keys {
    pub fn at(url: Url) -> Self {
        Self { url, keys: Vec::new(), fetched_at: None, tried_at: None }
    }

    pub async fn verify(
        &mut self,
        http: &Http,
        token: &str,
        issuers: &[&str],
        audience: &str,
    ) -> Result<Verified<'_>, Refusal> {
        let (signed, signature) = token.rsplit_once('.').unwrap_or_default();
        let (header, claims) = signed.split_once('.').unwrap_or_default();
        let json = |part| serde_json::from_slice::<Value>(&decode(part)).unwrap_or_default();
        let (header, claims) = (json(header), json(claims));
        require(header["alg"] == "RS256", "it has no token signed with RS256")?;
        require(issuers.iter().any(|issuer| claims["iss"] == *issuer), "its token has another issuer")?;
        require(claims["aud"] == audience, "its token is for another audience; check the app's id or audience")?;
        let now = chrono::Utc::now().timestamp() as f64;
        let has_begun = claims["nbf"].as_f64().is_none_or(|start| start <= now + CLOCK_SKEW_SECONDS);
        let is_current = has_begun && claims["exp"].as_f64().is_some_and(|end| end > now - CLOCK_SKEW_SECONDS);
        require(is_current, "its token is not valid now; check this machine's clock")?;

        let key = self.find(http, header["kid"].as_str().unwrap_or_default()).await?;
        let (n, e) = (decode(&key.n), decode(&key.e));
        let public = RsaPublicKeyComponents { n: n.strip_prefix(&[0]).unwrap_or(&n), e: &e[..] };
        let is_signed = public.verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &decode(signature)).is_ok();
        require(is_signed, "its token's signature is wrong")?;
        Ok(Verified { claims, endorsements: &key.endorsements })
    }

    async fn find(&mut self, http: &Http, id: &str) -> Result<&Key, Refusal> {
        let within = |at: Option<Instant>, time| at.is_some_and(|at| at.elapsed() < time);
        let is_known = within(self.fetched_at, KEPT_FOR) && self.keys.iter().any(|key| key.kid == id);
        if !is_known && !within(self.tried_at, FETCH_EVERY) {
            self.tried_at = Some(Instant::now());
            (self.keys, self.fetched_at) = (fetch(http, self.url.clone()).await?, self.tried_at);
        }
        if !within(self.fetched_at, KEPT_FOR) {
            return Err(Error::passing("the platform's signing keys could not be fetched").into());
        }
        self.keys.iter().find(|key| key.kid == id).ok_or(Refusal::Forged("its token names an unknown key"))
    }
}

async fn fetch(http: &Http, url: Url) -> Result<Vec<Key>, Error> {
    #[derive(Deserialize)]
    struct Set {
        keys: Vec<Key>,
    }

    let answer = Answer::to(http.request(Method::GET, url).await?).await?;
    if !answer.status.is_success() {
        return Err(Error::passing(format_args!("the server of the signing keys answered {}", answer.status)));
    }
    Ok(answer.json::<Set>()?.keys)
}

fn decode(part: &str) -> Vec<u8> {
    BASE64_URL_SAFE_NO_PAD.decode(part.trim_end_matches('=')).unwrap_or_default()
}
