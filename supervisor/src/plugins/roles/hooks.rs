//! Hooks. A plugin's is one entry among `hooks.internal.entries`, and so has their queue and their rules.

use std::sync::Arc;

use anyhow::{Result, bail};
use openclaw_channels::plugin::VERSION;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::SHORT;
use crate::app::App;
use crate::config::parse_json5;
use crate::home::Home;
use crate::hooks::{HooksSettings, Subscription};
use crate::plugins::manifest::FILE;
use crate::plugins::{Plugin, service, shelf};

pub(in crate::plugins) const METHOD: &str = "hook";
const GUARD: &str = "agent:before-tool";

/// `block` has no default: an answer that does not say "no" is a veto.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::plugins) struct Ruling {
    block: bool,
    block_reason: Option<String>,
}

pub fn register(plugin: &Plugin, hooks: &mut HooksSettings) {
    subscribe(plugin.id(), plugin.manifest.hooks.clone(), hooks);
}

/// For a plugin whose manifest cannot be used. Unless that shows it to be no guard, it gets a hook that vetoes all.
pub fn register_broken(home: &Home, id: &str, hooks: &mut HooksSettings) -> bool {
    let declared = || {
        let text = std::fs::read_to_string(home.state.join(shelf::FOLDER).join(id).join(FILE)).ok()?;
        let manifest = parse_json5(&text).ok().filter(|it| it["id"] == id && it["protocol"] == VERSION)?;
        Option::<Vec<Subscription>>::deserialize(&manifest["hooks"]).ok().map(Option::unwrap_or_default)
    };
    let may_guard = declared().is_none_or(|events| events.iter().any(|event| ["agent", GUARD].contains(&&*event.0)));
    if may_guard {
        subscribe(id, vec![Subscription(GUARD.into())], hooks);
    } else {
        hooks.internal.entries.retain(|name, _| name.strip_prefix("plugin:") != Some(id));
    }
    may_guard
}

fn subscribe(id: &str, events: Vec<Subscription>, hooks: &mut HooksSettings) {
    if !events.is_empty() {
        let hook = hooks.internal.entries.entry(format!("plugin:{id}")).or_default();
        (hook.plugin, hook.events) = (Some(id.to_owned()), events);
    }
}

pub async fn run(app: &Arc<App>, id: &str, event: &Value) -> Result<()> {
    if !app.settings().plugins.contains_key(id) {
        bail!("its manifest cannot be read. Install it again, or run `openclaw-supervisor plugins disable {id}`");
    }
    if event["type"] != "agent" || event["action"] != "before-tool" {
        return service::call::<IgnoredAny>(app, id, METHOD, event.clone(), SHORT).await.map(drop);
    }
    match service::call(app, id, METHOD, event.clone(), SHORT).await? {
        Ruling { block: false, .. } => Ok(()),
        Ruling { block_reason, .. } => bail!(service::shown(block_reason.as_deref().unwrap_or("it gave no reason"))),
    }
}
