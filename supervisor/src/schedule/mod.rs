//! Work that starts by the clock: jobs and the heartbeat.

use std::sync::Arc;

use crate::app::App;
use crate::store::Tx;

#[derive(Default)]
pub struct Schedule {}

#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
pub struct CronSettings {}

#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
pub struct HeartbeatSettings {}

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
