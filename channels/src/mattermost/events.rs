//! Posts and reactions, as the API gives them.

use serde_json::Value;

use super::{Mattermost, User};
use crate::{
    Attachment, Chat, ChatKind, Error, Message, Quote, Reaction, Sender, people::addressed, slack::emoji, web::Fields,
};

impl Mattermost {
    /// `None` for a notice of the system's, or a post that was deleted.
    pub(super) async fn message(&self, post: &Value) -> Result<Option<Message>, Error> {
        if post["type"].text().starts_with("system_") || post["delete_at"].as_i64().is_some_and(|time| time > 0) {
            return Ok(None);
        }
        let (bot, chat) = (self.user("me").await?, self.chat(post).await?);
        let mut sender = self.sender(post["user_id"].text()).await?;
        // Whoever has a webhook's address posts under the id of the person who made it.
        if post["props"]["from_webhook"] == "true" || post["props"]["from_webhook"] == true {
            sender = Sender { id: format!("webhook:{}", sender.id), is_bot: true, ..sender };
        }
        let quote = match &chat.thread {
            Some(root) => {
                let root = self.get(&["posts", root], &[]).await?;
                let (id, text) = (root["id"].text().into(), root["message"].text().into());
                Some(Quote { id, text, from_self: root["user_id"].text() == bot.id, ..Quote::default() })
            }
            None => None,
        };
        // A space in front is how one gets a slash command past Mattermost.
        let text = post["message"].text().trim_start();
        let names = [bot.name];
        // Without its `@`, the name is only a word, even as the first.
        let (mentioned, _) = addressed(&format!(" {text}"), &names);
        let file = |file: &Value| Attachment {
            handle: file["id"].text().into(),
            name: file["name"].text().into(),
            mime: file["mime_type"].filled(),
            size: file["size"].as_u64(),
        };
        Ok(Some(Message {
            id: post["id"].text().into(),
            chat,
            sender,
            text: if text.starts_with('@') { addressed(text, &names).1 } else { text }.into(),
            mentioned,
            quote,
            attachments: post["metadata"]["files"].items().iter().map(file).collect(),
            sent_at: post["create_at"].as_i64(),
            ..Message::default()
        }))
    }

    pub(super) async fn reaction(&self, reaction: &Value) -> Result<Option<Reaction>, Error> {
        let (user, message) = (reaction["user_id"].text(), reaction["post_id"].text());
        let is_own = user == self.user("me").await?.id;
        let Some(emoji) = emoji::symbol(reaction["emoji_name"].text()).filter(|_| !is_own) else { return Ok(None) };
        let chat = self.chat(&self.get(&["posts", message], &[]).await?).await?;
        Ok(Some(Reaction { chat, message: message.into(), sender: self.sender(user).await?, emoji: emoji.into() }))
    }

    async fn sender(&self, id: &str) -> Result<Sender, Error> {
        let User { id, name, is_bot } = self.user(id).await?;
        Ok(Sender { id, name, is_bot, ..Sender::default() })
    }

    async fn chat(&self, post: &Value) -> Result<Chat, Error> {
        let id = post["channel_id"].text();
        let look_up = async {
            Ok(match self.get(&["channels", id], &[]).await?["type"].text() {
                "D" => ChatKind::Direct,
                "G" => ChatKind::Group,
                _ => ChatKind::Channel,
            })
        };
        Ok(Chat { kind: self.kinds.get_or(id, look_up).await?, id: id.into(), thread: post["root_id"].filled() })
    }
}

/// The posts of a list. Those that are not in its `order` are only the roots of the others.
pub fn oldest_first(list: &Value) -> Vec<Value> {
    let mut posts: Vec<_> = list["order"].items().iter().map(|id| list["posts"][id.text()].clone()).collect();
    posts.sort_by_key(|post| post["create_at"].as_i64());
    posts
}
