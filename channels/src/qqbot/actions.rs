//! Sends and files. QQ rations what a bot says unasked, so a send goes as the reply to a message while it may.

use std::time::{Duration, SystemTime};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::Qq;
use crate::{
    Action, Chat, ChatKind, Done, Error, ErrorKind, Message,
    web::{Fields, downloaded},
};

const FILE_SERVERS: [&str; 5] = ["qq.com", "qq.com.cn", "qpic.cn", "myqcloud.com", "ugcimg.cn"];
const REPLIES_PER_MESSAGE: u8 = 4;

/// A chat's newest message, and how much can still be said in reply to it.
#[derive(Clone)]
pub struct Turn {
    message: String,
    until: SystemTime,
    used: u8,
}

impl Qq {
    pub(super) fn note(&self, message: &Message) {
        if self.turns.get(&message.chat.id).is_some_and(|turn| turn.message == message.id) {
            return;
        }
        let sent = message.sent_at.and_then(|at| u64::try_from(at).ok()).map(Duration::from_millis);
        let sent = sent.map_or_else(SystemTime::now, |at| SystemTime::UNIX_EPOCH + at);
        // QQ allows an hour, or five minutes in a group. The rest is for clocks that differ.
        let lasts = Duration::from_secs(if message.chat.kind == ChatKind::Direct { 3570 } else { 270 });
        self.turns.set(&message.chat.id, Turn { message: message.id.clone(), until: sent + lasts, used: 0 });
    }

    pub(super) async fn act(&self, action: Action) -> Result<Done, Error> {
        match action {
            Action::Send(outgoing) => {
                self.send(&outgoing.chat, json!({ "msg_type": 0, "content": outgoing.text.plain })).await
            }
            Action::Upload { chat, file, .. } => {
                let kind = match &*file.mime {
                    "image/png" | "image/jpeg" => 1,
                    "video/mp4" => 2,
                    _ => 4,
                };
                let data = BASE64_STANDARD.encode(file.bytes);
                let file =
                    json!({ "file_type": kind, "file_name": file.name, "file_data": data, "srv_send_msg": false });
                let stored = self.post(&chat, "files", &file).await.map_err(Error::repeatable)?;
                self.send(&chat, json!({ "msg_type": 7, "media": { "file_info": stored["file_info"] } })).await
            }
            Action::Download { attachment, limit } => {
                let url = self.api.root.file(&attachment.handle, &FILE_SERVERS)?;
                Ok(downloaded(attachment, self.api.http.download(url, limit).await.map_err(Error::repeatable)?))
            }
            Action::OpenDirect { user } => {
                Ok(Done::Chat { chat: Chat { kind: ChatKind::Direct, id: user, thread: None } })
            }
            _ => Err(Error::permanent("QQ cannot do that")),
        }
    }

    async fn send(&self, chat: &Chat, mut message: Value) -> Result<Done, Error> {
        let is_open = |turn: &Turn| turn.used < REPLIES_PER_MESSAGE && SystemTime::now() < turn.until;
        let turn = self.turns.get(&chat.id).filter(is_open);
        if let Some(turn) = &turn {
            message["msg_id"] = turn.message.as_str().into();
            // QQ refuses a number that it has had in reply to this message, perhaps from an attempt that was cut off.
            message["msg_seq"] = (uuid::Uuid::new_v4().as_u128() as u16).max(1).into();
        }
        let outcome = self.post(chat, "messages", &message).await;
        let may_count = outcome.as_ref().err().is_none_or(|error| error.kind == ErrorKind::Unconfirmed);
        let is_newest = |turn: &Turn| self.turns.get(&chat.id).is_some_and(|newest| newest.message == turn.message);
        if let Some(turn) = turn.filter(|turn| may_count && is_newest(turn)) {
            self.turns.set(&chat.id, Turn { used: turn.used + 1, ..turn });
        }
        Ok(Done::Sent { message: outcome?["id"].filled().unwrap_or_else(|| uuid::Uuid::new_v4().to_string()) })
    }

    async fn post(&self, chat: &Chat, what: &str, body: &Value) -> Result<Value, Error> {
        let scope = if chat.kind == ChatKind::Direct { "users" } else { "groups" };
        self.api.call(&["v2", scope, &chat.id, what], Some(body)).await
    }
}
