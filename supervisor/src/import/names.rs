//! What OpenClaw packs into a session's key or a file's name.

use openclaw_channels::config::DEFAULT_ACCOUNT;
use openclaw_protocol::session_key::SessionKey;
use serde_json::Value;

use super::source::members;
use crate::chats::AccountId;

/// Whom a session's key names.
#[derive(Debug, PartialEq)]
pub enum Party {
    Room { channel: String, id: String },
    Person { channel: Option<String>, id: String },
    Nobody,
}

pub fn party(key: &SessionKey) -> Party {
    let root = key.parent().unwrap_or_else(|| key.clone());
    let parts: Vec<_> = root.as_str().split(':').skip(2).collect();
    match parts[..] {
        [channel, "group" | "channel", ref room @ ..] => Party::Room { channel: channel.into(), id: room.join(":") },
        ["direct", ref peer @ ..] => Party::Person { channel: None, id: peer.join(":") },
        [channel, "direct", ref peer @ ..] | [channel, _, "direct", ref peer @ ..] => {
            Party::Person { channel: Some(channel.into()), id: peer.join(":") }
        }
        _ => Party::Nobody,
    }
}

/// A key is in lower case, and the platform's id may not be. The session's addresses still have it right.
pub fn spelling(channel: &str, lower: &str, entry: &Value) -> String {
    fn find(value: &Value, lower: &str) -> Option<String> {
        match value {
            Value::String(text) => {
                let at = text.to_ascii_lowercase().find(lower)?;
                text.get(at..at + lower.len()).filter(|found| *found != lower).map(str::to_owned)
            }
            Value::Object(members) => members.values().find_map(|member| find(member, lower)),
            _ => None,
        }
    }
    match channel {
        "slack" => lower.to_ascii_uppercase(),
        "irc" => lower.to_owned(),
        _ => find(entry, lower).unwrap_or_else(|| lower.to_owned()),
    }
}

/// From `CHANNEL` or `CHANNEL-ACCOUNT`, either of which may hold a dash.
pub fn account(channels: &Value, stem: &str) -> AccountId {
    let fits = |name: &&str| stem.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'));
    let configured = members(channels).map(|(name, _)| name.as_str()).filter(fits).max_by_key(|name| name.len());
    let channel = configured.or(stem.split('-').next()).unwrap_or(stem);
    let account = stem[channel.len()..].strip_prefix('-').unwrap_or(DEFAULT_ACCOUNT);
    // The file's name is in lower case, and the config's may not be.
    let spelt =
        members(&channels[channel]["accounts"]).map(|(name, _)| name).find(|it| it.eq_ignore_ascii_case(account));
    AccountId { channel: channel.into(), account: spelt.map_or(account, String::as_str).into() }
}
