//! A session's life: its choices, its resets, and its end in the archive.

pub mod archive;
mod expiry;
pub mod export;
mod setup;
pub mod upkeep;

use std::sync::Arc;

use anyhow::Result;
pub use expiry::has_expired;
use openclaw_backends::Thinking;
use openclaw_protocol::WireError;
use openclaw_protocol::session_key::SessionKey;
use serde_json::json;
pub use setup::{Setup, Verbosity};

use crate::agents::choice;
use crate::app::App;
use crate::events::Topic;
use crate::store::Tx;
use crate::store::sessions::{self, Session};
use crate::{clock, inbox};

/// Whether it is one in which nobody talks.
pub fn is_unattended(key: &SessionKey) -> bool {
    key.as_str().split(':').skip(2).any(|part| matches!(part, "cron" | "hook" | "subagent" | "heartbeat"))
}

/// Stops what the session is doing and starts a fresh conversation.
pub fn reset(app: &Arc<App>, tx: &Tx, session: &mut Session, reason: &'static str) -> Result<()> {
    inbox::stop(app, tx, &session.key, None)?;
    sessions::reset(tx, session, reason)?;
    announce(app, tx, session, reason);
    Ok(())
}

/// `None` goes back to the agent's own model.
pub fn set_model(app: &Arc<App>, tx: &Tx, session: &mut Session, name: Option<&str>) -> Result<()> {
    let settings = app.settings();
    let agent = settings.agent(session.key.agent())?;
    let chosen = name.map(|name| choice::named(&settings, agent, name)).transpose().map_err(WireError::invalid)?;
    session.model = chosen.map(|choice| choice.name());
    sessions::save_choices(tx, session)?;
    announce(app, tx, session, "patch");
    Ok(())
}

/// `None` goes back to the agent's own level.
pub fn set_thinking(app: &Arc<App>, tx: &Tx, session: &mut Session, word: Option<&str>) -> Result<()> {
    let level = word.map(str::parse::<Thinking>).transpose().map_err(|it| WireError::invalid(format!("{it}.")))?;
    session.setup.thinking = level.map(|level| level.to_string());
    sessions::save_choices(tx, session)?;
    announce(app, tx, session, "patch");
    Ok(())
}

pub fn announce(app: &Arc<App>, tx: &Tx, session: &Session, reason: &'static str) {
    crate::hooks::session_changed(app, tx, session, reason);
    let (app, key, id) = (app.clone(), session.key.clone(), session.uuid.clone());
    tx.after_commit(move || {
        let change = || json!({"sessionKey": key, "sessionId": id, "reason": reason, "ts": clock::now()});
        app.events.emit(Topic::SessionsChanged, change);
    });
}
