//! Programs from outside that add a channel, a model provider, tools, hooks, chat commands, context or a memory.
//!
//! `manifest` is what a plugin declares, `process` the one way in which it runs, and `roles` what it is asked.

pub mod check;
pub mod install;
mod manifest;
mod process;
mod report;
mod roles;
mod schema;
mod service;
mod settings;
pub mod shelf;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub use manifest::Manifest;
pub use report::{describe, report, with_health};
pub use roles::{TOOLS, channel, commands, context, hooks, login, memory, models};
pub use service::Services;
pub use settings::{Entry, PluginSettings, is_built_in};

use crate::config::{KeyPath, Settings};
use crate::inbox::{Origin, Profile};

/// The plugins that are on, by id.
pub type Active = BTreeMap<String, Arc<Plugin>>;

/// A plugin with its settings. Its processes are replaced when any of this changes.
#[derive(Clone, PartialEq)]
pub struct Plugin {
    pub manifest: Manifest,
    /// `None` for one whose manifest is part of the supervisor.
    pub folder: Option<PathBuf>,
    /// Changes with each installation.
    pub revision: String,
    pub entry: Entry,
}

impl Plugin {
    pub fn id(&self) -> &str {
        &self.manifest.id
    }

    /// A plugin holds the owner's data and credentials, so others get to use it only if the owner says so.
    fn is_open_to(&self, origin: &Origin) -> bool {
        self.entry.guests || origin.profile() == Profile::Owner
    }
}

pub fn entry_path(id: &str) -> KeyPath {
    KeyPath::dotted("plugins.entries").child(id)
}

/// The settings that keep a plugin that is on from starting.
pub fn warnings(settings: &Settings) -> Vec<(KeyPath, String)> {
    let mut found = Vec::new();
    for (id, plugin) in settings.plugins.iter().filter(|(id, _)| settings.unusable(&entry_path(id)).is_none()) {
        let Plugin { manifest, entry, .. } = &**plugin;
        let own =
            manifest.has_service().then(|| (entry_path(id).child("config"), &manifest.config_schema, entry.config()));
        let accounts = settings.chats.accounts.values().filter(|account| account.channel == *id);
        let accounts =
            accounts.zip(std::iter::repeat(&manifest.channel).map_while(Option::as_ref)).map(|(account, channel)| {
                (KeyPath::dotted("channels").child(id), &channel.config_schema, account.setup.config.clone())
            });
        for (path, schema, config) in own.into_iter().chain(accounts) {
            if let Err(fault) = schema.check_settings(&config) {
                let remark = format!("the plugin {id} cannot start: {}", fault.problem);
                found.push((KeyPath([path.0, fault.keys].concat()), remark));
            }
        }
    }
    let slot = settings.config.plugins.memory_slot();
    if slot.is_some() && memory::backend(settings).is_none() {
        let remark = "names no memory plugin that is on, so only the notes are searched";
        found.push((KeyPath::dotted("plugins.slots.memory"), remark.to_owned()));
    }
    found
}
