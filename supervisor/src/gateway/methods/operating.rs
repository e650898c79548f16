//! Looking after the supervisor itself.

use anyhow::{Context, Result, ensure};
use openclaw_node::logs::{self, Query};
use openclaw_policies::scopes::Scope;
use openclaw_protocol::WireError;
use serde_json::{Value, json};

use super::{Call, Methods, NoParams};
use crate::backup::swap;

/// For the answer to get out before the connection is dropped.
const LAST_WORD: std::time::Duration = std::time::Duration::from_millis(250);

pub fn register(methods: &mut Methods) {
    methods.add("logs.tail", Scope::Admin, tail);
    methods.add("backup.apply", Scope::Admin, apply);
}

async fn tail(call: Call, query: Query) -> Result<Value> {
    let path = call.app.settings().home.log();
    let tail = tokio::task::spawn_blocking(move || logs::tail(&path, query)).await?;
    Ok(json!(tail.context("cannot read the log")?))
}

/// Starts again, on the restore that `restore` has got ready in our state folder.
async fn apply(call: Call, _: NoParams) -> Result<Value> {
    let nothing =
        "no restore is waiting in this supervisor's state folder; run `openclaw-supervisor restore` on its machine";
    ensure!(swap::is_pending(&call.app.settings().home), WireError::invalid(nothing));
    let app = call.app.clone();
    call.app.spawn(async move {
        tokio::time::sleep(LAST_WORD).await;
        app.restart.notify_one();
    });
    Ok(json!({"ok": true}))
}
