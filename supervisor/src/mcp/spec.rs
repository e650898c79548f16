//! Where a server runs, and with what rights.

use std::path::PathBuf;

use openclaw_node::{SandboxSettings, WorkspaceAccess};
use serde::Deserialize;
use serde_json::Value;

use super::settings::{Entry, Transport, obstacle};
use crate::config::{Agent, Settings};

/// All that a server is started with. Sessions for which this is the same share it.
#[derive(Clone, PartialEq)]
pub(super) struct Spec {
    pub name: String,
    pub entry: Entry,
    /// Or else it is a session's own, from an editor.
    pub is_configured: bool,
    /// The agent's, if it works there.
    pub workspace: Option<PathBuf>,
    pub sandbox: SandboxSettings,
}

impl Spec {
    pub fn configured(settings: &Settings, name: &str, entry: &Entry) -> Self {
        // What is opened to agents is not opened to it: code that they can write would run with its secrets.
        let shared = &settings.config.agents.defaults.sandbox;
        let shared = SandboxSettings { read: Vec::new(), write: Vec::new(), ports: Vec::new(), ..shared.clone() };
        let workspace_access = entry.sandbox.workspace_access.or(Some(WorkspaceAccess::None));
        let sandbox = SandboxSettings { workspace_access, ..SandboxSettings::merged(&shared, &entry.sandbox) };
        Self { name: name.to_owned(), entry: entry.clone(), is_configured: true, workspace: None, sandbox }
    }

    /// It gets the agent's sandbox settings, whatever its entry says.
    pub fn of_session(agent: &Agent, name: &str, entry: &Value) -> Option<Self> {
        let entry = Entry::deserialize(entry).ok().filter(|entry| entry.is_enabled() && entry.flaw().is_none());
        let Some(mut entry) = entry else {
            tracing::warn!("a session's MCP server {name:?} is left out, as it has no usable command or url");
            return None;
        };
        entry.cwd = None;
        let sandbox = SandboxSettings { ports: Vec::new(), workspace_access: None, ..agent.sandbox.clone() };
        Some(Self { name: name.to_owned(), entry, is_configured: false, workspace: None, sandbox })
    }

    /// With as much of the workspace as it asks for and the agent has. A node's workspace is out of its reach.
    pub fn beside(mut self, agent: &Agent, agents_access: WorkspaceAccess) -> Self {
        let is_in_reach = agent.entry.node.is_none() && self.entry.transport() == Some(Transport::Stdio);
        let most = if is_in_reach { agents_access } else { WorkspaceAccess::None };
        let access = self.sandbox.workspace_access.map_or(most, |asked| asked.min(most));
        self.workspace = (access != WorkspaceAccess::None).then(|| agent.workspace.clone());
        self.sandbox.workspace_access = Some(access);
        self
    }

    pub fn is_current(&self, settings: &Settings) -> bool {
        let is_same = |entry| {
            let now = Self::configured(settings, &self.name, entry).sandbox;
            let sandbox = SandboxSettings { workspace_access: self.sandbox.workspace_access, ..now };
            *entry == self.entry && sandbox == self.sandbox && obstacle(settings, &self.name, entry).is_none()
        };
        !self.is_configured || settings.config.mcp.servers.get(&self.name).is_some_and(is_same)
    }
}
