//! Which agent and which session a chat message belongs to.

mod bindings;

pub use bindings::Binding;
use openclaw_channels::{ChatKind, Message};
use openclaw_protocol::session_key::{DmScope, InvalidKey, PeerKind, SessionKey};

use crate::config::{Config, Settings};
use crate::inbox::Route;
use crate::store::editors::{self, Place};
use crate::store::{Tx, sessions};

/// A chat message, and the account that heard it.
pub struct Source<'a> {
    pub channel: &'a str,
    pub account: &'a str,
    /// A binding that names no account means this one.
    pub is_default_account: bool,
    pub message: &'a Message,
    /// The sender's id, told apart from the same id on another network.
    pub person: &'a str,
    pub from_owner: bool,
}

impl Source<'_> {
    fn kind(&self) -> PeerKind {
        peer_kind(self.message.chat.kind)
    }

    /// The person in a direct chat, else the room.
    fn peer(&self) -> &str {
        if self.kind() == PeerKind::Direct { &self.message.sender.id } else { &self.message.chat.id }
    }
}

pub fn peer_kind(kind: ChatKind) -> PeerKind {
    match kind {
        ChatKind::Direct => PeerKind::Direct,
        ChatKind::Group => PeerKind::Group,
        ChatKind::Channel => PeerKind::Channel,
    }
}

/// The session that `/attach` or an `acp` binding has tied the chat to. Both outrank [`route`].
pub fn tied(settings: &Settings, tx: &Tx, chat: &Route, source: &Source) -> anyhow::Result<Option<SessionKey>> {
    // Whoever attached a direct chat may have ceased to be an owner since.
    if (source.from_owner || source.kind() != PeerKind::Direct)
        && let Some(session) = editors::attached(tx, &Place::Chat(chat))?
        && settings.agent(session.key.agent()).is_ok()
    {
        return Ok(Some(session.key));
    }
    let config = &settings.config;
    let bound = bindings::bound(&config.bindings, source).filter(|_| config.acp.enabled != Some(false));
    let Some((binding, conversation)) = bound else { return Ok(None) };
    let name = format!("acp:binding:{}:{}:{conversation}", source.channel, source.account);
    let Ok(key) = SessionKey::parse(&name, binding.agent_id.trim()) else { return Ok(None) };
    let mut session = sessions::open(tx, &key)?;
    session.label = binding.acp.label.clone().or(session.label);
    // A node resolves the folder itself, against its own home.
    let is_on_node =
        session.setup.node.is_some() || settings.agent(key.agent()).is_ok_and(|agent| agent.entry.node.is_some());
    let folder = binding.acp.cwd.as_deref().map(str::trim).filter(|folder| !folder.is_empty());
    session.setup.workspace =
        folder.map(|folder| if is_on_node { folder.into() } else { settings.home.resolve(folder) });
    sessions::save_choices(tx, &session)?;
    Ok(Some(key))
}

pub fn route(config: &Config, default_agent: &str, source: &Source) -> Result<SessionKey, InvalidKey> {
    let binding = bindings::best(&config.bindings, source);
    let agent = binding.map_or(default_agent, |binding| binding.agent_id.trim());
    let key = match source.kind() {
        PeerKind::Direct => {
            let default = if source.from_owner { DmScope::Main } else { DmScope::PerChannelPeer };
            let scope =
                binding.and_then(|binding| binding.session.dm_scope).or(config.session.dm_scope).unwrap_or(default);
            let peer = linked_name(config, source).unwrap_or(source.person);
            SessionKey::direct(agent, scope, source.channel, source.account, peer)
        }
        kind => SessionKey::room(agent, source.channel, kind, source.peer()),
    }?;
    match &source.message.chat.thread {
        Some(topic) if source.channel == "telegram" => key.topic(topic),
        Some(thread) => key.thread(thread),
        None => Ok(key),
    }
}

/// The name under which `session.identityLinks` joins this person's identities.
fn linked_name<'a>(config: &'a Config, source: &Source) -> Option<&'a str> {
    let spellings = [format!("{}:{}", source.channel, source.person), source.person.to_owned()];
    let is_theirs = |identity: &String| spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(identity.trim()));
    let mut links = config.session.identity_links.iter();
    links.find(|(_, identities)| identities.iter().any(is_theirs)).map(|(name, _)| name.as_str())
}

#[cfg(test)]
mod tests;
