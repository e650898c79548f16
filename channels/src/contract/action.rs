//! What an adapter is asked to do.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Attachment, Chat, Message};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Action {
    /// Answers [`Done::Sent`].
    Send(Outgoing),
    /// Replaces a message's text and removes its buttons. An edit that changes nothing succeeds.
    Edit { chat: Chat, message: String, text: Text },
    /// Adds a reaction, given as a Unicode emoji.
    React { chat: Chat, message: String, emoji: String },
    /// Shows the bot as typing for some seconds.
    Typing { chat: Chat },
    /// Answers [`Done::Sent`]. `key` is as in [`Outgoing::key`]. A [`File::voice_note`] is shown as one where the
    /// platform has them.
    Upload { chat: Chat, file: File, key: String },
    /// Answers [`Done::File`], or fails for good as soon as more than `limit` bytes have arrived.
    Download { attachment: Attachment, limit: u64 },
    /// Answers [`Done::History`] with the newest `limit` messages, oldest first, the bot's own included.
    History { chat: Chat, limit: usize },
    /// Answers [`Done::Chat`] with the direct chat of the [`Sender::id`](super::Sender::id) `user`.
    OpenDirect { user: String },
    /// Replaces the command menu.
    SetCommands { commands: Vec<Command> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Done {
    /// The answer to every action that names no other.
    Ok,
    /// `message` is the new message's id; a random one where the platform has none.
    Sent {
        message: String,
    },
    File {
        file: File,
    },
    History {
        messages: Vec<Message>,
    },
    Chat {
        chat: Chat,
    },
}

/// One message. The adapter turns off the platform's mass mentions and link previews where it can.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outgoing {
    pub chat: Chat,
    pub text: Text,
    /// The message to show this as a reply to. If that is gone, this is sent all the same.
    pub reply_to: Option<String>,
    pub buttons: Vec<Button>,
    /// The same on every attempt at this message: at most 25 ASCII letters and digits.
    pub key: String,
}

/// Text that is never blank and fits the channel's [`Limit`](super::Limit).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Text {
    /// To be shown literally, with the platform's formatting turned off or escaped.
    pub plain: String,
    /// The same in the channel's [`Markup`](super::Markup), ready for the wire. Absent once that was rejected.
    pub formatted: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Button {
    pub label: String,
    /// Comes back in a [`Press`](super::Press): at most 64 bytes, and unique in its message.
    pub data: String,
    pub style: ButtonStyle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ButtonStyle {
    Primary,
    Secondary,
    Danger,
}

/// An entry of the command menu. Every command takes free text as its arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    /// Lower-case letters, without the slash.
    pub name: String,
    /// At most 100 characters.
    pub description: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    pub mime: String,
    /// Base64 on the wire.
    #[serde(with = "base64_bytes")]
    pub bytes: Vec<u8>,
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}, {} bytes)", self.name, self.mime, self.bytes.len())
    }
}

mod base64_bytes {
    use base64::{Engine, prelude::BASE64_STANDARD};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(from)?).map_err(Error::custom)
    }
}
