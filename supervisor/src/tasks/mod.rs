//! Work that runs in the background for someone: subagents, jobs and flows.

use std::sync::Arc;

use crate::app::App;
use crate::store::Tx;

pub const COMMANDS: &[crate::inbox::ChatCommand] = &[];

#[derive(Default)]
pub struct Tasks {}

#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
pub struct SubagentSettings {}

pub const TOOLS: &[&dyn crate::tools::Toolset] = &[];

pub fn start(_app: &Arc<App>, _tx: &Tx) -> anyhow::Result<()> {
    Ok(())
}

/// Called in the commit that gives `messages` their outcome.
pub fn settled(
    _app: &Arc<App>,
    _tx: &Tx,
    _messages: &[crate::store::inbox::Received],
    _outcome: &crate::inbox::Outcome,
) -> anyhow::Result<()> {
    Ok(())
}

pub fn max_depth(_settings: &crate::config::Settings) -> u32 {
    1
}

pub fn narrow(_settings: &crate::config::Settings, _agent: &mut crate::config::Agent, _origin: &crate::inbox::Origin) {}
