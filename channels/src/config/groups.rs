//! Rules for single groups. Each platform spells them its own way, and they are read into one tree.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{AllowBots, GroupPolicy, Id, Loader, Remark, Section, Senders};
use crate::{Chat, ChatKind};

/// What is said in a Telegram forum outside any other topic comes with no thread.
const GENERAL_TOPIC: &str = "1";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Groups {
    /// By group id or `*`; on Discord by guild, with its channels below.
    rules: Rules,
    by_guild: bool,
    /// A listed group takes from `*` all that it does not set, and not only how to behave.
    inherits_access: bool,
    /// On the platforms where a group that is no channel is a direct chat of several people.
    group_dms: Option<GroupDms>,
    /// On the platforms where `groupAllowFrom` lists groups and not senders.
    roster: Option<Roster>,
    /// Listing some groups shuts out the others even under `groupPolicy: "open"`.
    fenced: bool,
    /// Whoever is in a listed group may talk unless a list says otherwise: its workspace or server let them in.
    pub trusts_members: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Roster {
    ids: Vec<String>,
    /// Not under `groupPolicy: "open"`, where the other groups must keep their rules.
    shuts_out_others: bool,
    /// A group that has a rule under its own id counts as listed.
    includes_ruled: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct GroupDms {
    enabled: bool,
    /// All of them, if it is empty.
    only: Vec<Id>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Rules {
    nodes: BTreeMap<String, Node>,
    /// A restriction is keyed by a name, so any place that is not listed by id may be the one that it means.
    ids_only: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Node {
    rule: GroupRule,
    below: Rules,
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
        if chat.kind == ChatKind::Group
            && guild.is_none()
            && self.group_dms.as_ref().is_some_and(|dms| !dms.admit(&chat.id))
        {
            return Some(GroupRule { enabled: Some(false), ..GroupRule::default() });
        }
        if let Some(roster) = &self.roster {
            let is_ruled = roster.includes_ruled && self.rules.nodes.contains_key(&chat.id);
            let is_listed = is_ruled || roster.ids.iter().any(|id| id == "*" || *id == chat.id);
            if !is_listed && roster.shuts_out_others {
                return None;
            }
            if is_listed && !self.rules.ids_only && self.rules.find(&chat.id).is_none() {
                return Some(GroupRule::default());
            }
        }
        let group = self.rules.find(if self.by_guild { guild? } else { &chat.id })?;
        let any = self.rules.defaults();
        let rule = group.rule.clone().or(match self.inherits_access {
            true => any,
            false => GroupRule { require_mention: any.require_mention, tools: any.tools, ..GroupRule::default() },
        });
        let below = &group.below;
        let place = if below.nodes.is_empty() {
            return Some(rule);
        } else if self.by_guild {
            below.channel(chat)?.rule.clone()
        } else {
            match below.find(chat.thread.as_deref().unwrap_or(GENERAL_TOPIC)) {
                Some(topic) => topic.rule.clone().or(below.defaults()),
                None if below.ids_only => return None,
                None => return Some(rule),
            }
        };
        // Nothing inside a group that is off can be on.
        let enabled = if rule.enabled == Some(false) { rule.enabled } else { place.enabled };
        Some(GroupRule { enabled, ..place.or(rule) })
    }

    /// Whether `groupPolicy: "open"` reaches a group that is not listed.
    pub fn opens_unlisted(&self) -> bool {
        !self.rules.ids_only && (!self.fenced || self.rules.nodes.is_empty())
    }
}

impl GroupDms {
    fn admit(&self, chat: &str) -> bool {
        self.enabled && (self.only.is_empty() || self.only.iter().any(|Id(id)| id == chat || id == "*"))
    }
}

impl Rules {
    fn find(&self, id: &str) -> Option<&Node> {
        self.nodes.get(id).or_else(|| self.nodes.get("*").filter(|_| !self.ids_only))
    }

    fn channel(&self, chat: &Chat) -> Option<&Node> {
        let listed = chat.thread.as_ref().and_then(|thread| self.nodes.get(thread));
        // A thread whose parent is not known may be in any of the restricted channels.
        let adrift = chat.thread.as_ref() == Some(&chat.id);
        let doubtful = adrift && self.nodes.iter().any(|(id, node)| id != "*" && node.narrows());
        listed.or_else(|| self.find(&chat.id).filter(|_| !doubtful))
    }

    fn defaults(&self) -> GroupRule {
        self.nodes.get("*").map(|any| any.rule.clone()).unwrap_or_default()
    }
}

impl Node {
    /// Whether it may allow less than another rule would.
    fn narrows(&self) -> bool {
        let GroupRule { enabled, policy, require_mention, allow_bots, users, roles, tools } = &self.rule;
        *enabled == Some(false)
            || policy.is_some_and(|policy| policy != GroupPolicy::Open)
            || *require_mention == Some(true)
            || allow_bots.is_some_and(|bots| bots != AllowBots::Yes)
            || users.is_some()
            || roles.is_some()
            || tools.is_some()
            || !self.below.nodes.is_empty()
    }
}

impl GroupRule {
    fn or(self, outer: Self) -> Self {
        Self {
            enabled: self.enabled.or(outer.enabled),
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
            "msteams" => (&["teams"], Some("channels")),
            "slack" => (&["channels"], None),
            "matrix" => (&["rooms", "groups"], None),
            _ => (&["groups"], None),
        };
        groups.by_guild = matches!(self.name, "discord" | "msteams");
        groups.inherits_access = self.name == "slack";
        groups.fenced = matches!(self.name, "telegram" | "discord" | "whatsapp");
        groups.trusts_members = matches!(self.name, "discord" | "slack");
        for key in keys {
            if section.keys.contains_key(*key) {
                groups.rules = self.nodes(section.child(key)?, below)?;
            }
        }
        Ok(())
    }

    /// Takes the groups out of `groupAllowFrom`, and leaves there any senders, which Feishu's ids tell apart.
    pub(super) fn roster(&self, section: &mut Section, policy: GroupPolicy, groups: &mut Groups) -> Result<(), Remark> {
        let is_feishu = self.name == "feishu";
        if (is_feishu || self.name == "wecom")
            && let Some(entries) = section.take::<Vec<Id>>("groupAllowFrom")?
        {
            let ids = entries.iter().filter_map(|Id(entry)| entry.trim().rsplit(':').next().map(String::from));
            let (senders, ids): (Vec<_>, Vec<_>) = ids.partition(|id| is_feishu && id.starts_with("ou_"));
            if !ids.is_empty() || senders.is_empty() {
                groups.roster = Some(Roster { ids, includes_ruled: is_feishu, ..Roster::default() });
            }
            if !senders.is_empty() {
                section.keys.insert("groupAllowFrom".into(), senders.into());
            }
        }
        if let Some(roster) = &mut groups.roster {
            roster.shuts_out_others = policy != GroupPolicy::Open;
        }
        Ok(())
    }

    pub(super) fn group_dms(&self, dm: &mut Section, groups: &mut Groups) -> Result<(), Remark> {
        if matches!(self.name, "discord" | "slack") {
            let dms = groups.group_dms.get_or_insert_default();
            dm.set("groupEnabled", &mut dms.enabled)?;
            dm.set("groupChannels", &mut dms.only)?;
        }
        Ok(())
    }

    fn nodes(&mut self, list: Section, below: Option<&str>) -> Result<Rules, Remark> {
        let mut rules = Rules::default();
        for (id, mut section) in list.children()? {
            let is_id = match self.name {
                "telegram" | "discord" => id.parse::<i64>().is_ok(),
                "slack" => id.chars().all(|character| character.is_ascii_uppercase() || character.is_ascii_digit()),
                "matrix" => id.starts_with('!'),
                "msteams" => id.starts_with("19:"),
                "whatsapp" => id.ends_with("@g.us"),
                "googlechat" => id.starts_with("spaces/"),
                _ => true,
            };
            let rule = self.rule(&mut section)?;
            let below = below.map(|key| self.nodes(section.child(key)?, None)).transpose()?.unwrap_or_default();
            let node = Node { rule, below };
            if !is_id && id != "*" {
                let mut why = "a name matches nothing, since names change; use the id".to_owned();
                if node.narrows() {
                    rules.ids_only = true;
                    why += ". Until then only what is listed here by id is let in, whatever \"*\" or \"open\" says";
                }
                self.loaded.warnings.push(section.remark("", why));
            }
            section.finish(self.loaded);
            rules.nodes.insert(if self.name == "irc" { id.to_ascii_lowercase() } else { id }, node);
        }
        Ok(rules)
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
