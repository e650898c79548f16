//! What an adapter hears.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Event {
    Message(Box<Message>),
    Press(Press),
    Reaction(Reaction),
}

/// A place to talk in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Chat {
    pub kind: ChatKind,
    /// What the adapter needs to send here, and how the config names a group. For a thread, its parent's id.
    pub id: String,
    /// A forum topic or thread inside `id`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ChatKind {
    /// One person and the bot, and nobody else.
    Direct,
    /// Telegram groups, IRC channels and group DMs.
    #[default]
    Group,
    /// Discord and Slack channels, and Matrix rooms.
    Channel,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sender {
    /// An identity that the platform vouches for and that nobody else can take, in the form that
    /// [`Adapter::sender_id`](super::Adapter::sender_id) gives.
    pub id: String,
    /// Further identities of the same strength, such as an IRC hostmask beside a services account.
    pub aliases: Vec<String>,
    /// For display only.
    pub name: String,
    pub is_bot: bool,
    /// Role ids in the message's guild.
    pub roles: Vec<String>,
}

/// A message, or a native slash command spelled as `/name arguments`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    /// Unique in its chat, and the same if it arrives again. Where the platform has no ids, a random one.
    pub id: String,
    pub chat: Chat,
    pub sender: Sender,
    /// As the person typed it: without the platform's escapes, a leading mention of the bot, or a command's `@bot`.
    pub text: String,
    /// It addresses the bot by a mention or a native command. A reply to the bot goes in `quote` instead.
    #[serde(default)]
    pub mentioned: bool,
    #[serde(default)]
    pub quote: Option<Quote>,
    #[serde(default)]
    pub attachments: Vec<Attachment>,
    /// The Discord server.
    #[serde(default)]
    pub guild: Option<String>,
    /// The Slack workspace.
    #[serde(default)]
    pub team: Option<String>,
    /// Milliseconds since the epoch by the platform's clock, where it says.
    #[serde(default)]
    pub sent_at: Option<i64>,
}

/// The message that another replies to. Where a thread is the only way to reply, its first message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Quote {
    pub id: String,
    pub from_self: bool,
    /// The author's name and the text, each empty if the platform does not give it.
    pub author: String,
    pub text: String,
}

/// A file that has not been fetched: that waits until its sender is admitted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Attachment {
    /// Whatever the adapter needs to download it. It is stored, so it holds none of the account's credentials.
    pub handle: String,
    pub name: String,
    pub mime: Option<String>,
    pub size: Option<u64>,
}

/// Someone pressed a button under `message`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Press {
    pub chat: Chat,
    pub message: String,
    pub sender: Sender,
    /// The button's [`data`](super::Button::data).
    pub data: String,
}

/// Someone added a reaction to `message`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reaction {
    pub chat: Chat,
    pub message: String,
    pub sender: Sender,
    pub emoji: String,
}
