//! `tools.web`, and the limits on hosts that it shares with the browser.

use std::fmt;
use std::num::{NonZeroU32, NonZeroUsize};
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::Decision;
use crate::hosts::{HostEntry, HostRules};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct WebSettings {
    pub fetch: FetchSettings,
    pub search: SearchSettings,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FetchSettings {
    pub enabled: Option<bool>,
    pub max_chars: Option<NonZeroUsize>,
    pub max_chars_cap: Option<NonZeroUsize>,
    pub max_response_bytes: Option<NonZeroUsize>,
    pub timeout_seconds: Option<NonZeroU32>,
    pub max_redirects: Option<u8>,
    /// False keeps a page's menus and footers.
    pub readability: Option<bool>,
    pub user_agent: Option<String>,
    /// Reached without asking, beside `sandbox.hosts`, by this tool alone.
    pub hosts: HostList,
    pub ssrf_policy: SsrfPolicy,
}

/// Each provider's own settings are here, where OpenClaw once had them, or under `plugins.entries`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SearchSettings {
    pub enabled: Option<bool>,
    pub provider: Option<String>,
    pub max_results: Option<NonZeroUsize>,
    pub timeout_seconds: Option<NonZeroU32>,
    /// Brave's.
    pub api_key: Option<Key>,
    pub brave: SearchProviderSettings,
    pub duckduckgo: SearchProviderSettings,
    pub exa: SearchProviderSettings,
    pub grok: SearchProviderSettings,
    pub perplexity: SearchProviderSettings,
    pub searxng: SearchProviderSettings,
    pub tavily: SearchProviderSettings,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SearchProviderSettings {
    pub api_key: Option<Key>,
    pub base_url: Option<String>,
    /// For those that answer with a model.
    pub model: Option<String>,
    /// SearXNG's.
    pub categories: Option<String>,
    pub language: Option<String>,
    /// DuckDuckGo's.
    pub region: Option<String>,
    pub safe_search: Option<SafeSearch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SafeSearch {
    Strict,
    Moderate,
    Off,
}

#[derive(Clone, PartialEq, Deserialize)]
pub struct Key(pub String);

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

/// Entries as in `sandbox.hosts`, checked and kept as written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct HostList(Vec<String>);

impl TryFrom<Vec<String>> for HostList {
    type Error = String;

    fn try_from(entries: Vec<String>) -> Result<Self, String> {
        entries.iter().try_for_each(|entry| entry.parse::<HostEntry>().map(drop))?;
        Ok(Self(entries))
    }
}

impl Deref for HostList {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

impl HostList {
    fn covers(&self, host: &str, port: u16) -> bool {
        let rules: HostRules = self.iter().filter_map(|entry| entry.parse().ok()).collect();
        rules.check_name(host, port).decision == Decision::Allow
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SsrfPolicy {
    /// Reached without asking, even at a private address.
    pub allowed_hostnames: HostList,
    /// Never reached, whatever else allows them.
    pub blocked_hostnames: HostList,
    /// If not empty, no others are reached.
    pub hostname_allowlist: HostList,
}

impl SsrfPolicy {
    /// Only narrows: a host that passes is still judged by the host rules.
    pub fn check(&self, host: &str, port: u16) -> Result<(), String> {
        if self.blocked_hostnames.covers(host, port) {
            return Err("it is in ssrfPolicy.blockedHostnames".to_owned());
        }
        if !self.hostname_allowlist.is_empty() && !self.hostname_allowlist.covers(host, port) {
            return Err("it is not in ssrfPolicy.hostnameAllowlist".to_owned());
        }
        Ok(())
    }
}
