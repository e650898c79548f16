//! The settings that mean the same on every platform.

use std::num::{NonZeroU16, NonZeroU32};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Groups, Id, Loader, Remark, Section, sender_id};
use crate::{Sender, format::MIN_LIMIT};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub dm_policy: DmPolicy,
    pub allow_from: Senders,
    pub group_policy: GroupPolicy,
    pub group_allow_from: Option<Senders>,
    pub groups: Groups,
    pub require_mention: bool,
    pub allow_bots: AllowBots,
    /// How many earlier group messages the agent is shown.
    pub history_limit: u16,
    pub text_chunk_limit: Option<usize>,
    pub reply_to_mode: ReplyToMode,
    /// What a preview shows while a turn runs.
    pub preview_text: bool,
    pub preview_tools: bool,
    pub exec_approvals: ExecApprovals,
    pub media_max_bytes: Option<u64>,
    /// Whether agents may use the `message` tool here.
    pub message_tool: bool,
    /// For each sender who is not an owner.
    pub messages_per_minute: u32,
    pub ping_seconds: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            dm_policy: DmPolicy::Pairing,
            allow_from: Senders::default(),
            group_policy: GroupPolicy::Allowlist,
            group_allow_from: None,
            groups: Groups::default(),
            require_mention: true,
            allow_bots: AllowBots::No,
            history_limit: 50,
            text_chunk_limit: None,
            reply_to_mode: ReplyToMode::Off,
            preview_text: true,
            preview_tools: true,
            exec_approvals: ExecApprovals { enabled: true, approvers: Senders::default(), target: CardTarget::Channel },
            media_max_bytes: None,
            message_tool: true,
            messages_per_minute: 20,
            ping_seconds: 30,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DmPolicy {
    Pairing,
    Allowlist,
    Open,
    Disabled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GroupPolicy {
    Allowlist,
    Open,
    Disabled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReplyToMode {
    Off,
    #[serde(alias = "batched")]
    First,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub enum AllowBots {
    No,
    Mentions,
    Yes,
}

impl TryFrom<Value> for AllowBots {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::Bool(allowed) => Ok(if allowed { Self::Yes } else { Self::No }),
            value if value == "mentions" => Ok(Self::Mentions),
            _ => Err("expected true, false or \"mentions\""),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ExecApprovals {
    /// When off, this account shows no cards and takes no answers.
    pub enabled: bool,
    pub approvers: Senders,
    pub target: CardTarget,
}

/// Where the card goes when an approver asked in a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CardTarget {
    Channel,
    Dm,
    Both,
}

/// Sender ids, among which `*` stands for anyone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Senders(pub Vec<String>);

impl Senders {
    pub fn admits(&self, sender: &Sender) -> bool {
        self.has_wildcard() || self.names(sender)
    }

    /// Whether `sender` is listed by id.
    pub fn names(&self, sender: &Sender) -> bool {
        self.0.iter().any(|id| id != "*" && (*id == sender.id || sender.aliases.contains(id)))
    }

    /// Returns whether there was one.
    pub(super) fn drop_wildcard(&mut self) -> bool {
        self.0.extract_if(.., |id| id == "*").count() > 0
    }

    fn has_wildcard(&self) -> bool {
        self.0.iter().any(|id| id == "*")
    }
}

impl Settings {
    pub(super) fn force_allowlists(&mut self) {
        // `open` demands a `*`, which would leave the allowlist just as open.
        if self.dm_policy == DmPolicy::Open {
            self.allow_from.drop_wildcard();
        }
        if self.dm_policy != DmPolicy::Disabled {
            self.dm_policy = DmPolicy::Allowlist;
        }
        if self.group_policy == GroupPolicy::Open {
            self.group_policy = GroupPolicy::Allowlist;
        }
    }

    /// Settings that are valid and let nobody in.
    pub(super) fn doubts(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let closed = self.dm_policy == DmPolicy::Open && !self.allow_from.has_wildcard();
        let empty = self.dm_policy == DmPolicy::Allowlist && self.allow_from.0.is_empty();
        let anyone = self.exec_approvals.approvers.has_wildcard();
        [
            closed.then_some(("dmPolicy", "\"open\" admits only those in allowFrom until that holds \"*\"")),
            empty.then_some(("dmPolicy", "allowFrom is empty, so nobody can send a direct message")),
            anyone.then_some(("execApprovals", "\"*\" makes nobody an approver; list their ids")),
        ]
        .into_iter()
        .flatten()
    }
}

impl Loader<'_> {
    /// Overrides `settings` with the shared keys that `section` has.
    pub(super) fn settings(&mut self, section: &mut Section, settings: &mut Settings) -> Result<(), Remark> {
        let mut dm = section.child("dm")?;
        dm.set("policy", &mut settings.dm_policy)?;
        section.set("dmPolicy", &mut settings.dm_policy)?;
        if dm.take("enabled")? == Some(false) {
            settings.dm_policy = DmPolicy::Disabled;
        }
        let nested = self.senders(&mut dm, "allowFrom")?;
        if let Some(senders) = self.senders(section, "allowFrom")?.or(nested) {
            settings.allow_from = senders;
        }
        self.group_dms(&mut dm, &mut settings.groups)?;
        dm.finish(self.loaded);

        section.set("groupPolicy", &mut settings.group_policy)?;
        self.roster(section, settings.group_policy, &mut settings.groups)?;
        for key in ["groupAllowFrom"].into_iter().chain((self.name == "feishu").then_some("groupSenderAllowFrom")) {
            if let Some(senders) = self.senders(section, key)? {
                settings.group_allow_from = Some(senders);
            }
        }
        self.groups(section, &mut settings.groups)?;
        section.set("requireMention", &mut settings.require_mention)?;
        section.set("allowBots", &mut settings.allow_bots)?;
        section.set("historyLimit", &mut settings.history_limit)?;
        section.set("replyToMode", &mut settings.reply_to_mode)?;
        if let Some(limit) = section.take("textChunkLimit")? {
            if limit < MIN_LIMIT {
                return Err(section.remark("textChunkLimit", format!("expected {MIN_LIMIT} or more")));
            }
            settings.text_chunk_limit = Some(limit);
        }
        if let Some(megabytes) = section.take::<f64>("mediaMaxMb")? {
            if megabytes <= 0.0 {
                return Err(section.remark("mediaMaxMb", "expected a number above 0"));
            }
            settings.media_max_bytes = Some((megabytes * f64::from(1 << 20)) as u64);
        }
        if let Some(rate) = section.take::<NonZeroU32>("messagesPerMinute")? {
            settings.messages_per_minute = rate.get();
        }
        if let Some(seconds) = section.take::<NonZeroU16>("pingSeconds")? {
            settings.ping_seconds = seconds.get().into();
        }
        self.unsupported_limits(section, settings)?;
        self.streaming(section, settings)?;
        self.exec_approvals(section.child("execApprovals")?, &mut settings.exec_approvals)
    }

    /// Ignoring these would widen access, so what they limit is turned off instead.
    fn unsupported_limits(&mut self, section: &mut Section, settings: &mut Settings) -> Result<(), Remark> {
        let values = |key: &str| section.keys.get(key).and_then(Value::as_object).into_iter().flat_map(Map::values);
        let narrows = |rule: &Value| {
            ["tools", "toolsBySender", "allowFrom", "dmPolicy", "enabled"].iter().any(|key| rule.get(key).is_some())
        };
        let limits_people = values("direct").any(narrows);
        let limits_actions = values("actions").any(|allowed| allowed == false);
        let limits_context = section.keys.get("contextVisibility").is_some_and(|shown| shown != "all");
        let found = [
            ("direct", limits_people, "direct messages stay off; use allowFrom and tools.toolsBySender"),
            ("actions", limits_actions, "the message tool stays off on this account"),
            ("contextVisibility", limits_context, "the agent is shown no group history"),
        ];
        for (key, _, instead) in found.into_iter().filter(|(_, limits, _)| *limits) {
            section.take::<Value>(key)?;
            self.loaded.warnings.push(section.remark(key, format!("not supported, so {instead}")));
        }
        settings.message_tool &= !limits_actions;
        if limits_people {
            settings.dm_policy = DmPolicy::Disabled;
        }
        if limits_context {
            settings.history_limit = 0;
        }
        Ok(())
    }

    fn streaming(&mut self, section: &mut Section, settings: &mut Settings) -> Result<(), Remark> {
        let mut mode: Option<Streaming> = section.take("streamMode")?;
        let mut tools = None;
        if section.keys.get("streaming").is_some_and(Value::is_object) {
            let mut streaming = section.child("streaming")?;
            mode = streaming.take("mode")?.or(mode);
            let mut preview = streaming.child("preview")?;
            tools = preview.take("toolProgress")?;
            preview.finish(self.loaded);
            streaming.finish(self.loaded);
        } else {
            mode = section.take("streaming")?.or(mode);
        }
        if let Some(mode) = mode {
            (settings.preview_text, settings.preview_tools) = (mode.text, mode.tools);
        }
        settings.preview_tools &= tools.unwrap_or(true);
        Ok(())
    }

    fn exec_approvals(&mut self, mut section: Section, approvals: &mut ExecApprovals) -> Result<(), Remark> {
        match section.take::<Value>("enabled")? {
            None => {}
            Some(Value::Bool(enabled)) => approvals.enabled = enabled,
            Some(value) if value == "auto" => approvals.enabled = true,
            Some(_) => return Err(section.remark("enabled", "expected true, false or \"auto\"")),
        }
        if let Some(approvers) = self.senders(&mut section, "approvers")? {
            approvals.approvers = approvers;
        }
        section.set("target", &mut approvals.target)?;
        for filter in ["agentFilter", "sessionFilter"] {
            if section.take::<Vec<String>>(filter)?.is_some() {
                approvals.approvers = Senders::default();
                let why = "this is not supported, and without it the approvers could approve more; only owners approve";
                self.loaded.warnings.push(section.remark(filter, why));
            }
        }
        section.finish(self.loaded);
        Ok(())
    }

    /// An entry that names nobody for sure is left out, which only narrows the list.
    pub(super) fn senders(&mut self, section: &mut Section, key: &str) -> Result<Option<Senders>, Remark> {
        let Some(entries) = section.take::<Vec<Id>>(key)? else { return Ok(None) };
        let mut senders = Senders::default();
        for (index, Id(entry)) in entries.iter().enumerate() {
            match sender_id(self.name, self.adapter, entry) {
                Ok(id) => senders.0.push(id),
                Err(expected) => {
                    let mut remark = section.remark(key, format!("{entry:?} matches nobody: {expected}"));
                    remark.path.push(index.to_string());
                    self.loaded.warnings.push(remark);
                }
            }
        }
        Ok(Some(senders))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Streaming {
    text: bool,
    tools: bool,
}

impl TryFrom<Value> for Streaming {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match (value.as_bool(), value.as_str()) {
            (Some(false), _) | (_, Some("off")) => Ok(Self { text: false, tools: false }),
            (_, Some("progress" | "status_final")) => Ok(Self { text: false, tools: true }),
            (Some(true), _) | (_, Some("partial" | "block" | "quiet" | "replace" | "append")) => {
                Ok(Self { text: true, tools: true })
            }
            _ => Err("expected \"off\", \"partial\", \"block\" or \"progress\""),
        }
    }
}
