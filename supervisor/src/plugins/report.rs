//! Which plugins there are, what each offers and asks for, and how it is doing.

use serde_json::{Value, json};

use super::{Entry, Manifest, Plugin, shelf};
use crate::app::App;
use crate::chats::{self, AccountState};
use crate::config::Settings;

/// As far as the files and the config tell.
pub fn report(settings: &Settings) -> Value {
    let one = |id: String| {
        let enabled = settings.written("plugins.entries")[&id]["enabled"].as_bool();
        let off = settings.config.plugins.why_off(&id, enabled, shelf::is_installed(&settings.home, &id));
        let (mut row, state, note) = match shelf::read(&settings.home, &id, Entry::default()) {
            Err(error) => (json!({"id": id}), "broken", Some(format!("{error:#}"))),
            Ok(plugin) if off.is_some() => (describe(&plugin), "off", off.map(str::to_owned)),
            Ok(plugin) if !plugin.manifest.has_service() && settings.written("channels")[&id].is_null() => {
                (describe(&plugin), "off", Some(format!("there is no channels.{id}")))
            }
            Ok(plugin) => (describe(&plugin), "on", None),
        };
        (row["enabled"], row["state"], row["note"]) = (json!(state == "on"), json!(state), json!(note));
        row
    };
    json!({"plugins": shelf::ids(&settings.home).into_iter().map(one).collect::<Value>()})
}

/// With the state of its worst process in place of "on".
pub fn with_health(app: &App, mut report: Value) -> Value {
    let (settings, accounts) = (app.settings(), chats::health(app));
    for row in report["plugins"].as_array_mut().into_iter().flatten().filter(|row| row["enabled"] == true) {
        let Some(plugin) = row["id"].as_str().and_then(|id| settings.plugins.get(id)) else { continue };
        let own = accounts.iter().filter(|account| account.channel == plugin.id());
        let states = own.map(|account| match account.state {
            AccountState::Healthy => ("running", None),
            AccountState::Connecting => ("starting", account.last_error.clone()),
            AccountState::Unhealthy => ("failed", account.last_error.clone()),
        });
        let rank = |(state, _): &(&str, _)| ["idle", "running", "starting", "failed"].iter().position(|it| it == state);
        if let Some((state, note)) = states.chain([app.plugins.state(plugin.id())]).max_by_key(rank) {
            (row["state"], row["note"]) = (json!(state), json!(note));
        }
    }
    report
}

pub fn describe(Plugin { manifest, folder, .. }: &Plugin) -> Value {
    let (id, needs) = (&manifest.id, &manifest.sandbox);
    let with = |fixed: &[String], keys: &[String]| -> Vec<String> {
        fixed.iter().cloned().chain(keys.iter().map(|key| format!("what you set as {key}"))).collect()
    };
    json!({
        "id": id,
        "name": manifest.name.as_ref().unwrap_or(id),
        "version": manifest.version,
        "description": manifest.description,
        "origin": if folder.is_some() { "installed" } else { "bundled" },
        "rootDir": folder.as_ref().map(|folder| folder.to_string_lossy()),
        "offers": offers(manifest),
        "secrets": manifest.secrets,
        "read": with(&needs.read, &needs.read_from),
        "write": with(&needs.write, &needs.write_from),
        "hosts": with(&needs.hosts, &needs.hosts_from),
    })
}

fn offers(manifest: &Manifest) -> Vec<String> {
    let mut offers = Vec::from_iter(manifest.channel.iter().map(|_| "channel".to_owned()));
    offers.extend(manifest.models.iter().map(|model| format!("model {}/{}", manifest.id, model.id)));
    offers.extend(manifest.tools.iter().map(|tool| format!("tool {}", manifest.tool_name(&tool.name))));
    offers.extend(manifest.hooks.iter().map(|event| format!("hook {}", event.0)));
    offers.extend(manifest.commands.iter().map(|command| format!("command /{}", command.name)));
    offers.extend(manifest.context.then(|| "context".to_owned()));
    offers.extend(manifest.memory.then(|| "memory".to_owned()));
    offers
}
