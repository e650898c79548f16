//! The Messaging API, and the choice between a reply, which is free, and a push, which is rationed.

use std::time::{Duration, Instant};

use aws_lc_rs::digest::{SHA256, digest};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::{
    Error, ErrorKind,
    web::{Address, Answer, Cache, Credential, Fields, Http},
};

/// LINE promises a minute.
const REPLY_WITHIN: Duration = Duration::from_secs(55);

pub struct Api {
    pub http: Http,
    pub root: Address,
    pub data_root: Address,
    pub token: Credential,
    /// By chat, the unused token of its newest event, and when that came.
    pub reply_tokens: Cache<Option<(String, Instant)>>,
    /// By message, what it takes to quote it.
    pub quote_tokens: Cache<String>,
    /// The bot's messages, since a quote does not say whose it is.
    pub sent: Cache<()>,
}

impl Api {
    pub async fn request(&self, method: Method, root: &Address, path: &[&str]) -> Result<RequestBuilder, Error> {
        let url = root.join(["v2", "bot"].into_iter().chain(path.iter().copied()));
        Ok(self.http.request(method, url).await?.bearer_auth(self.token.expose()))
    }

    pub async fn get(&self, path: &[&str]) -> Result<Value, Error> {
        answer(self.request(Method::GET, &self.root, path).await?).await
    }

    pub async fn post(&self, path: &[&str], body: Value) -> Result<Value, Error> {
        answer(self.request(Method::POST, &self.root, path).await?.json(&body)).await
    }

    /// Returns the new message's id. Only a push can be told from its repeat by `key`.
    pub async fn send(&self, chat: &str, message: Value, key: Option<&str>) -> Result<String, Error> {
        let token = self.reply_tokens.get(chat).flatten().filter(|(_, since)| since.elapsed() < REPLY_WITHIN);
        self.reply_tokens.set(chat, None);
        let replied = match token {
            Some((token, _)) => {
                Some(self.post(&["message", "reply"], json!({ "replyToken": token, "messages": [message] })).await)
            }
            None => None,
        };
        let is_spent = |error: &Error| error.kind == ErrorKind::Permanent && error.message.contains("reply token");
        let sent = match replied.filter(|replied| !replied.as_ref().is_err_and(is_spent)) {
            Some(replied) => replied?,
            None => self.push(json!({ "to": chat, "messages": [message] }), key).await?,
        };
        let id = sent["sentMessages"][0]["id"]
            .filled()
            .ok_or_else(|| Error::unconfirmed("LINE's answer names no message"))?;
        self.sent.set(&id, ());
        Ok(id)
    }

    async fn push(&self, body: Value, key: Option<&str>) -> Result<Value, Error> {
        let mut request = self.request(Method::POST, &self.root, &["message", "push"]).await?.json(&body);
        if let Some(bytes) = key.and_then(|key| digest(&SHA256, key.as_bytes()).as_ref().first_chunk().copied()) {
            request =
                request.header("x-line-retry-key", uuid::Builder::from_random_bytes(bytes).into_uuid().to_string());
        }
        answer(request).await
    }
}

async fn answer(request: RequestBuilder) -> Result<Value, Error> {
    let answer = Answer::to(request).await?;
    // A repeat is refused, with the answer to the push that it repeats.
    if answer.status.is_success() || answer.header("x-line-accepted-request-id").is_some() {
        return answer.json();
    }
    let body: Value = answer.json().unwrap_or_default();
    let (cause, detail) = (body["message"].text(), body["details"][0]["message"].text());
    let message = format!("LINE answered {}: {cause} {detail}", answer.status);
    Err(match answer.status.as_u16() {
        401 => Error::new(ErrorKind::Revoked, format_args!("{message}; check channelAccessToken")),
        // Waiting would also hold up the replies that are free.
        429 if cause.contains("monthly limit") => {
            Error::permanent(format_args!("{message}; the plan's push messages are used up"))
        }
        _ => answer.failure(None, message),
    })
}
