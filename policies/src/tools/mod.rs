//! Which tools a turn may call, in layers that only narrow.

mod catalog;
mod settings;
mod web;

use std::collections::BTreeMap;

pub use settings::{
    ElevatedSettings, FsSettings, NestedLayer, Profile, SessionsSettings, ToolLayer, ToolsSettings, Visibility,
};
pub use web::{
    FetchSettings, HostList, Key, SafeSearch, SearchProviderSettings, SearchSettings, SsrfPolicy, WebSettings,
};

use crate::display::quote;
use crate::senders::is_channel;
use crate::{Rule, Verdict};

/// Who a turn runs for. The default is a stranger, so that a forgotten field narrows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Caller<'a> {
    /// An owner, an operator or an editor, or a job or subagent of theirs.
    pub owner: bool,
    /// `provider/model`.
    pub model: &'a str,
    /// Absent for a turn that came from no chat.
    pub sender: Option<Sender<'a>>,
    /// The `tools` of the group chat that the turn is in.
    pub group: Option<&'a ToolLayer>,
    /// 0 for a turn that is no subagent's.
    pub depth: u32,
    /// The depth at which a subagent may start no more.
    pub max_depth: u32,
}

/// A chat sender, as the channel reports it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sender<'a> {
    pub channel: &'a str,
    pub id: &'a str,
    pub e164: Option<&'a str>,
    pub username: Option<&'a str>,
    pub name: Option<&'a str>,
}

/// The tools of one turn. A tool must pass every layer.
#[derive(Clone, Debug)]
pub struct ToolPolicy {
    /// Each with the setting that it came from.
    layers: Vec<(String, ToolLayer)>,
    /// Lists that a tool must be on, and that vouch for none.
    restrictions: Vec<(String, Vec<String>)>,
    owner: bool,
    elevated: Verdict,
}

impl ToolPolicy {
    pub fn new(global: &ToolsSettings, agent: Option<&ToolsSettings>, caller: &Caller<'_>) -> Self {
        let scopes: Vec<_> = [("tools", global)].into_iter().chain(agent.map(|a| ("the agent's tools", a))).collect();
        let base = ToolLayer {
            profile: agent.and_then(|agent| agent.profile).or(global.profile),
            also_allow: scopes.iter().flat_map(|(_, tools)| tools.also_allow.clone()).collect(),
            ..ToolLayer::default()
        };
        let mut layers = vec![("tools.profile".to_owned(), base)];
        for (scope, tools) in &scopes {
            let ToolsSettings { allow, also_allow, deny, .. } = tools;
            let own =
                ToolLayer { profile: None, allow: allow.clone(), also_allow: also_allow.clone(), deny: deny.clone() };
            layers.push((format!("{scope}.allow or .deny"), own));
            let provider = caller.model.split('/').next().unwrap_or_default();
            for (key, layer) in &tools.by_provider {
                if key.eq_ignore_ascii_case(provider) || key.eq_ignore_ascii_case(caller.model) {
                    layers.push((format!("{scope}.byProvider.{key}"), layer.clone()));
                }
            }
            if let Some((key, layer)) = caller.sender.and_then(|sender| for_sender(&tools.tools_by_sender, &sender)) {
                layers.push((format!("{scope}.toolsBySender.{key}"), layer.clone()));
            }
            if caller.depth > 0 {
                layers.push((format!("{scope}.subagents.tools"), tools.subagents.tools.clone()));
            }
            layers.push((format!("{scope}.sandbox.tools"), tools.sandbox.tools.clone()));
            for (name, enabled) in [("fetch", tools.web.fetch.enabled), ("search", tools.web.search.enabled)] {
                if enabled == Some(false) {
                    layers.push((format!("{scope}.web.{name}.enabled"), denying(&[&format!("web_{name}")])));
                }
            }
        }
        layers.extend(caller.group.map(|layer| ("the group's tools".to_owned(), layer.clone())));
        if caller.depth > 0 {
            layers.push(("the rule for subagents".into(), denying(catalog::NOT_FOR_SUBAGENTS)));
            if caller.depth >= caller.max_depth {
                layers.push(("the limit on subagent depth".into(), denying(catalog::NOT_FOR_LEAVES)));
            }
        }
        Self { layers, restrictions: Vec::new(), owner: caller.owner, elevated: elevated(&scopes, caller) }
    }

    /// Turns off every tool that `only` does not cover. `why` completes "is turned off by".
    pub fn restrict(&mut self, why: String, only: Vec<String>) {
        self.restrictions.push((why, only));
    }

    /// Judges a tool by its OpenClaw name or an alias. A tool from elsewhere asks, unless a list names it.
    pub fn check(&self, tool_name: &str) -> Verdict {
        let tool = catalog::canonical(tool_name);
        let by_layer = self.layers.iter().find(|(_, layer)| !layer.passes(&tool)).map(|(setting, _)| setting);
        let omits = |only: &[String]| !only.iter().any(|entry| catalog::covers(entry, &tool));
        if let Some(setting) = by_layer.or(self.restrictions.iter().find(|(_, only)| omits(only)).map(|(why, _)| why)) {
            return Verdict::deny(Rule::Tool, tool_name, format!("{} is turned off by {setting}", quote(tool_name)));
        }
        if !self.owner && catalog::OWNER_ONLY.contains(&tool.as_str()) {
            let reason = format!("{} is for owners only; commands.ownerAllowFrom names them", quote(tool_name));
            return Verdict::deny(Rule::OwnerOnly, tool_name, reason);
        }
        let mut entries = self.layers.iter().flat_map(|(_, layer)| layer.allow.iter().chain(&layer.also_allow));
        if !catalog::is_known(&tool) && !entries.any(|entry| entry != "*" && catalog::covers(entry, &tool)) {
            let reason = format!("{} is not a known tool; tools.alsoAllow lets it run unasked", quote(tool_name));
            return Verdict::ask(Rule::UnknownTool, tool_name, reason);
        }
        Verdict::allow(Rule::Tool, "no layer of the tool policy turns it off")
    }

    /// Whether this turn may run a command outside the sandbox: ask or deny, never allow.
    pub fn check_elevated(&self) -> Verdict {
        self.elevated.clone()
    }
}

impl ToolLayer {
    fn passes(&self, tool: &str) -> bool {
        // Being allowed to write files includes patching them.
        let grants = |entry: &str| catalog::covers(entry, tool) || tool == "apply_patch" && entry == "write";
        let in_profile = self.profile.is_none_or(|profile| catalog::profile_tools(profile).iter().any(|e| grants(e)));
        let in_list = self.allow.is_empty() || self.allow.iter().any(|entry| grants(entry));
        let allowed = in_profile && in_list || self.also_allow.iter().any(|entry| grants(entry));
        allowed && !self.deny.iter().any(|entry| catalog::covers(entry, tool))
    }
}

/// Whether an entry of a tool list, which may be an alias, a group or a pattern, names the tool.
pub fn covers(entry: &str, tool: &str) -> bool {
    catalog::covers(entry, &catalog::canonical(tool))
}

fn denying(tools: &[&str]) -> ToolLayer {
    ToolLayer { deny: tools.iter().map(|tool| (*tool).to_owned()).collect(), ..ToolLayer::default() }
}

/// The most specific entry for a sender.
fn for_sender<'a>(layers: &'a BTreeMap<String, ToolLayer>, sender: &Sender<'_>) -> Option<(&'a String, &'a ToolLayer)> {
    let same = |written: &str, value: Option<&str>| {
        let plain = |text: &str| text.trim_start_matches('@').to_lowercase();
        value.is_some_and(|value| plain(written) == plain(value))
    };
    let rank = |key: &str| match key.split_once(':') {
        Some(("channel", rest)) => {
            let (channel, id) = rest.split_once(':')?;
            (is_channel(channel, sender.channel) && id == sender.id).then_some(0)
        }
        Some(("id", id)) => (id == sender.id).then_some(1),
        Some(("e164", phone)) => same(phone, sender.e164).then_some(2),
        Some(("username", handle)) => same(handle, sender.username).then_some(3),
        Some(("name", name)) => same(name, sender.name).then_some(4),
        _ if key == "*" => Some(5),
        _ => (key == sender.id).then_some(1),
    };
    layers
        .iter()
        .filter_map(|entry| Some((rank(entry.0)?, entry)))
        .min_by_key(|(rank, _)| *rank)
        .map(|(_, entry)| entry)
}

fn elevated(scopes: &[(&str, &ToolsSettings)], caller: &Caller<'_>) -> Verdict {
    let deny = |reason: String| Verdict::deny(Rule::Elevated, "elevated", reason);
    for (scope, tools) in scopes {
        if tools.elevated.enabled == Some(false) {
            return deny(format!("{scope}.elevated.enabled is false"));
        }
        if let (Some(lists), Some(sender)) = (&tools.elevated.allow_from, caller.sender)
            && !lists
                .iter()
                .any(|(channel, list)| is_channel(channel, sender.channel) && list.admits(sender.channel, sender.id))
        {
            return deny(format!("the sender is not in {scope}.elevated.allowFrom.{}", sender.channel));
        }
    }
    // An agent's own list can only narrow, so only the global one admits someone who is no owner.
    let listed = caller.sender.is_some() && scopes[0].1.elevated.allow_from.is_some();
    if !caller.owner && !listed {
        return deny("`elevated` is for owners, and for senders in tools.elevated.allowFrom".into());
    }
    Verdict::ask(Rule::Elevated, "elevated", "the command would run outside the sandbox, with the user's credentials")
}
