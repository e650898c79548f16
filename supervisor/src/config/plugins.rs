//! `plugins.entries`, as far as it is about plugins that have a manifest. Only those that the config names are read.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::document::Document;
use super::{Config, KeyPath, Secrets};
use crate::chats::ChatSettings;
use crate::home::Home;
use crate::plugins::{self, Active, Entry, shelf};

/// Returns the plugins that are on, whose models and hooks join `config`. In `channels`, the section of each channel
/// that is a plugin gets a `plugin` key, and is disabled if the plugin is off.
///
/// One whose manifest cannot be read stays off, with its channel.
pub fn load(
    document: &mut Document,
    config: &mut Config,
    channels: &mut Value,
    home: &Home,
    wanted: Secrets,
    warnings: &mut Vec<String>,
) -> Result<Active> {
    let keys =
        |section: &Value| section.as_object().map(|it| it.keys().cloned().collect::<Vec<_>>()).unwrap_or_default();
    let ids = BTreeSet::from_iter([keys(&document.root["plugins"]["entries"]), keys(channels)].concat());
    let mut active = Active::new();
    for id in ids {
        let (path, channel_path) = (plugins::entry_path(&id), KeyPath::dotted("channels").child(&id));
        let (has_manifest, program) = (shelf::has(home, &id), &channels[&id]["plugin"]);
        if !has_manifest && program.is_null() {
            continue;
        }
        if !has_manifest && program["command"].is_null() {
            return Err(document.error(&channel_path.child("plugin").child("command"), "expected the plugin's program"));
        }
        document.ignored.retain(|ignored| *ignored != path);
        let entry: Entry = document.section(&path)?;
        let off = config.plugins.why_off(&id, entry.enabled, shelf::is_installed(home, &id));
        let mut section = channels.get_mut(&id).and_then(Value::as_object_mut);
        if let Some(why) = off {
            if let Some(section) = section {
                section.entry("plugin").or_insert(json!({}));
                if section.insert("enabled".into(), json!(false)) != Some(json!(false)) {
                    warnings.push(document.remark(&channel_path, format!("stays off with its plugin: {why}")));
                }
            }
            continue;
        }
        if !has_manifest {
            continue;
        }
        let plugin = match shelf::read(home, &id, entry) {
            Ok(plugin) => plugin,
            Err(error) => {
                let may_guard = plugins::hooks::register_broken(home, &id, &mut config.hooks);
                let veto = if may_guard { ", and as it may be a guard, no tool runs" } else { "" };
                let fix = format!("Install it again, or run `openclaw-supervisor plugins disable {id}`");
                let problem = format!("the plugin stays off{veto}: {error:#}. {fix}");
                warnings.push(document.remark(&path, &problem));
                if let Some(section) = section {
                    section.entry("plugin").or_insert(json!({}));
                    document.broken.push((channel_path, problem));
                }
                continue;
            }
        };
        if wanted != Secrets::Trial {
            plugin.manifest.remember_secrets(&plugin.entry.config());
            plugin.entry.env.iter().for_each(|(name, value)| crate::mcp::remember_secret(name, value));
        }
        if let Some(section) = section.as_mut().filter(|_| plugin.manifest.channel.is_some()) {
            section.entry("plugin").or_insert(json!({}));
        }
        if !plugin.manifest.models.is_empty() && config.models.providers.contains_key(&id) {
            warnings.push(document.remark(&path, format!("its models are hidden by models.providers.{id}")));
        }
        plugins::models::register(&plugin, &mut config.models.providers);
        plugins::hooks::register(&plugin, &mut config.hooks);
        active.insert(id, Arc::new(plugin));
    }
    Ok(active)
}

/// Masks the secrets of the plugins' accounts, and ties each account to its plugin as that now is.
pub fn adopt(active: &Active, chats: &mut ChatSettings, wanted: Secrets) {
    for account in chats.accounts.values_mut() {
        if let Some((plugin, settings)) = active.get(&account.channel).zip(account.plugin.as_mut()) {
            if wanted != Secrets::Trial {
                plugin.manifest.remember_secrets(&account.setup.config);
            }
            let Entry { env, sandbox, .. } = &plugin.entry;
            let mut hasher = DefaultHasher::new();
            (&plugin.revision, env, &sandbox.read, &sandbox.write, &sandbox.hosts).hash(&mut hasher);
            settings.revision = hasher.finish();
        }
    }
}
