//! The Graph API, and what its error codes mean.

use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::{
    Chat, ChatKind, Error, ErrorKind,
    web::{Address, Answer, Credential, Fields, Http},
};

pub struct Api {
    pub http: Http,
    pub root: Address,
    pub version: String,
    pub token: Credential,
    /// The id of the business's phone number.
    pub number: String,
}

impl Api {
    pub async fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder, Error> {
        let url = self.root.join([self.version.as_str()].into_iter().chain(path.iter().copied()));
        Ok(self.http.request(method, url).await?.bearer_auth(self.token.expose()))
    }

    pub async fn name(&self) -> Result<String, Error> {
        let request = self.request(Method::GET, &[&self.number]).await?.query(&[("fields", "display_phone_number")]);
        Ok(answer(request).await?["display_phone_number"].text().into())
    }

    pub async fn post_message(&self, mut message: Value) -> Result<Value, Error> {
        message["messaging_product"] = "whatsapp".into();
        answer(self.request(Method::POST, &[&self.number, "messages"]).await?.json(&message)).await
    }

    /// Returns the new message's id.
    pub async fn send(&self, chat: &Chat, kind: &str, content: Value, reply_to: Option<&str>) -> Result<String, Error> {
        let mut message = match chat.kind {
            ChatKind::Direct if chat.id.starts_with('+') => json!({ "recipient_type": "individual", "to": chat.id }),
            ChatKind::Direct => json!({ "recipient_type": "individual", "recipient": chat.id }),
            _ => json!({ "recipient_type": "group", "to": chat.id }),
        };
        (message["type"], message[kind]) = (kind.into(), content);
        if let Some(id) = reply_to {
            message["context"] = json!({ "message_id": id });
        }
        let id = self.post_message(message).await?["messages"][0]["id"].filled();
        id.ok_or_else(|| Error::unconfirmed("WhatsApp's answer names no message"))
    }
}

/// Most failures are a 400, so the code decides.
pub async fn answer(request: RequestBuilder) -> Result<Value, Error> {
    let answer = Answer::to(request).await?;
    if answer.status.is_success() {
        return answer.json();
    }
    let error = &answer.json::<Value>().unwrap_or_default()["error"];
    let cause = error["error_data"]["details"].as_str().unwrap_or(error["message"].text());
    let message = format!("WhatsApp answered {} (code {}): {cause}", answer.status, error["code"]);
    Err(match error["code"].as_u64() {
        Some(0 | 190) => Error::new(ErrorKind::Revoked, format_args!("{message}; use a system user's accessToken")),
        Some(3 | 10 | 200..=299) => Error::new(ErrorKind::MissingIntent, message),
        // The first two count by the hour. The others pass with the time that one person's allowance takes to grow.
        Some(4 | 80007) => Error::rate_limited(Duration::from_secs(300)),
        Some(130_429 | 131_056) => Error::rate_limited(Duration::from_secs(6)),
        Some(2 | 131_000 | 131_016 | 131_057) => Error::passing(message),
        _ => answer.failure(None, message),
    })
}
