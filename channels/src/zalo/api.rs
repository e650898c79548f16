//! The Bot API, which reports most failures in the body of a 200.

use std::time::Duration;

use reqwest::Method;
use serde_json::Value;

use crate::{
    Error, ErrorKind,
    web::{Address, Answer, Fields, Http, Token},
};

pub struct Api {
    pub http: Http,
    pub root: Address,
    pub token: Token,
}

impl Api {
    /// Returns the result, which is null for a poll that heard nothing.
    pub async fn call(&self, method: &str, arguments: Value) -> Result<Value, Error> {
        let url = self.root.join([&format!("bot{}", self.token.expose()), method]);
        let answer = Answer::to(self.http.request(Method::POST, url).await?.json(&arguments)).await?;
        let mut body: Value =
            if answer.status.is_success() { answer.json()? } else { answer.json().unwrap_or_default() };
        let code = body["error_code"].as_u64().unwrap_or(answer.status.as_u16().into());
        let message = format!("Zalo answered {code}: {}", body["description"].text());
        Err(match code {
            _ if body["ok"] == true => return Ok(body["result"].take()),
            408 if method == "getUpdates" => return Ok(Value::Null),
            401 => Error::new(ErrorKind::Revoked, format_args!("{message}; check botToken")),
            _ if !answer.status.is_success() => answer.failure(None, message),
            429 => Error::rate_limited(Duration::from_secs(5)),
            408 | 500..600 => Error::passing(message),
            _ => Error::permanent(message),
        })
    }
}
