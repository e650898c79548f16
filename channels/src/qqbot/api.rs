//! The REST API, and the token that it and the gateway take.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    Error,
    web::{Address, Answer, Credential, Fields, Grant, Http},
};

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

    /// A POST if there is a body, and else a GET.
    pub async fn call(&self, path: &[&str], body: Option<&Value>) -> Result<Value, Error> {
        let url = self.root.join(path.iter().copied());
        let request = match body {
            Some(body) => self.http.request(Method::POST, url).await?.json(body),
            None => self.http.request(Method::GET, url).await?,
        };
        let answer = Answer::to(request.header("authorization", self.authorization(Duration::MAX).await?)).await?;
        let body: Value = answer.json().unwrap_or_default();
        let message = refusal(&answer, &body);
        match (answer.status.as_u16(), body["code"].as_i64()) {
            (200..300, None | Some(0)) => answer.json(),
            (401, _) | (_, Some(11_244)) => {
                self.grant.forget();
                Err(Error::passing(message))
            }
            _ => Err(answer.failure(None, message)),
        }
    }
}

fn refusal(answer: &Answer, body: &Value) -> String {
    format!("QQ answered {} with code {}: {}", answer.status, body["code"], body["message"].text())
}
