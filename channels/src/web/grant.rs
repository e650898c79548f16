//! An OAuth access token, kept until shortly before it expires.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use reqwest::RequestBuilder;
use serde_json::Value;

use super::{Answer, Credential, Fields};
use crate::{Error, ErrorKind};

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
        let is_young = |held: &&Held| held.since.elapsed().is_ok_and(|elapsed| elapsed < held.lasts.min(age));
        if let Some(held) = self.held().as_ref().filter(is_young) {
            return Ok(held.token.clone());
        }
        let answer = Answer::to(request.await?).await.map_err(Error::repeatable)?;
        let body: Value = answer.json().unwrap_or_default();
        let Ok(token) = Credential::try_from(body["access_token"].text().to_owned()) else {
            let cause = body["error_description"].text().lines().next().unwrap_or_default();
            let message = format!("no access token ({}): {cause}", answer.status);
            return Err(match answer.status.as_u16() {
                400 | 401 | 403 => Error::new(ErrorKind::Revoked, format_args!("{message}; check {keys}")),
                429 => answer.failure(None, message),
                _ => Error::passing(message),
            });
        };
        let lasts = Duration::from_secs(body["expires_in"].as_u64().unwrap_or(600) / 10 * 9);
        *self.held() = Some(Held { token: token.clone(), since: SystemTime::now(), lasts });
        Ok(token)
    }

    /// After the API has refused the token.
    pub fn forget(&self) {
        *self.held() = None;
    }

    fn held(&self) -> MutexGuard<'_, Option<Held>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
