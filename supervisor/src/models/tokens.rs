//! Puts a credential to use, renewing it first if it is a token that runs out.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use openclaw_backends::{Endpoint, Failure, FailureKind, Secret, Token, exchange_copilot_token, refresh_oauth_token};
use tokio::sync::Mutex;

use super::credentials::{Credential, Kind};
use super::profiles::{Profile, Profiles};
use crate::clock::{self, Millis};
use crate::home::Home;
use crate::redact;

/// A token with less than this to live is renewed ahead of its use.
const MARGIN: Millis = 60_000;

/// Copilot's tokens with their ends, by credential. Its lock also lets one renewal run at a time, since a refresh token
/// may be good for a single use.
#[derive(Clone, Default)]
pub struct Tokens(Arc<Mutex<HashMap<String, (Token, Millis)>>>);

impl Tokens {
    /// `refused` is a token that the provider no longer takes, whatever its date.
    pub async fn sign_in(
        &self,
        home: &Home,
        endpoint: &mut Endpoint,
        credential: &Credential,
        refused: Option<Secret>,
    ) -> Result<(), Failure> {
        endpoint.is_bearer |= credential.kind != Kind::Key;
        endpoint.key = Some(match &credential.kind {
            Kind::Key | Kind::Bearer => credential.secret.clone(),
            Kind::Copilot { url, keeps_address } => {
                let token = self.copilot(url, credential, refused).await?;
                if let Some(address) = token.base_url.filter(|_| !keeps_address) {
                    endpoint.base_url = address;
                }
                token.access
            }
            Kind::Oauth => {
                // On a task of its own, so that a stop cannot come between the new refresh token and the disk.
                let renewal = tokio::spawn(self.clone().oauth(home.clone(), credential.name.clone(), refused));
                let renewed = async { renewal.await? }.await;
                renewed.map_err(|error| {
                    error.downcast().unwrap_or_else(|error| Failure::new(FailureKind::Config, format!("{error:#}")))
                })?
            }
        });
        Ok(())
    }

    async fn copilot(&self, url: &str, credential: &Credential, refused: Option<Secret>) -> Result<Token, Failure> {
        let mut tokens = self.0.lock().await;
        tokens.retain(|_, (token, end)| *end - MARGIN > clock::now() && Some(&token.access) != refused.as_ref());
        if let Some((token, _)) = tokens.get(&credential.digest()) {
            return Ok(token.clone());
        }
        let token = exchange_copilot_token(url, &credential.secret).await?;
        redact::remember(token.access.expose());
        tokens.insert(credential.digest(), (token.clone(), clock::after(clock::now(), token.lifetime)));
        Ok(token)
    }

    async fn oauth(self, home: Home, id: String, refused: Option<Secret>) -> Result<Secret> {
        let _one_at_a_time = self.0.lock().await;
        let Some(Profile::Oauth(mut grant)) = Profiles::read(&home)?.profiles.shift_remove(&id) else {
            anyhow::bail!("The auth profile {id} has been removed.");
        };
        let access = Secret::from(grant.access.as_str());
        if grant.expires.saturating_sub(MARGIN) > clock::now() && Some(&access) != refused.as_ref() {
            return Ok(access);
        }
        let used = grant.refresh.clone();
        let token = refresh_oauth_token(&grant.token_url, &grant.client_id, &used.as_str().into()).await?;
        (grant.access, grant.expires) = (token.access.expose().to_owned(), clock::after(clock::now(), token.lifetime));
        grant.refresh = token.refresh.map_or(grant.refresh, |next| next.expose().to_owned());
        let save = move || {
            Profiles::change(&home, |profiles| {
                // The person may have replaced or removed it meanwhile.
                if let Some(Profile::Oauth(stored)) = profiles.get_mut(&id)
                    && stored.refresh == used
                {
                    *stored = grant;
                }
                Ok(())
            })
        };
        tokio::task::spawn_blocking(save).await??;
        Ok(token.access)
    }
}
