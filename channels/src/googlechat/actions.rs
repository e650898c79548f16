//! The Chat API: sending, editing, and files in both directions.

use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::GoogleChat;
use crate::{
    Action, Button, Chat, ChatKind, Done, Error, ErrorKind, Outgoing, Text,
    web::{Answer, Fields, body, defuse, downloaded},
};

impl GoogleChat {
    pub(super) async fn act(&self, action: Action) -> Result<Done, Error> {
        match action {
            Action::Send(Outgoing { chat, text, buttons, key, .. }) => {
                self.send(&chat, json!({ "text": unpinged(text), "cardsV2": self.cards(&buttons) }), &key).await
            }
            Action::Edit { chat, message, text } if message.starts_with(&format!("{}/messages/", chat.id)) => {
                let edited = json!({ "text": unpinged(text), "cardsV2": [] });
                self.call(Method::PATCH, &message, &[("updateMask", "text,cardsV2")], Some(edited))
                    .await
                    .map(|_| Done::Ok)
            }
            // Only a signed-in person may upload.
            Action::Upload { chat, file, key } => {
                let link = self.endpoint.publish(&file).await?.url;
                self.send(&chat, json!({ "text": link.as_str() }), &key).await
            }
            Action::Download { attachment, .. } if attachment.handle.is_empty() => {
                Err(Error::permanent("the bot cannot open files on Google Drive; upload the file itself"))
            }
            Action::Download { attachment, limit } => {
                let request = self.request(Method::GET, &format!("media/{}", attachment.handle)).await?;
                let fetched = async { body(request.query(&[("alt", "media")]).send().await?, limit).await };
                Ok(downloaded(attachment, fetched.await.map_err(Error::repeatable)?))
            }
            Action::OpenDirect { user } => {
                let space = self.call(Method::GET, "spaces:findDirectMessage", &[("name", &user)], None).await;
                let id = space.map_err(Error::repeatable)?["name"].filled();
                let id = id.ok_or_else(|| Error::passing("Google Chat named no space"))?;
                Ok(Done::Chat { chat: Chat { kind: ChatKind::Direct, id, thread: None } })
            }
            _ => Err(Error::permanent("Google Chat cannot do that")),
        }
    }

    async fn send(&self, chat: &Chat, mut message: Value, key: &str) -> Result<Done, Error> {
        let mut query = vec![("requestId", key)];
        if let Some(thread) = &chat.thread {
            message["thread"] = json!({ "name": format!("{}/threads/{thread}", chat.id) });
            query.push(("messageReplyOption", "REPLY_MESSAGE_FALLBACK_TO_NEW_THREAD"));
        }
        let sent = self.call(Method::POST, &format!("{}/messages", chat.id), &query, Some(message)).await?;
        let message =
            sent["name"].filled().ok_or_else(|| Error::unconfirmed("Google Chat's answer names no message"))?;
        self.sent.set(&message, ());
        Ok(Done::Sent { message })
    }

    fn cards(&self, buttons: &[Button]) -> Value {
        if buttons.is_empty() {
            return json!([]);
        }
        // An add-on's function is the address that the press is posted to.
        let function = if self.app_principal.is_some() { &self.audience } else { "press" };
        let button = |button: &Button| {
            let action = json!({ "function": function, "parameters": [{ "key": "press", "value": button.data }] });
            json!({ "text": button.label, "onClick": { "action": action } })
        };
        let widget = json!({ "buttonList": { "buttons": buttons.iter().map(button).collect::<Value>() } });
        json!([{ "cardId": "buttons", "card": { "sections": [{ "widgets": [widget] }] } }])
    }

    async fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, Error> {
        let exchange = async {
            let form = [
                ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
                ("assertion", &self.account.assertion()?),
            ];
            Ok(self.http.request(Method::POST, self.token_root.join(["token"])).await?.form(&form))
        };
        let token =
            self.grant.token(Duration::MAX, "the service account's key, and this machine's clock", exchange).await?;
        let url = self.root.join(["v1"].into_iter().chain(path.split('/')));
        Ok(self.http.request(method, url).await?.bearer_auth(token.expose()))
    }

    pub(super) async fn call(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: Option<Value>,
    ) -> Result<Value, Error> {
        let request = self.request(method, path).await?.query(query);
        let answer = Answer::to(if let Some(body) = body { request.json(&body) } else { request }).await?;
        if answer.status.is_success() {
            return answer.json();
        }
        let body: Value = answer.json().unwrap_or_default();
        let message = format!("Google Chat answered {}: {}", answer.status, body["error"]["message"].text());
        if answer.status == 401 {
            self.grant.forget();
            return Err(Error::new(ErrorKind::Revoked, message));
        }
        Err(answer.failure(None, message))
    }
}

/// `<users/all>` would notify the whole space.
fn unpinged(text: Text) -> String {
    defuse(&text.formatted.unwrap_or(text.plain), "<users/")
}
