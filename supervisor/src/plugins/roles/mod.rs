//! One file for each thing that a plugin can be, with the methods that it is called by.

pub mod channel;
pub mod commands;
pub mod context;
pub mod hooks;
pub mod login;
pub mod memory;
pub mod models;
pub(super) mod tools;

use std::time::Duration;

use serde_json::{Value, json};

use crate::gate::Asker;

pub const TOOLS: &[&dyn crate::tools::Toolset] = &[&tools::Tools, &memory::Tools];

/// For a call that does some work, and for one that a turn only waits for.
const LONG: Duration = Duration::from_secs(120);
const SHORT: Duration = Duration::from_secs(30);

/// On whose behalf a call is made.
fn caller(Asker { session, origin, run_id, .. }: &Asker) -> Value {
    json!({"agentId": session.key.agent(), "sessionKey": session.key, "runId": run_id, "from": origin.who(),
        "isOwner": origin.is_owner()})
}
