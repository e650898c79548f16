//! The sections of the config that the supervisor itself reads, in both generations of OpenClaw's key names.

mod agents;
mod gateway;
mod send_policy;
mod session;

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

pub use agents::*;
pub use gateway::*;
use openclaw_backends::ProviderSettings;
use openclaw_policies::ToolsSettings;
use openclaw_policies::senders::SenderList;
pub use send_policy::SendPolicy;
use serde::Deserialize;
pub use session::{Maintenance, Reset, ResetMode, Session};

use crate::chats::Target;
use crate::lanes::QueueSettings;
use crate::routing::Binding;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    pub gateway: Gateway,
    pub agents: Agents,
    pub models: Models,
    pub tools: ToolsSettings,
    pub approvals: Approvals,
    pub commands: Commands,
    pub bindings: Vec<Binding>,
    pub session: Session,
    pub messages: Messages,
    pub limits: Limits,
    pub discovery: crate::nodes::DiscoverySettings,
    pub browser: openclaw_node::browser::BrowserSettings,
    pub acp: crate::editors::AcpSettings,
    pub mcp: crate::mcp::McpSettings,
    pub auth: crate::models::AuthSettings,
    pub memory: crate::memory::MemorySettings,
    pub skills: crate::skills::SkillsSettings,
    pub cron: crate::schedule::CronSettings,
    pub hooks: crate::hooks::HooksSettings,
    pub plugins: crate::plugins::PluginSettings,
    pub budget: crate::budgets::GlobalBudget,
    /// Gathered from several sections.
    #[serde(skip)]
    pub media: crate::media::MediaSettings,
    pub logging: openclaw_node::logs::LogSettings,
    pub diagnostics: crate::metrics::Diagnostics,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Models {
    pub providers: BTreeMap<String, ProviderSettings>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Approvals {
    pub exec: ExecApprovals,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExecApprovals {
    enabled: Option<bool>,
    targets: Vec<Target>,
    mode: Option<Forwarding>,
    agent_filter: Vec<String>,
    session_filter: Vec<String>,
    timeout_seconds: Option<NonZeroU32>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Forwarding {
    Session,
    Targets,
    Both,
}

impl ExecApprovals {
    /// The filters are not supported, and without them the targets would see more than they should.
    pub fn is_filtered(&self) -> bool {
        !self.agent_filter.is_empty() || !self.session_filter.is_empty()
    }

    /// Further chats that get a card when no approver is in the one that asked.
    pub fn targets(&self) -> &[Target] {
        let off = self.enabled == Some(false) || self.mode == Some(Forwarding::Session) || self.is_filtered();
        if off { &[] } else { &self.targets }
    }

    pub fn timeout(&self) -> Duration {
        seconds(self.timeout_seconds, 30 * 60)
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Commands {
    pub owner_allow_from: SenderList,
    /// `! COMMAND`, which is on unless this says otherwise.
    pub bash: Option<bool>,
    /// False switches commands off in chats.
    text: Option<bool>,
    /// By channel, or `*` for the others. If it has a list for a channel, only those on it may give commands there.
    allow_from: BTreeMap<String, SenderList>,
}

impl Commands {
    pub fn are_open_to(&self, channel: &str, sender: &openclaw_channels::Sender) -> bool {
        let admits =
            |list: &SenderList| [&sender.id].into_iter().chain(&sender.aliases).any(|id| list.admits(channel, id));
        self.text != Some(false) && self.allow_from.get(channel).or(self.allow_from.get("*")).is_none_or(admits)
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Messages {
    pub queue: QueueSettings,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Limits {
    pub frame_bytes: NonZeroUsize,
    pub unsent_bytes: NonZeroUsize,
    pub message_bytes: NonZeroUsize,
    pub attachment_bytes: NonZeroUsize,
    pub tool_result_chars: NonZeroUsize,
}

impl Default for Limits {
    fn default() -> Self {
        let limit = |value| NonZeroUsize::new(value).unwrap_or(NonZeroUsize::MIN);
        Self {
            frame_bytes: limit(25 << 20),
            unsent_bytes: limit(50 << 20),
            message_bytes: limit(1 << 20),
            attachment_bytes: limit(20 << 20),
            tool_result_chars: limit(100_000),
        }
    }
}

fn seconds(setting: Option<NonZeroU32>, default: u32) -> Duration {
    Duration::from_secs(setting.map_or(default, NonZeroU32::get).into())
}
