//! Whose conversation a session was. A turn sees only the history of its own profile.

use openclaw_protocol::session_key::SessionKey;
use serde_json::Value;

use super::source::id;
use crate::chats;
use crate::config::Settings;
use crate::inbox::Profile;

pub fn profile(settings: &Settings, key: &SessionKey, entry: &Value) -> Profile {
    let root = key.parent().unwrap_or_else(|| key.clone());
    let parts: Vec<_> = root.as_str().split(':').skip(2).collect();
    let (channel, peer) = match parts[..] {
        [channel, "group" | "channel", ref room @ ..] => {
            return Profile::room(channel, &spelling(channel, &room.join(":"), entry));
        }
        ["direct", ref peer @ ..] => (last_channel(entry).unwrap_or_default(), peer.join(":")),
        [channel, "direct", ref peer @ ..] | [channel, _, "direct", ref peer @ ..] => (channel.into(), peer.join(":")),
        _ => return Profile::Owner,
    };
    let person = linked(settings, &channel, &peer).unwrap_or_else(|| spelling(&channel, &peer, entry));
    if chats::owners(settings, &channel).0.iter().any(|owner| owner.eq_ignore_ascii_case(&person)) {
        return Profile::Owner;
    }
    Profile::person(&channel, &person)
}

fn last_channel(entry: &Value) -> Option<String> {
    let places = ["/lastChannel", "/deliveryContext/channel", "/delivery/context/channel", "/origin/provider"];
    places.iter().find_map(|place| id(entry.pointer(place)?))
}

/// The id on `channel` of whoever has this name in `session.identityLinks`.
fn linked(settings: &Settings, channel: &str, name: &str) -> Option<String> {
    let (_, identities) = settings.config.session.identity_links.iter().find(|it| it.0.eq_ignore_ascii_case(name))?;
    identities.iter().find_map(|identity| Some(identity.trim().strip_prefix(channel)?.strip_prefix(':')?.to_owned()))
}

/// A key is in lower case, and the platform's id may not be. The session's addresses still have it right.
fn spelling(channel: &str, lower: &str, entry: &Value) -> String {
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
