//! The Bot Connector's REST API, and the token that it takes.

use std::time::Duration;

use reqwest::{Method, Url};
use serde_json::Value;

use crate::{
    Chat, Error, ErrorKind,
    web::{Address, Answer, Cache, Credential, Fields, Grant, Http},
};

/// The only hosts that are shown the token. Anyone can have a name under `trafficmanager.net` itself.
const CONNECTORS: [&str; 3] = ["smba.trafficmanager.net", "botframework.com", "teams.microsoft.com"];

pub struct Api {
    pub http: Http,
    pub app: String,
    pub password: Credential,
    pub tenant: String,
    pub login: Address,
    /// For a conversation that has not been heard from since the start.
    pub service: Address,
    /// By conversation, the regional Connector that it last came from.
    pub services: Cache<Address>,
    pub grant: Grant,
}

impl Api {
    pub async fn token(&self, age: Duration) -> Result<Credential, Error> {
        let request = async {
            let form = [
                ("grant_type", "client_credentials"),
                ("client_id", &self.app),
                ("client_secret", self.password.expose()),
                ("scope", "https://api.botframework.com/.default"),
            ];
            let url = self.login.join([&self.tenant, "oauth2", "v2.0", "token"]);
            Ok(self.http.request(Method::POST, url).await?.form(&form))
        };
        self.grant.token(age, "appId, tenantId and appPassword, which expires", request).await
    }

    pub fn connector(&self, url: &str) -> Option<Url> {
        self.service.trusts(url, &CONNECTORS)
    }

    /// Posts a new activity, or with `replacing` changes one. Returns its id, where Teams gives one.
    pub async fn activity(
        &self,
        chat: &Chat,
        replacing: Option<&str>,
        activity: Value,
    ) -> Result<Option<String>, Error> {
        let conversation = chat.thread.as_ref().map_or(chat.id.clone(), |root| format!("{};messageid={root}", chat.id));
        let service = self.services.get(&chat.id).unwrap_or_else(|| self.service.clone());
        let url = service.join(["v3", "conversations", &conversation, "activities"].into_iter().chain(replacing));
        self.call(if replacing.is_some() { Method::PUT } else { Method::POST }, url, activity).await
    }

    /// Returns the id of what was made.
    pub async fn call(&self, method: Method, url: Url, body: Value) -> Result<Option<String>, Error> {
        let token = self.token(Duration::MAX).await?;
        let answer = Answer::to(self.http.request(method, url).await?.bearer_auth(token.expose()).json(&body)).await?;
        let body: Value = answer.json().unwrap_or_default();
        let error = &body["error"];
        let message = format!("Teams answered {}: {} {}", answer.status, error["code"].text(), error["message"].text());
        match answer.status.as_u16() {
            200..300 => Ok(body["id"].filled()),
            401 => {
                self.grant.forget();
                Err(Error::new(ErrorKind::Revoked, format_args!("{message}; check that the Azure bot has this appId")))
            }
            // Another change to the conversation was under way.
            412 => Err(Error::passing(message)),
            _ => Err(answer.failure(None, message)),
        }
    }
}
