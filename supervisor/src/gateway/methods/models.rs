//! The `models` methods.

use anyhow::Result;
use openclaw_policies::scopes::Scope;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Methods, NoParams};
use crate::models::catalogue;

pub fn register(methods: &mut Methods) {
    methods.add("models.list", Scope::Read, list);
    methods.add("models.status", Scope::Read, |call, _: NoParams| async move {
        Ok(json!({"resting": call.app.models.health.describe()}))
    });
    methods.add("models.reset", Scope::Admin, |call, _: NoParams| async move {
        Ok(json!({"cleared": call.app.models.health.reset()}))
    });
    methods.add("models.set", Scope::Admin, |call, wish: catalogue::Set| async move {
        tokio::task::spawn_blocking(move || catalogue::set(&call.app.settings(), &wish)).await?
    });
    methods.add("models.scan", Scope::Admin, |call, wish: catalogue::Scan| async move {
        catalogue::scan(&call.app.settings(), &call.app.models.tokens, &wish).await
    });
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct List {
    agent_id: Option<String>,
}

async fn list(call: Call, params: List) -> Result<Value> {
    let settings = call.app.settings();
    let agent = params.agent_id.map(|id| settings.agent(&id)).transpose()?;
    Ok(catalogue::list(&settings, agent.unwrap_or(settings.default_agent())))
}
