//! `session.sendPolicy`: sessions in which nothing may be said.

use openclaw_protocol::session_key::{PeerKind, SessionKey};
use serde::Deserialize;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct SendPolicy {
    rules: Vec<Rule>,
    default: Action,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    #[default]
    Allow,
    Deny,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Rule {
    action: Action,
    #[serde(default, rename = "match")]
    pattern: Pattern,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Pattern {
    channel: Option<String>,
    chat_type: Option<PeerKind>,
    /// Of the whole key, or of what follows `agent:<agent>:`.
    key_prefix: Option<String>,
    raw_key_prefix: Option<String>,
}

impl SendPolicy {
    /// Any matching `deny` wins.
    pub fn allows(&self, key: &SessionKey, channel: &str, kind: PeerKind) -> bool {
        let whole = key.as_str();
        let rest = whole.splitn(3, ':').nth(2).unwrap_or_default();
        let begins = |text: &str, prefix: &String| text.starts_with(&prefix.trim().to_ascii_lowercase());
        let matching = self.rules.iter().filter(|Rule { pattern, .. }| {
            pattern.channel.as_ref().is_none_or(|name| name.trim().eq_ignore_ascii_case(channel))
                && pattern.chat_type.is_none_or(|wanted| wanted == kind)
                && pattern.key_prefix.as_ref().is_none_or(|prefix| begins(whole, prefix) || begins(rest, prefix))
                && pattern.raw_key_prefix.as_ref().is_none_or(|prefix| begins(whole, prefix))
        });
        let allowed = matching.map(|rule| rule.action == Action::Allow).reduce(|one, other| one && other);
        allowed.unwrap_or(self.default == Action::Allow)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_matching_deny_wins_and_otherwise_the_default_holds() {
        let key = SessionKey::room("main", "discord", PeerKind::Group, "7").unwrap();
        let rule = |action, pattern| json!({"action": action, "match": pattern});
        for (policy, allowed) in [
            (json!({}), true),
            (json!({"default": "deny"}), false),
            (json!({"default": "deny", "rules": [rule("allow", json!({"keyPrefix": "Discord:"}))]}), true),
            (
                json!({"rules": [rule("allow", json!({})), rule("deny", json!({"channel": "discord", "chatType": "group"}))]}),
                false,
            ),
            (json!({"rules": [rule("deny", json!({"channel": "discord", "chatType": "dm"}))]}), true),
            (json!({"rules": [rule("deny", json!({"rawKeyPrefix": "discord:"}))]}), true),
        ] {
            assert_eq!(
                SendPolicy::deserialize(&policy).unwrap().allows(&key, "discord", PeerKind::Group),
                allowed,
                "{policy}"
            );
        }
    }
}
