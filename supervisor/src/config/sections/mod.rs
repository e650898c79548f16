//! The sections of the config that the supervisor itself reads, in both generations of OpenClaw's key names.

mod agents;
mod gateway;
mod session;

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

pub use agents::{AgentEntry, Agents, ContextInjection, Defaults, ModelOptions};
pub use gateway::{AuthMode, Bind, Gateway, RateLimit, ReloadMode};
use openclaw_backends::ProviderSettings;
use openclaw_policies::ToolsSettings;
use openclaw_policies::senders::SenderList;
use serde::Deserialize;
pub use session::{Reset, ResetMode, Session};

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
    timeout_seconds: Option<NonZeroU32>,
}

impl ExecApprovals {
    /// Further chats that get a card when no approver is in the one that asked.
    pub fn targets(&self) -> &[Target] {
        if self.enabled == Some(false) { &[] } else { &self.targets }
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
