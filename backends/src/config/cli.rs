//! `agents.defaults.cliBackends.<id>`: who runs the turn.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Secret;
use crate::acp::Preset;

/// The built-in claude and codex backends read only `command`, `env` and `modelAliases`, so flags
/// that an old config passed to skip permissions never reach them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CliSettings {
    pub protocol: Option<Protocol>,
    /// The well-known ACP agent that `command` starts, where neither the id nor the command says so.
    pub preset: Option<Preset>,
    /// The ACP session mode to work in.
    pub mode: Option<String>,
    /// Starts a preset even where the workspace holds settings that it would obey.
    pub trust_workspace: bool,
    /// A path, or a name to find on `PATH`.
    pub command: Option<String>,
    pub env: BTreeMap<String, Secret>,
    pub model_aliases: BTreeMap<String, String>,
    /// `{prompt}` and `{sessionId}` are substituted.
    pub args: Vec<String>,
    /// Replaces `args` once there is a conversation to resume.
    pub resume_args: Vec<String>,
    pub input: InputMode,
    /// A longer prompt goes to stdin.
    pub max_prompt_arg_chars: Option<usize>,
    pub output: OutputFormat,
    pub resume_output: Option<OutputFormat>,
    pub model_arg: Option<String>,
    pub session_arg: Option<String>,
    pub session_args: Vec<String>,
    pub session_mode: SessionMode,
    /// Where the output names its conversation; empty means the usual spellings.
    pub session_id_fields: Vec<String>,
    pub system_prompt_arg: Option<String>,
    pub system_prompt_when: SystemPromptWhen,
    pub image_arg: Option<String>,
    pub image_mode: ImageMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Acp,
    Plain,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum InputMode {
    #[default]
    Arg,
    Stdin,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OutputFormat {
    #[default]
    Text,
    Json,
    Jsonl,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SessionMode {
    /// Make up an id for the first turn.
    #[default]
    Always,
    /// Use only an id that the program reported.
    Existing,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SystemPromptWhen {
    #[default]
    First,
    Always,
    Never,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ImageMode {
    /// The flag once for each image.
    #[default]
    Repeat,
    /// The flag once, with the paths joined by commas.
    List,
}

impl CliSettings {
    /// With its preset filled in, if the entry `id` is an ACP agent. An entry with arguments of its own and no
    /// `protocol` was written for the program's plain mode.
    pub(crate) fn for_acp(&self, id: &str) -> Option<Self> {
        let is_implied = self.preset.is_some() || Preset::named(id).is_some() && self.args.is_empty();
        let preset = self.preset.or_else(|| Preset::run_by(self)).or(Preset::named(id));
        let is_acp = self.protocol.map_or(is_implied, |protocol| protocol == Protocol::Acp);
        is_acp.then(|| Self { preset, ..self.clone() })
    }

    /// Whether the program can be told which conversation to continue.
    pub(crate) fn keeps_conversation(&self) -> bool {
        let takes_id = self.session_arg.is_some()
            || !self.session_args.is_empty()
            || !self.resume_args.is_empty()
            || self.args.iter().any(|arg| arg.contains("{sessionId}"));
        takes_id && self.session_mode != SessionMode::None
    }

    pub(crate) fn resolve_model<'a>(&'a self, model: Option<&'a str>) -> Option<&'a str> {
        model.map(|model| self.model_aliases.get(model).map_or(model, String::as_str))
    }
}
