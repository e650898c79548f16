//! Discord's users, channels and messages in our terms.

use serde::Deserialize;

use super::Discord;
use crate::{
    Attachment, Chat, ChatKind, Error, ErrorKind, Message, Quote, Sender,
    web::{forwarded, patiently},
};

/// The other types are notices, such as a pin or a new member.
const SPOKEN_TYPES: [u8; 2] = [0, 19];

#[derive(Default, Deserialize)]
pub struct User {
    id: String,
    username: String,
    global_name: Option<String>,
    #[serde(default)]
    bot: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Member {
    pub user: Option<User>,
    nick: Option<String>,
    roles: Vec<String>,
}

#[derive(Deserialize)]
pub struct Place {
    id: String,
    r#type: u8,
    parent_id: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Post {
    pub id: String,
    r#type: u8,
    channel_id: String,
    guild_id: Option<String>,
    author: User,
    member: Option<Member>,
    webhook_id: Option<String>,
    content: String,
    mention_roles: Vec<String>,
    attachments: Vec<Upload>,
    referenced_message: Option<Box<Post>>,
    message_snapshots: Vec<Snapshot>,
}

/// What was forwarded.
#[derive(Deserialize)]
struct Snapshot {
    message: Post,
}

#[derive(Deserialize)]
struct Upload {
    url: String,
    filename: String,
    content_type: Option<String>,
    size: Option<u64>,
}

#[derive(Deserialize)]
struct Role {
    id: String,
    tags: Option<RoleTags>,
}

#[derive(Deserialize)]
struct RoleTags {
    bot_id: Option<String>,
}

impl User {
    pub fn sender(self, member: Option<Member>) -> Sender {
        let Member { nick, roles, .. } = member.unwrap_or_default();
        let name = nick.or(self.global_name).unwrap_or(self.username);
        Sender { id: self.id, aliases: Vec::new(), name, is_bot: self.bot, roles }
    }
}

impl From<Place> for Chat {
    fn from(Place { id, r#type, parent_id }: Place) -> Self {
        match (r#type, parent_id) {
            (1, _) => Self { kind: ChatKind::Direct, id, thread: None },
            (3, _) => Self { kind: ChatKind::Group, id, thread: None },
            // Any other channel's parent is its category.
            (10..=12, Some(parent)) => Self { kind: ChatKind::Channel, id: parent, thread: Some(id) },
            _ => Self { kind: ChatKind::Channel, id, thread: None },
        }
    }
}

impl Post {
    pub fn message(self, chat: Chat, me: &str, own_role: Option<&str>) -> Option<Message> {
        let mut mentions = vec![format!("<@{me}>"), format!("<@!{me}>")];
        mentions.extend(own_role.map(|role| format!("<@&{role}>")));
        let mentioned = mentions.iter().any(|mention| self.content.contains(mention));
        let addressed = mentions.iter().find_map(|mention| self.content.strip_prefix(mention));
        let mut text = addressed.unwrap_or(&self.content).trim().to_owned();
        let mut uploads = self.attachments;
        if let Some(Snapshot { message }) = self.message_snapshots.into_iter().next() {
            text = forwarded(&message.content);
            uploads.extend(message.attachments);
        }
        let attachment = |file: Upload| Attachment {
            handle: file.url,
            name: file.filename,
            mime: file.content_type,
            size: file.size,
        };
        let quote = |post: Box<Post>| Quote {
            id: post.id,
            from_self: post.author.id == me,
            author: post.author.sender(None).name,
            text: post.content,
        };
        let mut sender = self.author.sender(self.member);
        sender.is_bot |= self.webhook_id.is_some();
        let spoken = SPOKEN_TYPES.contains(&self.r#type) && (mentioned || !text.is_empty() || !uploads.is_empty());
        spoken.then(|| Message {
            id: self.id,
            chat,
            sender,
            text,
            mentioned,
            quote: self.referenced_message.map(quote),
            attachments: uploads.into_iter().map(attachment).collect(),
            guild: self.guild_id,
            team: None,
            sent_at: None,
        })
    }
}

impl Discord {
    /// Translates a new message, asking for what the event leaves out.
    pub(super) async fn hear(&self, post: Post, me: &str) -> Result<Option<Message>, Error> {
        if post.author.id == me {
            return Ok(None);
        }
        match patiently(async { Ok((self.chat_of(&post).await?, self.own_role(&post, me).await?)) }).await {
            Ok((chat, role)) => Ok(post.message(chat, me, role.as_deref())),
            Err(error) if error.kind == ErrorKind::Permanent => {
                tracing::warn!(%error, channel = post.channel_id, "skipped a message in a channel out of reach");
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    async fn chat_of(&self, post: &Post) -> Result<Chat, Error> {
        let id = &post.channel_id;
        self.chats.get_or(id, async { self.api.get::<Place>(&["channels", id]).await.map(Chat::from) }).await
    }

    /// It has the bot's name, so people often pick it when they mean the bot.
    async fn own_role(&self, post: &Post, me: &str) -> Result<Option<String>, Error> {
        let Some(guild) = post.guild_id.as_deref().filter(|_| !post.mention_roles.is_empty()) else { return Ok(None) };
        let ours = |role: &Role| role.tags.as_ref().is_some_and(|tags| tags.bot_id.as_deref() == Some(me));
        let ask = async {
            let roles: Vec<Role> = self.api.get(&["guilds", guild, "roles"]).await?;
            Ok(roles.into_iter().find(ours).map(|role| role.id))
        };
        self.own_roles.get_or(guild, ask).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn hear(post: Value) -> Option<(String, bool)> {
        let message = serde_json::from_value::<Post>(post).unwrap().message(Chat::default(), "1", Some("9"));
        message.map(|message| (message.text, message.mentioned))
    }

    #[test]
    fn only_the_bot_and_its_own_role_address_it() {
        for (content, text, mentioned) in [
            ("<@1> hi", "hi", true),
            ("<@!1> /new", "/new", true),
            ("<@&9> hi", "hi", true),
            ("ask <@1>", "ask <@1>", true),
            ("<@12> <@&8> @everyone", "<@12> <@&8> @everyone", false),
        ] {
            assert_eq!(hear(json!({ "content": content })), Some((text.into(), mentioned)));
        }
    }

    #[test]
    fn a_forwarded_command_is_only_text_and_a_notice_is_nothing() {
        let forward = json!({ "message_snapshots": [{ "message": { "content": "/new" } }] });
        assert_eq!(hear(forward), Some(("[Forwarded message]\n/new".into(), false)));
        assert_eq!(hear(json!({ "type": 18, "content": "the name of a new thread" })), None);
    }
}
