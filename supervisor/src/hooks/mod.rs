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

/// Called in the commit that accepts a message.
pub fn received(_app: &Arc<App>, _tx: &Tx, _message: &crate::store::inbox::Received) {}

/// Called in the commit that carried out the chat command `name`, which has no slash.
pub fn command(
    _app: &Arc<App>,
    _tx: &Tx,
    _session: &crate::store::sessions::Session,
    _origin: &crate::inbox::Origin,
    _name: &str,
) {
}

/// Called in the commit that changed a session, and after the change.
pub fn session_changed(_app: &Arc<App>, _tx: &Tx, _session: &crate::store::sessions::Session, _reason: &str) {}

pub fn before_turn(_asker: &crate::gate::Asker) {}

/// Called in the commit that takes a row off the outbox. `sent` has the id of its last message, or why it was given up.
pub fn sent(
    _app: &Arc<App>,
    _tx: &Tx,
    _route: &crate::inbox::Route,
    _row: crate::store::outbox::OutboxId,
    _parcel: &crate::delivery::Parcel,
    _sent: &Result<Option<String>, String>,
) -> anyhow::Result<()> {
    Ok(())
}

/// Gives the hooks on `gateway:shutdown` two seconds.
pub async fn shutdown(_app: &Arc<App>) {}

/// Further files for the system prompt, relative to the workspace. Lists folders, so it blocks.
pub fn bootstrap_files(_settings: &crate::config::Settings, _agent: &crate::config::Agent) -> Vec<String> {
    Vec::new()
}

/// What is set in `hooks`, `cron` or a heartbeat and stays off, and why.
pub fn warnings(_settings: &crate::config::Settings) -> Vec<(crate::config::KeyPath, String)> {
    Vec::new()
}

/// `plugins`, of which OpenClaw's mail watcher is the one that has a counterpart here.
#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
pub struct PluginSettings {}
