//! Lists of chat senders, such as `commands.ownerAllowFrom`.

use std::fmt;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer};

/// Entries are `channel:id`, a bare id that holds on every channel, or `*`. An id may be written as a number.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct SenderList(Vec<Entry>);

impl SenderList {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether an entry names this very sender. `*` does not count, so this is the test for owners and approvers.
    pub fn names(&self, channel: &str, sender_id: &str) -> bool {
        let on_channel = |entry: &str| {
            entry.split_once(':').is_some_and(|(prefix, id)| {
                is_channel(prefix, channel) && (id == sender_id || id.strip_prefix("user:") == Some(sender_id))
            })
        };
        // Where people choose their own ids, one must not pass as `telegram:123`. Matrix ids start with `@`.
        let may_be_bare = !sender_id.contains(':') || sender_id.starts_with('@');
        !matches!(sender_id, "" | "*")
            && self.0.iter().any(|Entry(entry)| may_be_bare && entry == sender_id || on_channel(entry))
    }

    /// The ids that the entries name on `channel`.
    pub fn ids_on(&self, channel: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(move |Entry(entry)| match entry.split_once(':') {
            Some((prefix, id)) if !entry.starts_with('@') => is_channel(prefix, channel).then_some(id),
            _ => Some(entry.as_str()),
        })
    }

    /// Like [`names`](Self::names), but `*` and `channel:*` admit anyone.
    pub fn admits(&self, channel: &str, sender_id: &str) -> bool {
        let is_open = |Entry(entry): &Entry| {
            entry == "*" || entry.strip_suffix(":*").is_some_and(|prefix| is_channel(prefix, channel))
        };
        self.0.iter().any(is_open) || self.names(channel, sender_id)
    }
}

impl<S: Into<String>> FromIterator<S> for SenderList {
    fn from_iter<I: IntoIterator<Item = S>>(entries: I) -> Self {
        Self(entries.into_iter().map(|entry| Entry(entry.into())).collect())
    }
}

/// Whether `written` is the channel's name or its short form.
pub(crate) fn is_channel(written: &str, channel: &str) -> bool {
    let written = written.to_ascii_lowercase();
    let name = match written.as_str() {
        "tg" => "telegram",
        "teams" => "msteams",
        name => name,
    };
    name.eq_ignore_ascii_case(channel)
}

#[derive(Clone, Debug, PartialEq)]
struct Entry(String);

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EntryVisitor)
    }
}

struct EntryVisitor;

impl Visitor<'_> for EntryVisitor {
    type Value = Entry;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a sender such as \"telegram:123\", or an id as a string or a whole number")
    }

    fn visit_str<E: de::Error>(self, entry: &str) -> Result<Entry, E> {
        Ok(Entry(entry.trim().to_owned()))
    }

    fn visit_u64<E: de::Error>(self, id: u64) -> Result<Entry, E> {
        Ok(Entry(id.to_string()))
    }

    fn visit_i64<E: de::Error>(self, id: i64) -> Result<Entry, E> {
        Ok(Entry(id.to_string()))
    }
}
