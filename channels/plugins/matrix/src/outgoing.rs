//! Sends, edits and reactions.

use matrix_sdk::{Room, ruma::api::error::ErrorKind as Refusal};
use openclaw_channels::{Chat, Done, Error, Outgoing, Text};
use serde_json::{Value, json};

use crate::{Bot, error::sdk};

impl Bot {
    pub async fn send(&self, message: Outgoing) -> Result<Done, Error> {
        let Outgoing { chat, text, reply_to, key, .. } = message;
        post(&self.room(&chat).await?, &chat, content(text), reply_to, &key).await
    }

    pub async fn edit(&self, chat: &Chat, message: &str, text: Text) -> Result<Done, Error> {
        let edit = json!({
            "msgtype": "m.text",
            "body": format!("* {}", text.plain),
            "m.mentions": {},
            "m.new_content": content(text),
            "m.relates_to": { "rel_type": "m.replace", "event_id": message },
        });
        self.room(chat).await?.send_raw("m.room.message", edit).await.map_err(sdk)?;
        Ok(Done::Ok)
    }

    pub async fn react(&self, chat: &Chat, message: &str, emoji: &str) -> Result<Done, Error> {
        let reaction = json!({ "m.relates_to": { "rel_type": "m.annotation", "event_id": message, "key": emoji } });
        match self.room(chat).await?.send_raw("m.reaction", reaction).await {
            Err(error) if error.client_api_error_kind() != Some(&Refusal::DuplicateAnnotation) => Err(sdk(error)),
            _ => Ok(Done::Ok),
        }
    }

    pub async fn typing(&self, chat: &Chat) -> Result<Done, Error> {
        self.room(chat).await?.typing_notice(true).await.map_err(sdk)?;
        Ok(Done::Ok)
    }
}

/// An empty `m.mentions` turns off every rule that would notify people for words in the text, `@room` among them.
fn content(text: Text) -> Value {
    let mut content = json!({ "msgtype": "m.text", "body": text.plain, "m.mentions": {} });
    if let Some(html) = text.formatted {
        content["format"] = "org.matrix.custom.html".into();
        content["formatted_body"] = html.into();
    }
    content
}

/// `key` is the transaction id, so the homeserver answers a second attempt with the first one's event.
pub async fn post(
    room: &Room,
    chat: &Chat,
    mut content: Value,
    reply_to: Option<String>,
    key: &str,
) -> Result<Done, Error> {
    if let Some(root) = &chat.thread {
        // A client without threads shows it as a reply.
        content["m.relates_to"] = json!({
            "rel_type": "m.thread",
            "event_id": root,
            "is_falling_back": reply_to.is_none(),
            "m.in_reply_to": { "event_id": reply_to.as_ref().unwrap_or(root) },
        });
    } else if let Some(quoted) = reply_to {
        content["m.relates_to"] = json!({ "m.in_reply_to": { "event_id": quoted } });
    }
    let sent = room.send_raw("m.room.message", content).with_transaction_id(key.into()).await.map_err(sdk)?;
    Ok(Done::Sent { message: sent.response.event_id.to_string() })
}
