//! Rules for single groups. Each platform spells them its own way, and they are read into one tree.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{AllowBots, GroupPolicy, Id, Loader, Remark, Section, Senders};
use crate::Chat;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Groups {
    /// By group id or `*`; on Discord by guild, with its channels below.
    rules: BTreeMap<String, Node>,
    by_guild: bool,
    /// Listing some groups shuts out the others even under `groupPolicy: "open"`.
    fenced: bool,
    /// Whoever is in a listed group may talk unless a list says otherwise: its workspace or server let them in.
    pub trusts_members: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Node {
    rule: GroupRule,
    below: BTreeMap<String, Node>,
}

/// What is not set here follows the account's settings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GroupRule {
    pub enabled: Option<bool>,
    pub policy: Option<GroupPolicy>,
    pub require_mention: Option<bool>,
    pub allow_bots: Option<AllowBots>,
    pub users: Option<Senders>,
    pub roles: Option<Vec<String>>,
    /// A layer of the tool policy, which the caller reads.
    pub tools: Option<Value>,
}

impl Groups {
    /// The rule for `chat`, or none if it is not listed.
    pub fn rule(&self, chat: &Chat, guild: Option<&String>) -> Option<GroupRule> {
        let (outer, inner) = match guild {
            Some(guild) if self.by_guild => (guild, vec![chat.thread.as_ref(), Some(&chat.id)]),
            None if self.by_guild => return None,
            _ => (&chat.id, vec![chat.thread.as_ref()]),
        };
        let find = |rules, ids: &[Option<&String>]| {
            let names = ids.iter().flatten().map(|id| id.as_str()).chain(["*"]);
            names.into_iter().find_map(|name| BTreeMap::<String, Node>::get(rules, name))
        };
        let group = find(&self.rules, &[Some(outer)])?;
        // `*` supplies how to behave in a listed group, and never who may talk there.
        let any = self.rules.get("*").map(|any| any.rule.clone()).unwrap_or_default();
        let rule = group.rule.clone().or(GroupRule {
            require_mention: any.require_mention,
            tools: any.tools,
            ..GroupRule::default()
        });
        match find(&group.below, &inner) {
            Some(place) if self.by_guild || chat.thread.is_some() => Some(place.rule.clone().or(rule)),
            None if self.by_guild && !group.below.is_empty() => None,
            _ => Some(rule),
        }
    }

    /// Whether `groupPolicy: "open"` reaches a group that is not listed.
    pub fn opens_unlisted(&self) -> bool {
        !self.fenced || self.rules.is_empty()
    }
}

impl GroupRule {
    fn or(self, outer: Self) -> Self {
        Self {
            enabled: if outer.enabled == Some(false) { outer.enabled } else { self.enabled },
            policy: self.policy.or(outer.policy),
            require_mention: self.require_mention.or(outer.require_mention),
            allow_bots: self.allow_bots.or(outer.allow_bots),
            users: self.users.or(outer.users),
            roles: self.roles.or(outer.roles),
            tools: self.tools.or(outer.tools),
        }
    }
}

impl Loader<'_> {
    /// An account's own list replaces the channel's.
    pub(super) fn groups(&mut self, section: &mut Section, groups: &mut Groups) -> Result<(), Remark> {
        let (keys, below): (&[&str], _) = match self.name {
            "telegram" => (&["groups"], Some("topics")),
            "discord" => (&["guilds"], Some("channels")),
            "slack" => (&["channels"], None),
            "matrix" => (&["rooms", "groups"], None),
            _ => (&["groups"], None),
        };
        groups.by_guild = self.name == "discord";
        groups.fenced = matches!(self.name, "telegram" | "discord");
        groups.trusts_members = matches!(self.name, "discord" | "slack");
        for key in keys {
            if section.keys.contains_key(*key) {
                groups.rules = self.nodes(section.child(key)?, below)?;
            }
        }
        Ok(())
    }

    fn nodes(&mut self, list: Section, below: Option<&str>) -> Result<BTreeMap<String, Node>, Remark> {
        let mut nodes = BTreeMap::new();
        for (id, mut section) in list.children()? {
            let is_id = match self.name {
                "telegram" | "discord" => id.parse::<i64>().is_ok(),
                "slack" => id.chars().all(|character| character.is_ascii_uppercase() || character.is_ascii_digit()),
                "matrix" => id.starts_with('!'),
                _ => true,
            };
            if !is_id && id != "*" {
                self.loaded.warnings.push(section.remark("", "a name matches nothing, since names change; use the id"));
            }
            let rule = self.rule(&mut section)?;
            let below = below.map(|key| self.nodes(section.child(key)?, None)).transpose()?.unwrap_or_default();
            section.finish(self.loaded);
            nodes.insert(if self.name == "irc" { id.to_ascii_lowercase() } else { id }, Node { rule, below });
        }
        Ok(nodes)
    }

    fn rule(&mut self, section: &mut Section) -> Result<GroupRule, Remark> {
        if section.keys.contains_key("tools") {
            self.loaded.tool_layers.push(section.path_of("tools"));
        }
        let mut rule = GroupRule {
            tools: section.take("tools")?,
            enabled: section.take("enabled")?.or(section.take("allow")?),
            policy: section.take("groupPolicy")?,
            require_mention: section.take("requireMention")?.or(section.take::<bool>("autoReply")?.map(|auto| !auto)),
            allow_bots: section.take("allowBots")?,
            users: self.senders(section, "allowFrom")?.or(self.senders(section, "users")?),
            roles: section.take::<Vec<Id>>("roles")?.map(|roles| roles.into_iter().map(|Id(id)| id).collect()),
        };
        if section.take::<Value>("toolsBySender")?.is_some() {
            rule.enabled = Some(false);
            let why = "not supported in a group, which therefore stays off; use tools.toolsBySender";
            self.loaded.warnings.push(section.remark("toolsBySender", why));
        }
        Ok(rule)
    }
}
