//! Work that starts on an event: hooks, webhooks and mail.

mod builtin;
mod events;
mod globs;
pub mod inbound;
mod mail;
mod program;
mod queue;
mod settings;
mod template;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
pub use builtin::bootstrap_files;
pub use events::{
    Event, after_tool, before_tool, before_turn, command, received, sent, session_changed, settled, shutdown,
};
pub use mail::ImapSettings;
use parking_lot::Mutex;
use serde_json::{Value, json};
pub use settings::{HooksSettings, Subscription};
use tokio::sync::Notify;

use crate::app::App;
use crate::config::{KeyPath, Settings};
use crate::inbox::Origin;
use crate::schedule::heartbeat;
use crate::store::Tx;

#[derive(Default)]
pub struct Hooks {
    /// Each wakes the task that serves one hook.
    bells: Mutex<HashMap<String, Arc<Notify>>>,
    /// How each hook or mailbox last did.
    health: Mutex<HashMap<String, String>>,
}

pub fn start(app: &Arc<App>, tx: &Tx) -> Result<()> {
    queue::resume(app, tx)?;
    events::startup(app, tx);
    let app = app.clone();
    tx.after_commit(move || app.spawn(mail::follow_config(app.clone())));
    Ok(())
}

/// Every hook, webhook and mailbox, whether it is on or not.
pub fn list(app: &App) -> Value {
    let (settings, health) = (app.settings(), app.hooks.health.lock().clone());
    let (config, mut rows) = (&settings.config.hooks, Vec::new());
    let mut add = |name: &str, kind: &str, events: Vec<String>, state: Result<(), String>| {
        let last = health.get(name).filter(|_| state.is_ok());
        rows.push(json!({"name": name, "kind": kind, "events": events, "enabled": state.is_ok(), "note": state.as_ref().err().or(last)}));
    };
    let unset = builtin::NAMES.into_iter().filter(|name| !config.internal.entries.contains_key(*name));
    for name in unset {
        add(name, "built-in", builtin::events(name), Err("not in hooks.internal.entries".into()));
    }
    for (name, hook) in &config.internal.entries {
        let (kind, events) = match &hook.prompt {
            _ if builtin::NAMES.contains(&name.as_str()) => ("built-in", builtin::events(name)),
            _ if hook.plugin.is_some() => ("plugin", hook.events.iter().map(|event| event.0.clone()).collect()),
            Some(_) => ("prompt", hook.events.iter().map(|event| event.0.clone()).collect()),
            None => ("program", hook.events.iter().map(|event| event.0.clone()).collect()),
        };
        let is_on = config.internal.enabled && hook.enabled;
        add(name, kind, events, if is_on { hook.check(&settings, name) } else { Err("switched off".into()) });
    }
    if config.enabled {
        let post = |path: &str| vec![format!("POST {}/{path}", config.base_path())];
        for name in ["wake", "agent"] {
            add(name, "webhook", post(name), config.check_shared());
        }
        for (index, mapping) in config.all_mappings().iter().enumerate() {
            add(&mapping.name(index), "webhook", post(mapping.path().unwrap_or("*")), mapping.check(&settings, index));
        }
    }
    for (name, path, account) in mail::accounts(&settings) {
        add(&format!("imap:{name}"), "mail", vec![account.place()], account.check(&settings, &path));
    }
    json!({"hooks": rows})
}

/// What is set in `hooks` or a heartbeat and stays off, and why.
pub fn warnings(settings: &Settings) -> Vec<(KeyPath, String)> {
    let (config, mut found) = (&settings.config.hooks, Vec::new());
    let mut note = |path: KeyPath, state: Result<(), String>| {
        found.extend(
            state.err().filter(|_| settings.unusable(&path).is_none()).map(|why| (path, format!("stays off: {why}"))),
        );
    };
    for (name, hook) in config.internal.on() {
        note(KeyPath::dotted("hooks.internal.entries").child(name), hook.check(settings, name));
    }
    if config.enabled {
        if config.mappings.iter().all(|mapping| mapping.secret.is_none()) {
            note(KeyPath::dotted("hooks.enabled"), config.check_shared());
        }
        for (index, mapping) in config.mappings.iter().enumerate() {
            note(KeyPath::dotted("hooks.mappings").child(index), mapping.check(settings, index));
        }
    }
    for (_, path, account) in mail::accounts(settings) {
        let state = account.check(settings, &path);
        note(path, state);
    }
    if config.token.is_some() && config.token.as_ref() == settings.config.gateway.auth.secret() {
        found.push((
            KeyPath::dotted("hooks.token"),
            "is the gateway's own, which lets every sender administer it".into(),
        ));
    }
    for agent in settings.agents.values().filter(|_| !settings.chats.accounts.is_empty()) {
        let beat = heartbeat::of(settings, &agent.id);
        if let Some(Err(problem)) = beat.map(|beat| beat.recipient(settings).address(settings, &Origin::config())) {
            let owner =
                if agent.entry.heartbeat.is_some() { agent.path.clone() } else { KeyPath::dotted("agents.defaults") };
            found.push((owner.child("heartbeat"), format!("its news has nowhere to go: {problem}")));
        }
    }
    found
}
