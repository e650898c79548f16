//! The places that the config or an agent names, as people write them.

use openclaw_channels::config::{self, Id};
use openclaw_channels::{ADAPTERS, Chat, ChatKind};
use serde::Deserialize;

use super::AccountId;
use crate::inbox::Route;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    pub channel: String,
    /// A chat's id, or `user:ID` for a direct chat.
    pub to: Id,
    pub account_id: Option<Id>,
    pub thread_id: Option<Id>,
}

/// Where a [`Target`] leads.
#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    Chat(Route),
    /// A sender's id. Only the platform knows which chat is theirs.
    Person(AccountId, String),
}

impl Target {
    /// Where it leads on the account `id`. The error says what to write instead.
    pub fn on(&self, id: &AccountId) -> Result<Address, String> {
        let to = self.to.0.trim();
        let to = to.strip_prefix(&format!("{}:", id.channel)).unwrap_or(to);
        let (prefix, rest) = to.split_once(':').unwrap_or_default();
        let room = if matches!(prefix, "channel" | "conversation" | "group" | "room") { rest } else { to };
        let kind = match ADAPTERS.iter().find(|adapter| adapter.name == id.channel) {
            Some(adapter) => (adapter.target)(room),
            None if id.channel == "whatsapp" && !room.ends_with("@g.us") => ChatKind::Direct,
            None if room.starts_with('@') || room.starts_with("<@") => ChatKind::Direct,
            None if id.channel == "matrix" => ChatKind::Channel,
            None => ChatKind::Group,
        };
        if prefix == "user" || kind == ChatKind::Direct {
            return match sender_id(&id.channel, room)? {
                anyone if anyone == "*" => Err("expected one sender's id; `*` is for lists".into()),
                sender => Ok(Address::Person(id.clone(), sender)),
            };
        }
        let (room, topic) =
            room.split_once(":topic:").map_or((room, None), |(room, topic)| (room, Some(topic.to_owned())));
        if room.is_empty() || topic.as_deref() == Some("") {
            return Err("expected a chat's id, `ID:topic:THREAD` or `user:ID`".into());
        }
        let thread = self.thread_id.clone().map(|Id(thread)| thread).filter(|thread| !thread.is_empty()).or(topic);
        let room = if id.channel == "irc" { room.to_ascii_lowercase() } else { room.to_owned() };
        Ok(Address::Chat(id.route(Chat { kind, id: room, thread })))
    }
}

pub fn sender_id(channel: &str, entry: &str) -> Result<String, String> {
    config::sender_id(channel, ADAPTERS.iter().find(|adapter| adapter.name == channel), entry)
}
