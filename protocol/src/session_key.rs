//! Session keys: `agent:<agent>:<rest>`, where the rest says whose conversation it is.

use std::fmt;

use serde::{Deserialize, Serialize};

const MAX_LEN: usize = 512;
const MAIN: &str = "main";
const THREAD: &str = ":thread:";
const TOPIC: &str = ":topic:";

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SessionKey(String);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("a session key is a name, or agent:<agent>:<name>, of at most {MAX_LEN} bytes with no control characters")]
pub struct InvalidKey;

/// Which direct messages share a session.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DmScope {
    Main,
    PerPeer,
    PerChannelPeer,
    PerAccountChannelPeer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PeerKind {
    #[serde(alias = "dm")]
    Direct,
    Group,
    Channel,
}

impl SessionKey {
    /// Takes a whole key, or a bare name that then belongs to `default_agent`.
    pub fn parse(text: &str, default_agent: &str) -> Result<Self, InvalidKey> {
        let text = text.trim();
        match text.split_once(':') {
            Some((prefix, whole)) if prefix.eq_ignore_ascii_case("agent") => {
                let (agent, rest) = whole.split_once(':').ok_or(InvalidKey)?;
                Self::new(agent, rest)
            }
            _ => Self::new(default_agent, text),
        }
    }

    pub fn main(agent: &str) -> Result<Self, InvalidKey> {
        Self::new(agent, MAIN)
    }

    pub fn direct(agent: &str, scope: DmScope, channel: &str, account: &str, peer: &str) -> Result<Self, InvalidKey> {
        match scope {
            DmScope::Main => Self::main(agent),
            DmScope::PerPeer => Self::new(agent, &format!("direct:{peer}")),
            DmScope::PerChannelPeer => Self::new(agent, &format!("{channel}:direct:{peer}")),
            DmScope::PerAccountChannelPeer => Self::new(agent, &format!("{channel}:{account}:direct:{peer}")),
        }
    }

    /// The key of a group or channel, which all of its members share.
    pub fn room(agent: &str, channel: &str, kind: PeerKind, id: &str) -> Result<Self, InvalidKey> {
        let kind = if kind == PeerKind::Channel { "channel" } else { "group" };
        Self::new(agent, &format!("{channel}:{kind}:{id}"))
    }

    pub fn thread(&self, id: &str) -> Result<Self, InvalidKey> {
        Self::new(self.agent(), &format!("{}{THREAD}{id}", self.rest()))
    }

    /// A thread as Telegram has them.
    pub fn topic(&self, id: &str) -> Result<Self, InvalidKey> {
        Self::new(self.agent(), &format!("{}{TOPIC}{id}", self.rest()))
    }

    /// The session that a thread or topic branched from.
    pub fn parent(&self) -> Option<Self> {
        let end = self.rest().rfind(THREAD).max(self.rest().rfind(TOPIC))?;
        Self::new(self.agent(), &self.rest()[..end]).ok()
    }

    pub fn agent(&self) -> &str {
        self.0.split(':').nth(1).unwrap_or_default()
    }

    pub fn is_main(&self) -> bool {
        self.rest() == MAIN
    }

    pub fn is_room(&self) -> bool {
        matches!(self.rest().split(':').nth(1), Some("group" | "channel"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn rest(&self) -> &str {
        self.0.splitn(3, ':').nth(2).unwrap_or_default()
    }

    /// Keys are lower case, as in OpenClaw, whose clients compare them that way.
    fn new(agent: &str, rest: &str) -> Result<Self, InvalidKey> {
        // As `parse` does, or a stored key would come back as another.
        let rest = rest.trim_end();
        let key = format!("agent:{agent}:{rest}").to_ascii_lowercase();
        let named = !agent.is_empty() && !agent.contains(':') && !rest.is_empty();
        (named && key.len() <= MAX_LEN && !key.contains(char::is_control)).then_some(Self(key)).ok_or(InvalidKey)
    }
}

impl TryFrom<String> for SessionKey {
    type Error = InvalidKey;

    fn try_from(whole: String) -> Result<Self, InvalidKey> {
        Self::parse(&whole, "")
    }
}

impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_become_whole_keys() {
        for (text, key) in [
            ("main", "agent:home:main"),
            (" Notes ", "agent:home:notes"),
            ("acp-bridge:1", "agent:home:acp-bridge:1"),
            ("Agent:Work:main", "agent:work:main"),
        ] {
            assert_eq!(SessionKey::parse(text, "home").unwrap().as_str(), key);
        }
        for text in ["", "agent:", "agent:work", "agent::x", "agent:work:", "a\nb", &"x".repeat(MAX_LEN)] {
            assert_eq!(SessionKey::parse(text, "home"), Err(InvalidKey), "{text:?}");
        }
    }

    #[test]
    fn a_thread_knows_its_parent() {
        let room = SessionKey::room("a", "slack", PeerKind::Channel, "C1").unwrap();
        let thread = room.thread("17.5").unwrap();
        assert_eq!(thread.as_str(), "agent:a:slack:channel:c1:thread:17.5");
        assert_eq!((thread.parent(), room.parent()), (Some(room), None));
        assert!(thread.is_room());

        let forum = SessionKey::room("a", "telegram", PeerKind::Group, "-1").unwrap();
        let topic = forum.topic("77").unwrap();
        assert_eq!((topic.as_str(), topic.parent()), ("agent:a:telegram:group:-1:topic:77", Some(forum)));
    }
}
