//! Sending, and files in both directions.

use reqwest::Method;
use serde_json::{Value, json};

use super::Line;
use crate::{
    Action, Attachment, Button, Chat, ChatKind, Done, Error, File, Outgoing, VoiceFormat,
    web::{body, direct, downloaded},
};

/// A picture is its own preview, and that is the limit of one.
const LARGEST_PICTURE: usize = 1_000_000;

impl Line {
    pub(super) async fn act(&self, action: Action) -> Result<Done, Error> {
        match action {
            Action::Send(outgoing) => self.send(outgoing).await.map(|message| Done::Sent { message }),
            Action::Upload { chat, file, key } => {
                self.upload(&chat, file, &key).await.map(|message| Done::Sent { message })
            }
            Action::Download { attachment, limit } => self.download(attachment, limit).await.map_err(Error::repeatable),
            Action::Typing { chat } if chat.kind == ChatKind::Direct => {
                let loading = json!({ "chatId": chat.id, "loadingSeconds": 10 });
                self.api.post(&["chat", "loading", "start"], loading).await.map(|_| Done::Ok)
            }
            Action::Typing { .. } => Ok(Done::Ok),
            Action::OpenDirect { user } => Ok(direct(user)),
            _ => Err(Error::permanent("LINE cannot do that")),
        }
    }

    async fn send(&self, Outgoing { chat, text, reply_to, buttons, key }: Outgoing) -> Result<String, Error> {
        let mut message = json!({ "type": "text", "text": text.plain });
        if let Some(token) = reply_to.and_then(|id| self.api.quote_tokens.get(&id)) {
            message["quoteToken"] = token.into();
        }
        if !buttons.is_empty() {
            let item = |it: &Button| json!({ "type": "action", "action": { "type": "postback", "label": it.label, "data": it.data } });
            message["quickReply"] = json!({ "items": buttons.iter().map(item).collect::<Value>() });
        }
        self.api.send(&chat.id, message, Some(&key)).await
    }

    async fn upload(&self, chat: &Chat, file: File, key: &str) -> Result<String, Error> {
        let published = self.endpoint.publish(&file).await?;
        let url = published.url.as_str();
        let message = match file.voice_note_in(VoiceFormat::M4a) {
            Some(length) => {
                json!({ "type": "audio", "originalContentUrl": url, "duration": length.as_millis() as u64 })
            }
            None if published.is_picture && file.bytes.len() <= LARGEST_PICTURE => {
                json!({ "type": "image", "originalContentUrl": url, "previewImageUrl": url })
            }
            None => json!({ "type": "text", "text": url }),
        };
        self.api.send(&chat.id, message, Some(key)).await
    }

    async fn download(&self, mut attachment: Attachment, limit: u64) -> Result<Done, Error> {
        let path = ["message", &attachment.handle, "content"];
        let response = self.api.request(Method::GET, &self.api.data_root, &path).await?.send().await?;
        if response.status() == 202 {
            return Err(Error::passing("LINE is still preparing the file"));
        }
        attachment.mime = response.headers().get("content-type").and_then(|mime| mime.to_str().ok()).map(String::from);
        Ok(downloaded(attachment, body(response, limit).await?))
    }
}
