//! Hooks. A plugin's is one entry among `hooks.internal.entries`, and so has their queue and their rules.

use std::sync::Arc;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::SHORT;
use crate::app::App;
use crate::hooks::HooksSettings;
use crate::plugins::{Plugin, service};

pub(in crate::plugins) const METHOD: &str = "hook";

/// `block` has no default: an answer that does not say "no" is a veto.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::plugins) struct Ruling {
    block: bool,
    block_reason: Option<String>,
}

pub fn register(plugin: &Plugin, hooks: &mut HooksSettings) {
    if !plugin.manifest.hooks.is_empty() {
        let hook = hooks.internal.entries.entry(format!("plugin:{}", plugin.id())).or_default();
        (hook.plugin, hook.events) = (Some(plugin.id().to_owned()), plugin.manifest.hooks.clone());
    }
}

pub async fn run(app: &Arc<App>, id: &str, event: &Value) -> Result<()> {
    if event["type"] != "agent" || event["action"] != "before-tool" {
        return service::call::<IgnoredAny>(app, id, METHOD, event.clone(), SHORT).await.map(drop);
    }
    match service::call(app, id, METHOD, event.clone(), SHORT).await? {
        Ruling { block: false, .. } => Ok(()),
        Ruling { block_reason, .. } => bail!(service::shown(block_reason.as_deref().unwrap_or("it gave no reason"))),
    }
}
