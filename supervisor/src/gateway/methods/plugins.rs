//! The plugins, and how they are doing.

use anyhow::Result;
use openclaw_policies::scopes::Scope;
use serde_json::Value;

use super::{Call, Methods, NoParams};
use crate::plugins;

pub fn register(methods: &mut Methods) {
    methods.add("plugins.list", Scope::Read, list);
}

async fn list(Call { app, .. }: Call, _: NoParams) -> Result<Value> {
    let settings = app.settings();
    let report = tokio::task::spawn_blocking(move || plugins::report(&settings)).await?;
    Ok(plugins::with_health(&app, report))
}
