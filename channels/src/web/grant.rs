//! An OAuth access token, kept until shortly before it expires.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use reqwest::RequestBuilder;
use serde_json::Value;

use super::{Answer, Credential, Fields};
use crate::Error;

#[derive(Default)]
pub struct Grant(Mutex<Option<Held>>);

struct Held {
    token: Credential,
    /// By the wall clock, which runs on while the machine sleeps.
    since: SystemTime,
    lasts: Duration,
}

impl Grant {
    /// The token that is held if it is younger than `age`, and else the one that `request` gets from the token endpoint.
    /// `keys` names the settings to check when that refuses.
    pub async fn token(
        &self,
        age: Duration,
        keys: &str,
        request: impl Future<Output = Result<RequestBuilder, Error>>,
    ) -> Result<Credential, Error> {
        let ask = async {
            let answer = Answer::to(request.await?).await?;
            let body: Value = answer.json().unwrap_or_default();
            Self::issued(&body["access_token"], &body["expires_in"]).ok_or_else(|| {
                let cause = body["error_description"].text().lines().next().unwrap_or_default();
                let message = format!("no access token ({}): {cause}", answer.status);
                answer.no_token(matches!(answer.status.as_u16(), 400 | 401 | 403), message, &format!("check {keys}"))
            })
        };
        self.held_or(age, ask).await
    }

    /// As [`Grant::token`], where the login is not OAuth's. `ask` gives a new token and how long it lasts.
    pub async fn held_or(
        &self,
        age: Duration,
        ask: impl Future<Output = Result<(Credential, Duration), Error>>,
    ) -> Result<Credential, Error> {
        let is_young = |held: &&Held| held.since.elapsed().is_ok_and(|elapsed| elapsed < held.lasts.min(age));
        if let Some(held) = self.held().as_ref().filter(is_young) {
            return Ok(held.token.clone());
        }
        let (token, lasts) = ask.await.map_err(Error::repeatable)?;
        *self.held() = Some(Held { token: token.clone(), since: SystemTime::now(), lasts: lasts / 10 * 9 });
        Ok(token)
    }

    /// Reads a token and its lifetime, which may be a number or a string.
    pub fn issued(token: &Value, seconds: &Value) -> Option<(Credential, Duration)> {
        let seconds = seconds.as_u64().or_else(|| seconds.text().parse().ok()).unwrap_or(600);
        Some((token.text().to_owned().try_into().ok()?, Duration::from_secs(seconds)))
    }

    /// After the API has refused the token.
    pub fn forget(&self) {
        *self.held() = None;
    }

    fn held(&self) -> MutexGuard<'_, Option<Held>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
