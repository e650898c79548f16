//! The `mcp` section.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use indexmap::IndexMap;
use openclaw_backends::Secret;
use openclaw_node::SandboxSettings;
use openclaw_policies::matches_wildcard;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use url::Url;

use super::catalog;
use crate::config::{KeyPath, Settings};

pub(super) const USUAL_IDLE: Duration = Duration::from_secs(30 * 60);

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct McpSettings {
    pub(super) servers: IndexMap<String, Entry>,
    /// 0 is for ever.
    session_idle_ttl_ms: Option<u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Entry {
    pub enabled: Option<bool>,
    pub command: Option<String>,
    pub args: Vec<String>,
    #[serde(deserialize_with = "scalars")]
    pub env: BTreeMap<String, Secret>,
    #[serde(alias = "workingDirectory")]
    pub cwd: Option<String>,
    pub sandbox: SandboxSettings,
    /// It may hold a key.
    url: Option<Secret>,
    pub transport: Option<Transport>,
    /// Other programs' name for `transport`.
    r#type: Option<Transport>,
    #[serde(deserialize_with = "scalars")]
    pub headers: BTreeMap<String, Secret>,
    auth: Option<String>,
    connection_timeout_ms: Option<NonZeroU32>,
    request_timeout_ms: Option<NonZeroU32>,
    tool_filter: ToolFilter,
    agents: Option<Vec<String>>,
    codex: CodexScope,
    /// Whether groups and other senders get its tools too.
    pub guests: bool,
    /// OpenClaw's older way to switch one off.
    disabled: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Transport {
    Stdio,
    Sse,
    #[serde(alias = "http", alias = "streamableHttp")]
    StreamableHttp,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct ToolFilter {
    include: Option<Vec<String>>,
    exclude: Vec<String>,
}

/// OpenClaw narrows only codex by it. Here it holds for every backend.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct CodexScope {
    agents: Option<Vec<String>>,
}

impl McpSettings {
    pub(super) fn idle_limit(&self) -> Option<Duration> {
        match self.session_idle_ttl_ms {
            None => Some(USUAL_IDLE),
            Some(ms) => Some(Duration::from_millis(ms.min(u32::MAX.into()))).filter(|limit| !limit.is_zero()),
        }
    }
}

impl Entry {
    pub fn is_enabled(&self) -> bool {
        self.enabled != Some(false) && !self.disabled
    }

    pub fn is_for(&self, agent: &str) -> bool {
        let mut lists = self.agents.iter().chain(&self.codex.agents);
        lists.all(|ids| ids.iter().any(|id| id.trim().eq_ignore_ascii_case(agent)))
    }

    pub fn offers(&self, tool: &str) -> bool {
        let covers = |patterns: &[String]| patterns.iter().any(|pattern| matches_wildcard(pattern.trim(), tool));
        self.tool_filter.include.as_deref().is_none_or(covers) && !covers(&self.tool_filter.exclude)
    }

    pub fn transport(&self) -> Option<Transport> {
        self.transport.or(self.r#type).or(self.command.as_ref().map(|_| Transport::Stdio))
    }

    pub fn url(&self) -> Option<Url> {
        Url::parse(self.url.as_ref()?.expose().trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
    }

    pub fn connection_timeout(&self) -> Duration {
        milliseconds(self.connection_timeout_ms, 60_000)
    }

    /// How long a turn waits for it to start. One that takes longer joins a later turn.
    pub fn grace(&self) -> Duration {
        milliseconds(self.connection_timeout_ms, 10_000)
    }

    pub fn request_timeout(&self) -> Duration {
        milliseconds(self.request_timeout_ms, 60_000)
    }

    /// Why it cannot be used as it is written.
    pub fn flaw(&self) -> Option<&'static str> {
        match self.transport() {
            _ if self.auth.is_some() => Some("OAuth is not supported; give a token in its headers, and remove auth"),
            Some(Transport::Stdio) if self.command.as_ref().is_none_or(|command| command.trim().is_empty()) => {
                Some("it needs a command")
            }
            Some(Transport::Stdio) => None,
            _ => self.url().is_none().then_some("it needs a command, or an http or https url"),
        }
    }
}

/// Why the configured server `name` stays off though it is enabled.
pub(super) fn obstacle<'a>(settings: &'a Settings, name: &str, entry: &Entry) -> Option<&'a str> {
    let mut earlier = settings.config.mcp.servers.iter().take_while(|(other, _)| *other != name);
    let is_twin = earlier.any(|(other, entry)| entry.is_enabled() && catalog::share_prefix(name, other));
    let twin = is_twin.then_some("its tools would be named like those of an earlier server; rename it");
    settings.unusable(&path(name)).or(entry.flaw()).or(twin)
}

pub fn warnings(settings: &Settings) -> Vec<(KeyPath, String)> {
    let servers = settings.config.mcp.servers.iter();
    let servers = servers.filter(|(name, entry)| entry.is_enabled() && settings.unusable(&path(name)).is_none());
    let warning = |(name, entry): (&String, &Entry)| {
        obstacle(settings, name, entry).map(|why| (path(name), format!("this server is off: {why}")))
    };
    servers.filter_map(warning).collect()
}

fn path(name: &str) -> KeyPath {
    KeyPath::dotted("mcp.servers").child(name)
}

fn milliseconds(set: Option<NonZeroU32>, default: u32) -> Duration {
    Duration::from_millis(set.map_or(default, NonZeroU32::get).into())
}

fn scalars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, Secret>, D::Error> {
    let text = |(name, value): (String, Value)| match value {
        Value::String(text) => Ok((name, text.into())),
        Value::Number(_) | Value::Bool(_) => Ok((name, value.to_string().into())),
        _ => Err(D::Error::custom(format!("{name}: expected a string, a number or a boolean"))),
    };
    BTreeMap::<String, Value>::deserialize(deserializer)?.into_iter().map(text).collect()
}
