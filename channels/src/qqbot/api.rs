//! The REST API, and the token that it and the gateway take.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    Error,
    web::{Address, Answer, Credential, Fields, Grant, Http},
};

/// The reply's `msg_seq` has been used for that message.
pub const REPEATED: i64 = 40_054_005;
/// What is said unasked is rationed or not allowed. It can go as a reply once the chat speaks again.
const UNASKED: [i64; 4] = [22_009, 40_034_100, 40_034_102, 40_034_105];

pub struct Failure {
    /// QQ's own, or 0.
    pub code: i64,
    pub error: Error,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { code: 0, error }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

pub struct Api {
    pub http: Http,
    pub root: Address,
    pub login: Address,
    pub app: String,
    pub secret: Credential,
    pub grant: Grant,
}

impl Api {
    pub async fn authorization(&self, age: Duration) -> Result<String, Error> {
        let log_in = async {
            let request = self.http.request(Method::POST, self.login.join(["app", "getAppAccessToken"])).await?;
            let login = json!({ "appId": self.app, "clientSecret": self.secret.expose() });
            let answer = Answer::to(request.json(&login)).await?;
            let body: Value = answer.json().unwrap_or_default();
            let is_refused = matches!(body["code"].as_i64(), Some(10_004 | 100_007 | 100_016));
            let failure = || answer.no_token(is_refused, refusal(&answer, &body), "check appId and clientSecret");
            Grant::issued(&body["access_token"], &body["expires_in"]).ok_or_else(failure)
        };
        Ok(format!("QQBot {}", self.grant.held_or(age, log_in).await?.expose()))
    }

    pub async fn get(&self, path: &[&str]) -> Result<Value, Error> {
        Ok(self.call(path, None).await?)
    }

    /// A POST if there is a body, and else a GET.
    pub async fn call(&self, path: &[&str], body: Option<&Value>) -> Result<Value, Failure> {
        let url = self.root.join(path.iter().copied());
        let request = match body {
            Some(body) => self.http.request(Method::POST, url).await?.json(body),
            None => self.http.request(Method::GET, url).await?,
        };
        let answer = Answer::to(request.header("authorization", self.authorization(Duration::MAX).await?)).await?;
        let body: Value = answer.json().unwrap_or_default();
        let (code, message) = (body["code"].as_i64().unwrap_or(0), refusal(&answer, &body));
        let error = match (answer.status.as_u16(), code) {
            (200..300, 0) => return Ok(answer.json()?),
            (401, _) | (_, 11_244) => {
                self.grant.forget();
                Error::passing(message)
            }
            _ if code == REPEATED || UNASKED.contains(&code) => Error::passing(message),
            _ => answer.failure(None, message),
        };
        Err(Failure { code, error })
    }
}

fn refusal(answer: &Answer, body: &Value) -> String {
    format!("QQ answered {} with code {}: {}", answer.status, body["code"], body["message"].text())
}
