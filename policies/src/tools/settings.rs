//! The `tools` section of the config.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::WebSettings;
use crate::ExecSettings;
use crate::senders::SenderList;

/// `tools`, global or of one agent.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolsSettings {
    pub profile: Option<Profile>,
    pub allow: Vec<String>,
    pub also_allow: Vec<String>,
    pub deny: Vec<String>,
    /// By `provider` or `provider/model`.
    pub by_provider: BTreeMap<String, ToolLayer>,
    /// By `channel:<channel>:<id>`, `id:<id>`, `e164:<phone>`, `username:<handle>`, `name:<name>` or `*`.
    pub tools_by_sender: BTreeMap<String, ToolLayer>,
    pub subagents: NestedLayer,
    /// Every agent is sandboxed, so this layer always applies.
    pub sandbox: NestedLayer,
    pub elevated: ElevatedSettings,
    pub fs: FsSettings,
    pub web: WebSettings,
    pub sessions: SessionsSettings,
    pub exec: ExecSettings,
}

impl ToolsSettings {
    /// `fs.workspaceOnly` for an agent whose own section is `agent`. Either section can set it.
    pub fn workspace_only(&self, agent: Option<&Self>) -> bool {
        self.fs.workspace_only || agent.is_some_and(|agent| agent.fs.workspace_only)
    }
}

/// A base set of tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    Minimal,
    Coding,
    Messaging,
    Full,
}

/// One narrowing of the tools. Lists hold names, `group:` names and `*` wildcards.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolLayer {
    pub profile: Option<Profile>,
    /// If not empty, only these pass.
    pub allow: Vec<String>,
    /// Adds to this layer's `profile` and `allow`, never to another layer's.
    pub also_allow: Vec<String>,
    pub deny: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NestedLayer {
    pub tools: ToolLayer,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ElevatedSettings {
    pub enabled: Option<bool>,
    /// By channel. When absent, only owners qualify.
    pub allow_from: Option<BTreeMap<String, SenderList>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FsSettings {
    pub workspace_only: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct SessionsSettings {
    pub visibility: Option<Visibility>,
}

/// Which sessions an agent's session tools can see, from the fewest to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Visibility {
    #[serde(rename = "self")]
    Own,
    Tree,
    Agent,
    All,
}
