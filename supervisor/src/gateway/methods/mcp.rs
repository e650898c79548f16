//! The outside MCP servers.

use anyhow::Result;
use openclaw_policies::scopes::Scope;
use serde_json::{Value, json};

use super::{Call, Methods, NoParams};

pub fn register(methods: &mut Methods) {
    // It starts programs, and shows what they printed.
    methods.add("mcp.list", Scope::Admin, list);
}

async fn list(Call { app, .. }: Call, _: NoParams) -> Result<Value> {
    Ok(json!({"servers": crate::mcp::list(&app).await}))
}
