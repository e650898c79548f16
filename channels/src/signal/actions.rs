//! Sending, and files in both directions.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Signal, styles};
use crate::{
    Action, Chat, ChatKind, Done, Error, Outgoing,
    web::{Fields, direct, downloaded, too_large},
};

impl Signal {
    pub(super) async fn act(&self, action: Action) -> Result<Done, Error> {
        match action {
            Action::Send(Outgoing { chat, text, reply_to, .. }) => {
                let (message, styles) = text.formatted.map_or((text.plain, Vec::new()), |it| styles::from_html(&it));
                let mut params = json!({ "message": message, "textStyle": styles });
                if let Some((time, author)) = reply_to.as_deref().and_then(|id| id.split_once(':')) {
                    params["quoteTimestamp"] = json!(time.parse::<i64>().ok());
                    params["quoteAuthor"] = author.into();
                }
                self.send(&chat, params).await
            }
            Action::Upload { chat, file, .. } => {
                let mime = file.mime.split(';').next().unwrap_or_default();
                let name: String = url::form_urlencoded::byte_serialize(file.name.as_bytes()).collect();
                let uri = format!("data:{mime};filename={name};base64,{}", BASE64_STANDARD.encode(&file.bytes));
                self.send(
                    &chat,
                    json!({ "message": "", "attachments": [uri], "voiceNote": file.voice_note().is_some() }),
                )
                .await
            }
            Action::Download { attachment, limit } => {
                if attachment.size.is_some_and(|size| size > limit) {
                    return Err(too_large(limit));
                }
                let answer = self.transport.call("getAttachment", json!({ "id": attachment.handle })).await;
                let bytes = BASE64_STANDARD.decode(answer.map_err(Error::repeatable)?["data"].text());
                let bytes = bytes.map_err(|_| Error::permanent("signal-cli did not hand the file over"))?;
                if bytes.len() as u64 > limit { Err(too_large(limit)) } else { Ok(downloaded(attachment, bytes)) }
            }
            Action::Typing { chat } => self.transport.call("sendTyping", to(&chat, json!({}))).await.map(|_| Done::Ok),
            Action::OpenDirect { user } => {
                let id = match user.strip_prefix("uuid:") {
                    Some(uuid) => uuid.into(),
                    None => self.uuids.get_or(&user, self.look_up(&user)).await.map_err(Error::repeatable)?,
                };
                Ok(direct(id))
            }
            _ => Err(Error::permanent("Signal cannot do that")),
        }
    }

    async fn send(&self, chat: &Chat, params: Value) -> Result<Done, Error> {
        let time = self.transport.call("send", to(chat, params)).await?["timestamp"].as_i64();
        let time = time.ok_or_else(|| Error::unconfirmed("signal-cli's answer names no message"))?;
        Ok(Done::Sent { message: time.to_string() })
    }

    async fn look_up(&self, number: &str) -> Result<String, Error> {
        let statuses = self.transport.call("getUserStatus", json!({ "recipient": [number] })).await?;
        statuses[0]["uuid"].filled().ok_or_else(|| {
            Error::permanent(format_args!("Signal finds nobody at {number}; if they hide it, name them as uuid:ID"))
        })
    }
}

fn to(chat: &Chat, mut params: Value) -> Value {
    match chat.kind {
        ChatKind::Direct => params["recipient"] = json!([chat.id]),
        ChatKind::Group | ChatKind::Channel => params["groupId"] = json!(chat.id),
    }
    params
}
