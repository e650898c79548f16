//! What a session has chosen for itself, in place of its agent's settings.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::Agent;
use crate::inbox::Profile;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Setup {
    /// An editor's folder, or that of a binding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<PathBuf>,
    /// Where in the workspace it works: a subagent's git worktree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subfolder: Option<PathBuf>,
    /// Of a session that an editor began: its folder as it names it, which may be on another machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub editor_folder: Option<PathBuf>,
    /// A node's name, id or label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// An editor's servers by name, each shaped as an entry of `mcp.servers`.
    #[serde(skip_serializing_if = "serde_json::Map::is_empty")]
    pub mcp_servers: serde_json::Map<String, Value>,
    /// Of a subagent: the other agents that it works for without being let into its own agent's home and memory.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lent_to: Vec<String>,
    /// What `/think` chose.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<String>,
    /// What `/verbose` chose in one of OpenClaw's clients. Only they read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verbose: Option<Verbosity>,
}

/// Whether tool calls are shown, and their results too.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verbosity {
    Off,
    #[default]
    On,
    Full,
}

impl Setup {
    /// For a turn on this machine. An editor's folder was judged by its real path, so a link in its place is refused.
    pub fn check_unmoved(&self) -> anyhow::Result<()> {
        let moved = |folder: &&PathBuf| !folder.canonicalize().is_ok_and(|real| real == **folder);
        match self.editor_folder.as_ref().and(self.workspace.as_ref()).filter(moved) {
            Some(folder) => {
                anyhow::bail!("{} is gone or has moved. Open the session in the editor again.", folder.display())
            }
            None => Ok(()),
        }
    }

    /// A guest gets none of it.
    pub fn apply(&self, agent: &mut Agent, profile: &Profile) {
        if *profile != Profile::Owner {
            return;
        }
        if let Some(workspace) = &self.workspace {
            agent.workspace.clone_from(workspace);
            agent.entry.workspace = Some(workspace.to_string_lossy().into_owned());
        }
        agent.entry.node = self.node.clone().or(agent.entry.node.take());
    }
}
