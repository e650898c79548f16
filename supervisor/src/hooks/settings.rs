//! `hooks`: the webhooks at its top, and the hooks on events under `internal`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};

use indexmap::IndexMap;
use openclaw_backends::Secret;
use openclaw_node::SandboxSettings;
use serde::Deserialize;
use serde_json::Value;

use super::builtin;
use super::mail::ImapSettings;
use crate::config::{KeyPath, Settings};
use crate::schedule::{WakeMode, id_as_text};

/// Each type with its actions. None are listed where any name will do, such as a chat command's.
const EVENTS: [(&str, &[&str]); 5] = [
    ("command", &[]),
    ("session", &["new", "reset", "auto-reset", "patch"]),
    ("agent", &["before-turn", "after-turn", "before-tool", "after-tool"]),
    ("gateway", &["startup", "shutdown"]),
    ("message", &["received", "sent"]),
];

/// Backends differ in which of these they change a file with, so to name one is to name all.
const WRITING_TOOLS: [&str; 3] = ["write", "edit", "apply_patch"];

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HooksSettings {
    pub enabled: bool,
    pub token: Option<Secret>,
    /// The key of HMAC-SHA256 signatures.
    pub secret: Option<Secret>,
    pub signature_header: Option<String>,
    path: Option<String>,
    pub max_body_bytes: Option<NonZeroUsize>,
    pub requests_per_minute: Option<NonZeroU32>,
    pub allowed_agent_ids: Option<Vec<String>>,
    pub default_session_key: Option<String>,
    pub allow_request_session_key: bool,
    pub allowed_session_key_prefixes: Vec<String>,
    pub tools_allow: Option<Vec<String>>,
    pub mappings: Vec<Mapping>,
    presets: Vec<String>,
    pub internal: Internal,
    pub imap: ImapSettings,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Mapping {
    id: Option<String>,
    name: Option<String>,
    #[serde(rename = "match")]
    pub when: Match,
    /// With one, only a signature by this key is accepted here.
    pub secret: Option<Secret>,
    pub signature_header: Option<String>,
    pub action: Action,
    pub wake_mode: WakeMode,
    pub agent_id: Option<String>,
    pub session_key: Option<String>,
    pub session_mode: Option<SessionMode>,
    message_template: Option<String>,
    text_template: Option<String>,
    pub for_each: Option<String>,
    pub deliver: Option<bool>,
    pub channel: Option<String>,
    #[serde(deserialize_with = "id_as_text")]
    pub to: Option<String>,
    #[serde(deserialize_with = "id_as_text")]
    pub account_id: Option<String>,
    pub model: Option<String>,
    pub thinking: Option<String>,
    pub timeout_seconds: Option<NonZeroU32>,
    pub tools_allow: Option<Vec<String>>,
    transform: Option<Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Match {
    path: Option<String>,
    pub source: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    #[default]
    Agent,
    Wake,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SessionMode {
    Isolated,
    Persistent,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default)]
pub struct Internal {
    pub enabled: bool,
    pub entries: IndexMap<String, Hook>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Hook {
    pub enabled: bool,
    pub events: Vec<Subscription>,
    /// Of the events about tools, only these tools'.
    tools: Option<Vec<String>>,
    pub timeout_seconds: Option<NonZeroU32>,

    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub sandbox: SandboxSettings,
    /// The plugin that gets the events, in place of a program.
    #[serde(skip)]
    pub plugin: Option<String>,

    pub prompt: Option<String>,
    pub agent_id: Option<String>,
    pub model: Option<String>,
    pub tools_allow: Option<Vec<String>>,
    pub deliver: bool,
    pub channel: Option<String>,
    #[serde(deserialize_with = "id_as_text")]
    pub to: Option<String>,
    #[serde(deserialize_with = "id_as_text")]
    pub account_id: Option<String>,

    /// For `session-memory`.
    pub messages: Option<NonZeroU32>,
    /// For `bootstrap-extra-files`.
    #[serde(alias = "patterns", alias = "files")]
    pub paths: Vec<String>,
}

/// `type` or `type:action`. A misspelt one is an error, as it would leave a guard open.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Subscription(pub String);

impl HooksSettings {
    /// With a slash in front and none behind.
    pub fn base_path(&self) -> String {
        let path = self.path.as_deref().map(|path| path.trim().trim_matches('/'));
        format!("/{}", path.filter(|path| !path.is_empty()).unwrap_or("hooks"))
    }

    pub fn all_mappings(&self) -> Cow<'_, [Mapping]> {
        if !self.presets.iter().any(|preset| preset == "gmail") {
            return Cow::Borrowed(&self.mappings);
        }
        let gmail = Mapping {
            when: Match { path: Some("gmail".into()), source: None },
            for_each: Some("messages".into()),
            message_template: Some(
                "The mail {{messages[0]}} has arrived. Say what the person needs to know of it.".into(),
            ),
            ..Mapping::default()
        };
        self.mappings.iter().cloned().chain([gmail]).collect()
    }

    pub fn check_shared(&self) -> Result<(), String> {
        let has_one = [&self.token, &self.secret].into_iter().flatten().any(|it| !it.expose().trim().is_empty());
        has_one.then_some(()).ok_or_else(|| "it needs hooks.token or hooks.secret".into())
    }
}

impl Mapping {
    /// If it has both, a wake takes the text and a turn the message, as in OpenClaw.
    pub fn template(&self) -> Option<&String> {
        let (message, text) = (self.message_template.as_ref(), self.text_template.as_ref());
        if self.action == Action::Wake { text.or(message) } else { message.or(text) }
    }

    pub fn path(&self) -> Option<&str> {
        self.when.path.as_deref().map(|path| path.trim().trim_matches('/'))
    }

    pub fn name(&self, index: usize) -> String {
        let plain = self.name.as_deref().filter(|name| !name.contains("{{"));
        self.id.as_deref().or(self.path()).or(plain).map_or_else(|| format!("mapping-{}", index + 1), str::to_owned)
    }

    pub fn check(&self, settings: &Settings, index: usize) -> Result<(), String> {
        check_values(settings, &KeyPath::dotted("hooks.mappings").child(index), self.agent_id.as_deref())?;
        match (&self.transform, &self.secret) {
            (Some(_), _) => {
                Err("a JavaScript `transform` is not supported, and may be what filters its requests".into())
            }
            (_, Some(secret)) if secret.expose().trim().is_empty() => Err("its secret is empty".into()),
            (_, Some(_)) => Ok(()),
            (_, None) => settings.config.hooks.check_shared(),
        }
    }
}

impl Default for Internal {
    fn default() -> Self {
        Self { enabled: true, entries: IndexMap::new() }
    }
}

impl Internal {
    pub fn on(&self) -> impl Iterator<Item = (&String, &Hook)> {
        self.entries.iter().filter(|(_, hook)| self.enabled && hook.enabled)
    }

    pub fn get(&self, name: &str) -> Option<&Hook> {
        self.entries.get(name).filter(|hook| self.enabled && hook.enabled)
    }
}

impl Default for Hook {
    fn default() -> Self {
        Self {
            enabled: true,
            events: Vec::new(),
            tools: None,
            timeout_seconds: None,
            command: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            sandbox: SandboxSettings::default(),
            plugin: None,
            prompt: None,
            agent_id: None,
            model: None,
            tools_allow: None,
            deliver: true,
            channel: None,
            to: None,
            account_id: None,
            messages: None,
            paths: Vec::new(),
        }
    }
}

impl Hook {
    pub fn hears(&self, kind: &str, action: &str) -> bool {
        self.events.iter().any(|event| event.0 == kind || event.0.split_once(':') == Some((kind, action)))
    }

    pub fn watches(&self, tool: &str) -> bool {
        let names = if WRITING_TOOLS.contains(&tool) { &WRITING_TOOLS[..] } else { std::slice::from_ref(&tool) };
        let covers = |entry: &String| names.iter().any(|name| openclaw_policies::tools::covers(entry, name));
        self.tools.as_ref().is_none_or(|entries| entries.iter().any(covers))
    }

    pub fn check(&self, settings: &Settings, name: &str) -> Result<(), String> {
        check_values(settings, &KeyPath::dotted("hooks.internal.entries").child(name), self.agent_id.as_deref())?;
        let is_only_for_programs = |event: &Subscription| {
            ["agent:before-tool", "message:sent", "gateway:shutdown"].contains(&event.0.as_str())
        };
        Err(match (&self.command, &self.prompt) {
            (None, None) if self.plugin.is_some() => return Ok(()),
            _ if self.plugin.is_some() => "that is the name of a plugin's hook",
            (None, None) if builtin::NAMES.contains(&name) => return Ok(()),
            _ if builtin::NAMES.contains(&name) => "that is the name of a built-in hook",
            (None, None) => "it needs a `command` or a `prompt`; OpenClaw's JavaScript handlers are not run",
            (Some(_), Some(_)) => "it has both a `command` and a `prompt`",
            _ if self.events.is_empty() => "it needs `events`",
            (_, Some(_)) if self.events.iter().any(is_only_for_programs) => {
                "agent:before-tool, message:sent and gateway:shutdown take a `command`, not a `prompt`"
            }
            _ => return Ok(()),
        }
        .into())
    }
}

/// A value that could not be had was taken out, and what is left may allow more than was meant.
pub fn check_values(settings: &Settings, part: &KeyPath, agent: Option<&str>) -> Result<(), String> {
    settings.unusable(part).map_or(Ok(()), |why| Err(why.to_owned()))?;
    agent.map_or(Ok(()), |agent| settings.agent(agent).map(drop).map_err(|unknown| unknown.message))
}

impl TryFrom<String> for Subscription {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase().replacen("command:/", "command:", 1);
        let (kind, action) = text.split_once(':').map_or((text.as_str(), None), |(kind, action)| (kind, Some(action)));
        match (EVENTS.iter().find(|(known, _)| *known == kind), action) {
            (None, _) => Err("expected command, session, agent, gateway or message, alone or with :ACTION".into()),
            (Some((_, known)), Some(action)) if !known.is_empty() && !known.contains(&action) => {
                Err(format!("the actions of {kind} are {}", known.join(", ")))
            }
            (_, Some("" | "*")) => Err(format!("{kind:?} alone stands for all of its actions")),
            _ => Ok(Self(text)),
        }
    }
}
