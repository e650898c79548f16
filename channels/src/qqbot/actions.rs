//! Text and files, in the forms that QQ takes.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{Qq, api::Failure};
use crate::{
    Action, Chat, ChatKind, Done, Error, ErrorKind, File, Outgoing,
    web::{defuse, direct, downloaded},
};

const FILE_SERVERS: [&str; 5] = ["qq.com", "qq.com.cn", "qpic.cn", "myqcloud.com", "ugcimg.cn"];
/// The text has an address that is not registered for this bot.
const NO_ADDRESSES: [i64; 2] = [304_003, 40_054_010];
const PICTURE: u8 = 1;
const VIDEO: u8 = 2;
const VOICE: u8 = 3;
const ANY_FILE: u8 = 4;

impl Qq {
    pub(super) async fn act(&self, action: Action) -> Result<Done, Error> {
        match action {
            Action::Send(Outgoing { chat, text, key, .. }) => {
                // These start mentions, in plain text too.
                let text = defuse(&defuse(&text.plain, "<qqbot-"), "<@");
                let send = |text: &str| self.send(&chat, json!({ "msg_type": 0, "content": text }), &key);
                match send(&text).await {
                    Err(failure) if NO_ADDRESSES.contains(&failure.code) => Ok(send(&without_addresses(&text)).await?),
                    outcome => Ok(outcome?),
                }
            }
            Action::Upload { chat, file, key } => {
                let stored = self.upload(&chat, file).await.map_err(Error::repeatable)?;
                Ok(self
                    .send(&chat, json!({ "msg_type": 7, "media": { "file_info": stored["file_info"] } }), &key)
                    .await?)
            }
            Action::Download { attachment, limit } => {
                let url = self.api.root.file(&attachment.handle, &FILE_SERVERS)?;
                Ok(downloaded(attachment, self.api.http.download(url, limit).await.map_err(Error::repeatable)?))
            }
            Action::OpenDirect { user } => Ok(direct(user)),
            _ => Err(Error::permanent("QQ cannot do that")),
        }
    }

    /// What QQ refuses as a picture, a video or a voice note goes as a file.
    async fn upload(&self, chat: &Chat, file: File) -> Result<Value, Error> {
        let kind = match &*file.mime {
            "image/png" | "image/jpeg" => PICTURE,
            "video/mp4" => VIDEO,
            File::VOICE_NOTE => VOICE,
            _ => ANY_FILE,
        };
        let data = BASE64_STANDARD.encode(file.bytes);
        let mut file = json!({ "file_type": kind, "file_name": file.name, "file_data": data, "srv_send_msg": false });
        match self.post(chat, "files", &file).await {
            Err(failure) if kind != ANY_FILE && failure.error.kind == ErrorKind::Permanent => {
                file["file_type"] = ANY_FILE.into();
                Ok(self.post(chat, "files", &file).await?)
            }
            outcome => Ok(outcome?),
        }
    }

    pub(super) async fn post(&self, chat: &Chat, what: &str, body: &Value) -> Result<Value, Failure> {
        let scope = if chat.kind == ChatKind::Direct { "users" } else { "groups" };
        self.api.call(&["v2", scope, &chat.id, what], Some(body)).await
    }
}

/// QQ does not say which words it takes for addresses. The change is announced, since a card must show its command truly.
fn without_addresses(text: &str) -> String {
    let joins =
        |at: usize| text[..at].ends_with(char::is_alphanumeric) && text[at + 1..].starts_with(char::is_alphanumeric);
    let text: String = text.char_indices().map(|(at, it)| if it == '.' && joins(at) { '·' } else { it }).collect();
    text + "\n(QQ allows no links here, so · stands for a dot)"
}
