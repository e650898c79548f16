//! The keys that a platform publishes, by which its tokens are proved.

use std::time::{Duration, Instant};

use reqwest::{Method, Url};
use serde::Deserialize;
use serde_json::Value;

use super::{Refusal, jwt::Jwt, require};
use crate::{
    Error,
    web::{Answer, Http},
};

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
        let token = Jwt::read(token);
        token.check(issuers, audience, chrono::Utc::now().timestamp()).map_err(Refusal::Forged)?;
        let key = self.find(http, token.key_id()).await?;
        require(token.is_signed_by(&key.n, &key.e), "its token's signature is wrong")?;
        Ok(Verified { claims: token.claims, endorsements: &key.endorsements })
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
