//! Posting, and files in both directions.

use reqwest::{Method, multipart::Form};
use serde_json::{Value, json};

use super::{Mattermost, answer, events::oldest_first};
use crate::{
    Action, Chat, ChatKind, Done, Error, Outgoing, Text,
    format::escape_discord,
    slack::emoji,
    web::{Fields, body, defuse, downloaded, file_part},
};

impl Mattermost {
    pub(super) async fn act(&self, action: Action) -> Result<Done, Error> {
        match action {
            Action::Send(Outgoing { chat, text, key, .. }) => {
                self.create(&chat, json!({ "message": markdown(text) }), key).await
            }
            Action::Edit { message, text, .. } => {
                let request = self.request(Method::PUT, &["posts", &message, "patch"]).await?;
                answer(request.json(&json!({ "message": markdown(text) }))).await.map(|_| Done::Ok)
            }
            Action::React { message, emoji, .. } => {
                let (bot, name) = (self.user("me").await?.id, emoji::name(&emoji)?);
                let reaction = json!({ "user_id": bot, "post_id": message, "emoji_name": name });
                self.post(&["reactions"], reaction).await.map(|_| Done::Ok)
            }
            Action::Typing { chat } => {
                let place = json!({ "channel_id": chat.id, "parent_id": chat.thread.unwrap_or_default() });
                self.post(&["users", "me", "typing"], place).await.map(|_| Done::Ok)
            }
            Action::Upload { chat, file, key } => {
                let form = Form::new().text("channel_id", chat.id.clone()).part("files", file_part(file)?);
                let kept = answer(self.request(Method::POST, &["files"]).await?.multipart(form)).await;
                let id = kept.map_err(Error::repeatable)?["file_infos"][0]["id"].clone();
                self.create(&chat, json!({ "message": "", "file_ids": [id] }), key).await
            }
            Action::Download { attachment, limit } => {
                let request = self.request(Method::GET, &["files", &attachment.handle]).await?;
                let bytes = async { body(request.send().await?, limit).await };
                Ok(downloaded(attachment, bytes.await.map_err(Error::repeatable)?))
            }
            Action::History { chat, limit } => {
                let list = match &chat.thread {
                    Some(root) => self.get(&["posts", root, "thread"], &[]).await?,
                    None => self.get(&["channels", &chat.id, "posts"], &[("per_page", limit as i64)]).await?,
                };
                let (posts, mut messages) = (oldest_first(&list), Vec::new());
                for post in &posts[posts.len().saturating_sub(limit)..] {
                    messages.extend(self.message(post).await?);
                }
                Ok(Done::History { messages })
            }
            Action::OpenDirect { user } => {
                let channel = self.post(&["channels", "direct"], json!([self.user("me").await?.id, user])).await;
                let id = channel.map_err(Error::repeatable)?["id"].text().into();
                Ok(Done::Chat { chat: Chat { kind: ChatKind::Direct, id, thread: None } })
            }
            Action::SetCommands { .. } => Err(Error::permanent("Mattermost cannot do that")),
        }
    }

    async fn create(&self, chat: &Chat, mut post: Value, key: String) -> Result<Done, Error> {
        // The server remembers it for 30 seconds: enough for a restart, and too little to repeat a send without end.
        post["pending_post_id"] = key.into();
        // Or the server would fetch the first link, and whatever an agent has put in it.
        post["props"] = json!({ "unsafe_links": "true" });
        post["channel_id"] = json!(chat.id);
        post["root_id"] = json!(chat.thread.as_deref().unwrap_or_default());
        let id = self.post(&["posts"], post).await?["id"].filled();
        id.map(|message| Done::Sent { message }).ok_or_else(|| Error::unconfirmed("Mattermost's answer names no post"))
    }
}

/// Mattermost cannot turn its formatting off, and alone has `@all` as a word for everyone.
fn markdown(text: Text) -> String {
    defuse(&text.formatted.unwrap_or_else(|| escape_discord(&text.plain)), "@all")
}
