//! Work that starts on an event: hooks, webhooks and mail.

use std::sync::Arc;

use crate::app::App;
use crate::store::Tx;

#[derive(Default)]
pub struct Hooks {}

#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
pub struct HooksSettings {}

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

/// Runs before the gate decides. An error is a veto, with its reason.
pub async fn before_tool(_asker: &crate::gate::Asker, _call: &crate::gate::Call) -> Result<(), String> {
    Ok(())
}

pub fn after_tool(_asker: &crate::gate::Asker, _call: &crate::gate::Call, _outcome: &str) {}
