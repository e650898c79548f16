//! Looking after the supervisor itself.

use anyhow::{Context, Result};
use openclaw_node::logs::{self, Query};
use openclaw_policies::scopes::Scope;
use serde_json::{Value, json};

use super::{Call, Methods};

pub fn register(methods: &mut Methods) {
    methods.add("logs.tail", Scope::Admin, tail);
}

async fn tail(call: Call, query: Query) -> Result<Value> {
    let path = call.app.settings().home.log();
    let tail = tokio::task::spawn_blocking(move || logs::tail(&path, query)).await?;
    Ok(json!(tail.context("cannot read the log")?))
}
