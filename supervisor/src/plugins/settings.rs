//! `plugins`. Some of OpenClaw's plugins are built in here, and keep their entries: mail, the browser and search.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::hooks::ImapSettings;
use crate::web::SearchPlugin;

const BUILT_IN: [&str; 9] = ["brave", "duckduckgo", "exa", "perplexity", "searxng", "tavily", "xai", "browser", "imap"];
/// What OpenClaw puts in the memory slot for its own notes, and for no plugin.
const NO_MEMORY_PLUGIN: [&str; 2] = ["memory-core", "none"];

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct PluginSettings {
    enabled: Option<bool>,
    allow: Vec<String>,
    deny: Vec<String>,
    slots: Slots,
    pub entries: BuiltIn,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Slots {
    memory: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct BuiltIn {
    pub brave: SearchPlugin,
    pub duckduckgo: SearchPlugin,
    pub exa: SearchPlugin,
    pub perplexity: SearchPlugin,
    pub searxng: SearchPlugin,
    pub tavily: SearchPlugin,
    pub xai: SearchPlugin,
    browser: BrowserPlugin,
    imap: ImapPlugin,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct BrowserPlugin {
    enabled: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct ImapPlugin {
    enabled: bool,
    config: ImapSettings,
}

/// `plugins.entries.ID` of a plugin that has a manifest. It has no `Debug`, since it holds credentials.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    pub enabled: Option<bool>,
    pub config: Option<Map<String, Value>>,
    /// Its tools, commands and context are for groups and other senders too.
    pub guests: bool,
    timeout_seconds: Option<NonZeroU32>,
    pub env: BTreeMap<String, String>,
    pub sandbox: Grants,
}

/// What the owner opens beyond the manifest.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Grants {
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub hosts: Vec<String>,
}

pub fn is_built_in(id: &str) -> bool {
    BUILT_IN.contains(&id)
}

impl PluginSettings {
    pub fn imap(&self) -> Option<&ImapSettings> {
        (self.allows("imap") && self.entries.imap.enabled).then_some(&self.entries.imap.config)
    }

    /// As in OpenClaw, a `browser` section stands for an entry in `allow`.
    pub fn allows_browser(&self, has_section: bool) -> bool {
        let is_allowed = self.allows("browser") || has_section && self.denial("browser").is_none();
        is_allowed && self.entries.browser.enabled != Some(false)
    }

    pub fn allows(&self, id: &str) -> bool {
        self.denial(id).is_none() && (self.allow.is_empty() || self.allow.iter().any(|name| name == id))
    }

    /// The setting that outranks a plugin's own entry.
    pub fn denial(&self, id: &str) -> Option<&'static str> {
        match self.enabled {
            Some(false) => Some("plugins.enabled is false"),
            _ => self.deny.iter().any(|name| name == id).then_some("it is in plugins.deny"),
        }
    }

    /// Why a plugin is off, if it is. Code that was `installed` from elsewhere is off until it is enabled, whereas for
    /// ours, and for a program that the config names, the channel's section says enough.
    pub fn why_off(&self, id: &str, enabled: Option<bool>, installed: bool) -> Option<&'static str> {
        self.denial(id).or(match enabled {
            Some(false) => Some("it is disabled"),
            None if installed => Some("it is not enabled"),
            _ if installed && !self.allows(id) => Some("it is not in plugins.allow"),
            _ => None,
        })
    }

    pub fn memory_slot(&self) -> Option<&str> {
        self.slots.memory.as_deref().filter(|id| !NO_MEMORY_PLUGIN.contains(id))
    }
}

impl Entry {
    pub fn config(&self) -> Value {
        self.config.clone().unwrap_or_default().into()
    }

    pub fn timeout(&self, usual: Duration) -> Duration {
        self.timeout_seconds.map_or(usual, |seconds| Duration::from_secs(seconds.get().into()))
    }
}
