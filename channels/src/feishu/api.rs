//! The Open API, its tenant token and its error codes.

use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::{
    Error, ErrorKind,
    web::{Address, Answer, Credential, Fields, Grant, Http},
};

const CHECK: &str = "check appId, appSecret and domain";

pub struct Api {
    pub http: Http,
    pub root: Address,
    pub app: String,
    pub secret: Credential,
    pub grant: Grant,
}

pub struct Me {
    pub open_id: String,
    pub name: String,
}

impl Api {
    /// A request with the token, to `path` under `/open-apis`.
    pub async fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder, Error> {
        let token = self.grant.held_or(Duration::MAX, self.log_in()).await?;
        let url = self.root.join(["open-apis"].iter().chain(path).copied());
        Ok(self.http.request(method, url).await?.bearer_auth(token.expose()))
    }

    pub async fn call(&self, request: RequestBuilder) -> Result<Value, Error> {
        self.read(&Answer::to(request).await?)
    }

    pub fn read(&self, answer: &Answer) -> Result<Value, Error> {
        let body: Value = answer.json().unwrap_or_default();
        let message = refusal(answer, &body);
        Err(match body["code"].as_i64() {
            Some(0) => return Ok(body),
            Some(99_991_661 | 99_991_663 | 99_991_668) => {
                self.grant.forget();
                Error::passing(message)
            }
            Some(99_991_400 | 230_020 | 11_232) => {
                let wait = answer.header("x-ogw-ratelimit-reset").and_then(|seconds| seconds.parse().ok());
                Error::rate_limited(Duration::from_secs(wait.unwrap_or(5)))
            }
            Some(99_991_672) => Error::new(ErrorKind::MissingIntent, message),
            // The card could not be made, as when its Markdown is refused.
            Some(230_099) => Error::new(ErrorKind::Formatting, message),
            // The same `uuid` is still being sent.
            Some(230_049) => Error::passing(message),
            None if answer.status.is_success() => Error::unconfirmed(message),
            _ => answer.failure(None, message),
        })
    }

    pub async fn me(&self) -> Result<Me, Error> {
        // A new token proves the secret anew.
        self.grant.forget();
        let info = self.call(self.request(Method::GET, &["bot", "v3", "info"]).await?).await?;
        let fix = "the app has no bot: add that capability and publish a version";
        let open_id = info["bot"]["open_id"].filled().ok_or_else(|| Error::new(ErrorKind::MissingIntent, fix))?;
        Ok(Me { open_id, name: info["bot"]["app_name"].text().into() })
    }

    /// The address of a new long connection, and how often it wants a ping.
    pub async fn endpoint(&self) -> Result<(String, Duration), Error> {
        let request = self.http.request(Method::POST, self.root.join(["callback", "ws", "endpoint"])).await?;
        let answer = Answer::to(request.json(&json!({ "AppID": self.app, "AppSecret": self.secret.expose() }))).await?;
        let body: Value = answer.json().unwrap_or_default();
        let message = refusal(&answer, &body);
        match body["code"].as_i64() {
            Some(0) => {
                let seconds = body["data"]["ClientConfig"]["PingInterval"].as_u64().unwrap_or(120).max(1);
                Ok((body["data"]["URL"].text().into(), Duration::from_secs(seconds)))
            }
            Some(403 | 514) => Err(Error::new(ErrorKind::Revoked, format_args!("{message}; {CHECK}"))),
            Some(1_000_040_350) => {
                Err(Error::new(ErrorKind::Conflict, format_args!("{message}; stop other programs that use this app")))
            }
            _ => Err(Error::passing(message)),
        }
    }

    async fn log_in(&self) -> Result<(Credential, Duration), Error> {
        let url = self.root.join(["open-apis", "auth", "v3", "tenant_access_token", "internal"]);
        let login = json!({ "app_id": self.app, "app_secret": self.secret.expose() });
        let answer = Answer::to(self.http.request(Method::POST, url).await?.json(&login)).await?;
        let body: Value = answer.json().unwrap_or_default();
        let is_refused = matches!(body["code"].as_i64(), Some(10_003 | 10_012..=10_015));
        let failure = || answer.no_token(is_refused, refusal(&answer, &body), CHECK);
        Grant::issued(&body["tenant_access_token"], &body["expire"]).ok_or_else(failure)
    }
}

fn refusal(answer: &Answer, body: &Value) -> String {
    format!("Feishu answered {} with code {}: {}", answer.status, body["code"], body["msg"].text())
}
