//! Whose conversation a session was. A turn sees only the history of its own profile.

use openclaw_protocol::session_key::SessionKey;
use serde_json::Value;

use super::names::{Party, party, spelling};
use super::source::id;
use crate::chats;
use crate::config::Settings;
use crate::inbox::Profile;

pub fn profile(settings: &Settings, key: &SessionKey, entry: &Value) -> Profile {
    let (channel, peer) = match party(key) {
        Party::Room { channel, id } => return Profile::room(&channel, &spelling(&channel, &id, entry)),
        Party::Person { channel, id } => (channel.or_else(|| last_channel(entry)).unwrap_or_default(), id),
        Party::Nobody => return Profile::Owner,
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
