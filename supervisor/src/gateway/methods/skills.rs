//! The `skills` methods.

use anyhow::{Result, ensure};
use openclaw_policies::scopes::Scope;
use openclaw_protocol::WireError;
use serde::Deserialize;
use serde_json::Value;

use super::{Call, Methods, parse};
use crate::config::{Agent, Settings};
use crate::redact;
use crate::skills::{self, install};

pub fn register(methods: &mut Methods) {
    methods.add("skills.status", Scope::Read, status);
    methods.add("skills.install", Scope::Admin, install);
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Whose {
    agent_id: Option<String>,
}

impl Whose {
    fn agent(self, settings: &Settings) -> Result<&Agent, WireError> {
        self.agent_id.map_or(Ok(settings.default_agent()), |id| settings.agent(&id))
    }
}

async fn status(Call { app, .. }: Call, whose: Whose) -> Result<Value> {
    let settings = app.settings();
    tokio::task::spawn_blocking(move || Ok(skills::report(&settings, &app.machine, whose.agent(&settings)?))).await?
}

async fn install(call: Call, params: Value) -> Result<Value> {
    let (settings, order) = (call.app.settings(), parse::<install::Order>("skills.install", params.clone())?);
    let agent = parse::<Whose>("skills.install", params)?.agent(&settings)?;
    let is_definite = order.source.starts_with(['/', '~']) || order.source.contains(':');
    ensure!(is_definite, WireError::invalid("source must be an absolute path on the supervisor's machine, or a URL"));
    let installed = install::install(&settings, agent, order).await;
    Ok(installed.map_err(|error| WireError::invalid(redact::text(&format!("{error:#}"))))?)
}
