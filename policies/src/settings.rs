//! The `tools.exec` section of the config.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use crate::CommandRule;

/// Which commands run unasked. Ordered from the most to the least permissive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Security {
    Full,
    #[default]
    Allowlist,
    Deny,
}

/// When a person is asked. Ordered as OpenClaw ranks them: more asking is stricter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ask {
    Off,
    #[default]
    OnMiss,
    Always,
}

/// The newer spelling of a `security` and `ask` pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ExecMode {
    Deny,
    Allowlist,
    Ask,
    /// The same as `Ask`: no model reviews commands.
    Auto,
    Full,
}

/// Where commands run. All but `Node` mean this machine, in the sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ExecHost {
    Auto,
    Sandbox,
    Gateway,
    Node,
}

/// `tools.exec`, global or of one agent. An agent's value replaces the global one, but its rules are added.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExecSettings {
    pub security: Option<Security>,
    pub ask: Option<Ask>,
    pub ask_fallback: Option<Security>,
    pub mode: Option<ExecMode>,
    pub host: Option<ExecHost>,
    /// The one node that commands may be sent to.
    pub node: Option<String>,
    pub apply_patch: PatchSettings,
    pub builtin_allowlist: Option<bool>,
    pub safe_bins: Option<Vec<String>>,
    pub safe_bin_trusted_dirs: Option<Vec<String>>,
    pub safe_bin_profiles: BTreeMap<String, SafeBinProfile>,
    pub deny: Vec<CommandRule>,
    pub always_ask: Vec<CommandRule>,
    #[serde(alias = "timeoutSec")]
    pub timeout_seconds: Option<NonZeroU64>,
    pub path_prepend: Option<Vec<String>>,
}

impl ExecSettings {
    /// `security` and `ask` with `mode` folded in. Where both spellings are present, the stricter holds.
    pub(crate) fn security_and_ask(&self) -> (Option<Security>, Option<Ask>) {
        let implied = self.mode.map(|mode| match mode {
            ExecMode::Deny => (Security::Deny, Ask::Off),
            ExecMode::Allowlist => (Security::Allowlist, Ask::Off),
            ExecMode::Ask | ExecMode::Auto => (Security::Allowlist, Ask::OnMiss),
            ExecMode::Full => (Security::Full, Ask::Off),
        });
        let (security, ask) = implied.unzip();
        (self.security.max(security), self.ask.max(ask))
    }
}

/// `tools.exec.applyPatch`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PatchSettings {
    pub enabled: Option<bool>,
    /// If not empty, only these get the tool. Each is `provider/model` or a model alone.
    pub allow_models: Vec<String>,
    /// Default: true.
    pub workspace_only: Option<bool>,
}

/// The arguments that one safe bin may take.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SafeBinProfile {
    pub min_positional: usize,
    pub max_positional: usize,
    pub allowed_value_flags: Vec<String>,
    pub denied_flags: Vec<String>,
}
