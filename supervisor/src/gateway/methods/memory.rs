//! The `memory` methods.

use anyhow::Result;
use openclaw_memory::Query;
use openclaw_policies::scopes::Scope;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Methods};
use crate::memory::{self, Handle};

pub fn register(methods: &mut Methods) {
    methods.add("memory.search", Scope::Read, search);
    methods.add("memory.status", Scope::Read, |call, Upkeep { agent_id, probe, .. }| async move {
        open(&call, agent_id).await?.1.status(probe).await
    });
    methods.add("memory.index", Scope::Write, |call, Upkeep { agent_id, force, .. }| async move {
        open(&call, agent_id).await?.1.index(force).await
    });
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Upkeep {
    agent_id: Option<String>,
    probe: bool,
    force: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Search {
    agent_id: Option<String>,
    query: String,
    max_results: Option<usize>,
    min_score: Option<f32>,
}

async fn open(call: &Call, agent: Option<String>) -> Result<(String, Handle)> {
    let settings = call.app.settings();
    let id = &agent.map_or(Ok(settings.default_agent()), |id| settings.agent(&id))?.id;
    Ok((id.clone(), memory::open(&call.app, id).await?))
}

async fn search(call: Call, Search { agent_id, query, max_results, min_score }: Search) -> Result<Value> {
    let (agent, handle) = open(&call, agent_id).await?;
    let mut found = handle.search(&call.app, Query { text: query, max_results, min_score, kind: None }).await?;
    found["agentId"] = json!(agent);
    found["provider"] = json!(handle.provider());
    Ok(found)
}
