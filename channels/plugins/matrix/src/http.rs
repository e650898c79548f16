//! Requests that the SDK cannot make for us: those that come before its store is chosen, and a download with a limit.

use std::time::Duration;

use matrix_sdk::{
    reqwest::{self, RequestBuilder, Response},
    ruma::{
        api::{EndpointError, error as api},
        exports::http,
    },
};
use openclaw_channels::Error;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error;

const LONGEST_ANSWER: u64 = 4 << 20;
const ANSWER_DEADLINE: Duration = Duration::from_secs(30);

pub struct Http {
    pub client: reqwest::Client,
    base: String,
}

impl Http {
    /// The client takes its proxy from the usual variables.
    pub fn new(homeserver: &str) -> Result<Self, Error> {
        let client = reqwest::Client::builder().user_agent(env!("CARGO_PKG_NAME")).connect_timeout(ANSWER_DEADLINE);
        let base = format!("{}/_matrix/client", homeserver.trim_end_matches('/'));
        Ok(Self { client: client.build().map_err(|e| error::passing(&e))?, base })
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(format!("{}{path}", self.base))
    }

    pub fn post(&self, path: &str, body: &Value) -> RequestBuilder {
        let request = self.client.post(format!("{}{path}", self.base));
        request.header("content-type", "application/json").body(body.to_string())
    }
}

/// The inner error is the homeserver's refusal.
pub async fn json<T: DeserializeOwned>(request: RequestBuilder) -> Result<Result<T, api::Error>, Error> {
    let unreadable = |_| Error::passing("the answer is not a Matrix homeserver's; check `homeserver`");
    match bytes(request.timeout(ANSWER_DEADLINE), LONGEST_ANSWER).await? {
        Ok(body) => serde_json::from_slice(&body).map(Ok).map_err(unreadable),
        Err(refusal) => Ok(Err(refusal)),
    }
}

pub async fn bytes(request: RequestBuilder, limit: u64) -> Result<Result<Vec<u8>, api::Error>, Error> {
    let response = request.send().await.map_err(|e| error::passing(&e))?;
    if response.status().is_success() {
        return body(response, limit).await.map(Ok);
    }
    let mut refusal = http::Response::new(Vec::new());
    *refusal.status_mut() = response.status();
    *refusal.headers_mut() = response.headers().clone();
    *refusal.body_mut() = body(response, LONGEST_ANSWER).await?;
    Ok(Err(api::Error::from_http_response(refusal)))
}

async fn body(mut response: Response, limit: u64) -> Result<Vec<u8>, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|e| error::passing(&e))? {
        body.extend_from_slice(&chunk);
        if body.len() as u64 > limit {
            return Err(Error::permanent(format_args!("it is larger than the limit of {limit} bytes")));
        }
    }
    Ok(body)
}
