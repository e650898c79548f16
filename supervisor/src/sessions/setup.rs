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
    /// What `/think` chose.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<String>,
}

impl Setup {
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
