//! `bindings`: the most specific one that matches picks the agent.

use openclaw_protocol::session_key::{DmScope, PeerKind};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Source;

const ANY: &str = "*";

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Binding {
    #[serde(default, rename = "type")]
    kind: Kind,
    pub agent_id: String,
    #[serde(rename = "match")]
    pattern: Pattern,
    #[serde(default)]
    pub(super) session: SessionOverride,
    #[serde(default)]
    pub(super) acp: Bound,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    #[default]
    Route,
    /// The chat keeps one session of its own for good.
    Acp,
}

/// The session of an `acp` binding.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bound {
    pub label: Option<String>,
    pub cwd: Option<String>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SessionOverride {
    pub dm_scope: Option<DmScope>,
}

/// Every field that is given must match.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pattern {
    channel: Id,
    account_id: Option<Id>,
    peer: Option<Peer>,
    guild_id: Option<Id>,
    team_id: Option<Id>,
    /// Any one of them.
    #[serde(default)]
    roles: Vec<Id>,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Peer {
    kind: PeerKind,
    id: Id,
}

/// Most specific first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    Peer,
    ParentPeer,
    AnyPeer,
    GuildRoles,
    Guild,
    Team,
    Account,
    Channel,
}

/// Within a tier, the first in the file.
pub fn best<'a>(bindings: &'a [Binding], source: &Source) -> Option<&'a Binding> {
    best_of(Kind::Route, bindings, source).map(|(_, binding)| binding)
}

/// The `acp` binding, and the conversation that it names: a thread, or a whole chat with its threads.
pub fn bound<'a>(bindings: &'a [Binding], source: &Source) -> Option<(&'a Binding, String)> {
    let (tier, binding) = best_of(Kind::Acp, bindings, source)?;
    let chat = if source.kind() == PeerKind::Direct { source.person } else { source.peer() };
    let thread = source.message.chat.thread.as_ref().filter(|_| tier != Tier::ParentPeer);
    Some((binding, thread.map_or_else(|| chat.to_owned(), |thread| format!("{chat}:{thread}"))))
}

fn best_of<'a>(kind: Kind, bindings: &'a [Binding], source: &Source) -> Option<(Tier, &'a Binding)> {
    let of_kind = bindings.iter().filter(|binding| binding.kind == kind);
    of_kind.filter_map(|binding| Some((binding.pattern.tier(source)?, binding))).min_by_key(|(tier, _)| *tier)
}

impl Pattern {
    fn tier(&self, source: &Source) -> Option<Tier> {
        let message = source.message;
        let within = |wanted: &Option<Id>, actual: &Option<String>| {
            wanted.as_ref().is_none_or(|id| actual.as_ref().is_some_and(|actual| id.is(actual)))
        };
        let any_account = self.account_id.as_ref().is_some_and(|id| id.is(ANY));
        let account =
            self.account_id.as_ref().map_or(source.is_default_account, |id| any_account || id.is(source.account));
        let has_role = |role: &Id| message.sender.roles.iter().any(|held| role.is(held));
        let matches = self.channel.is(source.channel)
            && account
            && within(&self.guild_id, &message.guild)
            && within(&self.team_id, &message.team)
            && (self.roles.is_empty() || self.roles.iter().any(has_role));
        matches.then_some(())?;
        Some(match &self.peer {
            Some(peer) => peer.tier(source)?,
            None if !self.roles.is_empty() => Tier::GuildRoles,
            None if self.guild_id.is_some() => Tier::Guild,
            None if self.team_id.is_some() => Tier::Team,
            None if any_account => Tier::Channel,
            None => Tier::Account,
        })
    }
}

impl Peer {
    fn tier(&self, source: &Source) -> Option<Tier> {
        // Platforms disagree on what is a group and what a channel, so either word matches both.
        ((self.kind == PeerKind::Direct) == (source.kind() == PeerKind::Direct)).then_some(())?;
        let peer = source.peer();
        match &source.message.chat.thread {
            Some(thread) if self.id.is(thread) || self.id.is(&format!("{peer}:topic:{thread}")) => Some(Tier::Peer),
            Some(_) if self.id.is(peer) => Some(Tier::ParentPeer),
            None if self.id.is(peer) => Some(Tier::Peer),
            _ => self.id.is(ANY).then_some(Tier::AnyPeer),
        }
    }
}

/// Written as a string or as a whole number.
#[derive(Debug, PartialEq)]
struct Id(String);

impl Id {
    fn is(&self, other: &str) -> bool {
        self.0.eq_ignore_ascii_case(other)
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text.trim().to_owned())),
            Value::Number(number) if !number.is_f64() => Ok(Self(number.to_string())),
            _ => Err(D::Error::custom("expected an id, as a string or a whole number")),
        }
    }
}
