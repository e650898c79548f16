//! Who may talk. Pure: what is stored about a sender arrives as arguments.

use openclaw_channels::config::{AllowBots, DmPolicy, GroupPolicy, Settings};
use openclaw_channels::{ChatKind, Message};

#[derive(Debug, PartialEq)]
pub enum Access {
    Admit,
    /// A stranger in a direct chat, who is offered a code.
    Pair,
    /// Said in a group that the bot belongs in, and no task for it: kept as context.
    Overhear,
    /// With the setting that would let it in.
    Refuse(&'static str),
}

pub struct Facts {
    pub is_owner: bool,
    pub is_paired: bool,
    /// The text is one of our chat commands.
    pub is_command: bool,
}

pub fn judge(settings: &Settings, message: &Message, facts: &Facts) -> Access {
    if message.chat.kind == ChatKind::Direct {
        direct(settings, message, facts)
    } else {
        group(settings, message, facts)
    }
}

fn direct(settings: &Settings, message: &Message, facts: &Facts) -> Access {
    let sender = &message.sender;
    match settings.dm_policy {
        DmPolicy::Disabled => Access::Refuse("dmPolicy"),
        _ if sender.is_bot && settings.allow_bots == AllowBots::No => Access::Refuse("allowBots"),
        _ if settings.allow_from.admits(sender) => Access::Admit,
        DmPolicy::Pairing if facts.is_paired || facts.is_owner => Access::Admit,
        DmPolicy::Pairing if !sender.is_bot => Access::Pair,
        DmPolicy::Pairing | DmPolicy::Allowlist | DmPolicy::Open => Access::Refuse("allowFrom"),
    }
}

fn group(settings: &Settings, message: &Message, facts: &Facts) -> Access {
    let (sender, groups) = (&message.sender, &settings.groups);
    let rule = match groups.rule(&message.chat, message.guild.as_ref()) {
        _ if settings.group_policy == GroupPolicy::Disabled => return Access::Refuse("groupPolicy"),
        Some(rule) => rule,
        None if settings.group_policy == GroupPolicy::Open && groups.opens_unlisted() => Default::default(),
        None => return Access::Refuse("the list of groups"),
    };
    let policy = rule.policy.unwrap_or(settings.group_policy);
    if policy == GroupPolicy::Disabled || rule.enabled == Some(false) {
        return Access::Refuse("that group's own settings");
    }

    let may_talk = if rule.users.is_some() || rule.roles.is_some() {
        rule.users.is_some_and(|users| users.admits(sender))
            || rule.roles.is_some_and(|roles| roles.iter().any(|role| sender.roles.contains(role)))
    } else if policy == GroupPolicy::Open {
        true
    } else if let Some(senders) = &settings.group_allow_from {
        senders.admits(sender)
    } else {
        groups.trusts_members || facts.is_owner || settings.allow_from.admits(sender)
    };
    let needs_mention = rule.require_mention.unwrap_or(settings.require_mention);
    let answers_us = message.quote.as_ref().is_some_and(|quote| quote.from_self);
    let addressed = !needs_mention || message.mentioned || answers_us || facts.is_owner && facts.is_command;
    let wanted = match rule.allow_bots.unwrap_or(settings.allow_bots) {
        AllowBots::No if sender.is_bot => false,
        AllowBots::Mentions if sender.is_bot => message.mentioned,
        _ => addressed,
    };
    if may_talk && wanted { Access::Admit } else { Access::Overhear }
}

#[cfg(test)]
mod tests {
    use openclaw_channels::{ADAPTERS, Chat, Quote, Sender, config};
    use serde_json::{Value, json};

    use super::Access::{Admit, Overhear, Pair, Refuse};
    use super::*;

    /// Sender 7 speaks, in the ways that `how` lists.
    fn check(channel: &str, mut keys: Value, how: &str) -> Access {
        keys[if channel == "discord" { "token" } else { "botToken" }] = "1:dummy".into();
        let loaded = config::load(&json!({ channel: keys }), ADAPTERS, "/state".as_ref()).unwrap();
        let is = |word| how.split(' ').any(|given| given == word);
        let kind = if is("direct") { ChatKind::Direct } else { ChatKind::Group };
        let message = Message {
            chat: Chat { kind, id: "-1".into(), thread: None },
            guild: (channel == "discord").then(|| "1".into()),
            sender: Sender { id: "7".into(), is_bot: is("bot"), roles: vec!["5".into()], ..Sender::default() },
            mentioned: is("mention"),
            quote: is("reply").then(|| Quote { from_self: true, ..Quote::default() }),
            ..Message::default()
        };
        let facts = Facts { is_owner: is("owner"), is_paired: is("paired"), is_command: is("command") };
        judge(&loaded.accounts[0].settings, &message, &facts)
    }

    #[test]
    fn direct_chats() {
        let cases = [
            (json!({}), "direct", Pair),
            (json!({}), "direct paired", Admit),
            (json!({}), "direct owner", Admit),
            (json!({"allowFrom": [7]}), "direct", Admit),
            (json!({"allowFrom": [7]}), "direct bot", Refuse("allowBots")),
            (json!({"dmPolicy": "allowlist", "allowFrom": [8]}), "direct paired owner", Refuse("allowFrom")),
            (json!({"dmPolicy": "open"}), "direct paired", Refuse("allowFrom")),
            (json!({"dmPolicy": "open", "allowFrom": ["*"]}), "direct", Admit),
            (json!({"dmPolicy": "disabled", "allowFrom": [7]}), "direct owner", Refuse("dmPolicy")),
        ];
        for (keys, how, expected) in cases {
            assert_eq!(check("telegram", keys.clone(), how), expected, "{keys} {how}");
        }
    }

    #[test]
    fn groups() {
        let listed = |rule| json!({"allowFrom": [7], "groups": {"-1": rule}});
        let cases = [
            ("telegram", json!({"allowFrom": [7]}), "mention owner", Refuse("the list of groups")),
            ("telegram", json!({"groupPolicy": "open"}), "mention", Admit),
            ("telegram", json!({"groupPolicy": "open", "groups": {"-2": {}}}), "mention", Refuse("the list of groups")),
            ("telegram", json!({"groupPolicy": "disabled", "groups": {"*": {}}}), "mention", Refuse("groupPolicy")),
            ("telegram", json!({"groups": {"-1": {}}}), "mention paired", Overhear),
            ("telegram", json!({"groups": {"-1": {}}}), "owner command", Admit),
            ("telegram", json!({"groups": {"-1": {}}, "groupAllowFrom": []}), "mention owner", Overhear),
            ("telegram", listed(json!({})), "command", Overhear),
            ("telegram", listed(json!({})), "reply", Admit),
            ("telegram", listed(json!({"requireMention": false})), "", Admit),
            ("telegram", listed(json!({"allowFrom": [8]})), "mention", Overhear),
            ("telegram", listed(json!({"enabled": false})), "mention", Refuse("that group's own settings")),
            ("telegram", listed(json!({})), "mention bot", Overhear),
            ("telegram", listed(json!({"allowBots": "mentions"})), "reply bot", Overhear),
            ("telegram", listed(json!({"allowBots": "mentions"})), "mention bot", Admit),
            ("discord", json!({"guilds": {"1": {}}}), "mention", Admit),
            ("discord", json!({"guilds": {"1": {"users": [8], "roles": [5]}}}), "mention", Admit),
            ("discord", json!({"guilds": {"1": {"roles": [6]}}}), "mention", Overhear),
        ];
        for (channel, keys, how, expected) in cases {
            assert_eq!(check(channel, keys.clone(), how), expected, "{channel} {keys} {how}");
        }
    }
}
