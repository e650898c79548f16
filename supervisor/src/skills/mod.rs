//! `SKILL.md` folders: which ones an agent has, and how it learns of them.

use std::sync::Arc;

use crate::app::App;
use crate::store::Tx;

pub const COMMANDS: &[crate::inbox::ChatCommand] = &[];

#[derive(Default)]
pub struct Skills {}

#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
pub struct SkillsSettings {}

pub fn start(_app: &Arc<App>, _tx: &Tx) -> anyhow::Result<()> {
    Ok(())
}

/// The folders of the skills that this agent's sandbox may read.
pub fn readable(
    _settings: &crate::config::Settings,
    _agent: &crate::config::Agent,
    _profile: &crate::inbox::Profile,
) -> Vec<std::path::PathBuf> {
    Vec::new()
}

/// The variables that the config gives this agent's skills.
pub fn environment(
    _settings: &crate::config::Settings,
    _agent: &crate::config::Agent,
    _profile: &crate::inbox::Profile,
) -> std::collections::BTreeMap<String, String> {
    std::collections::BTreeMap::new()
}
