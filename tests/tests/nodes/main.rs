//! Nodes: joining, the link, files, the agent's tool and fleets.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod deploy;
mod files;
mod fleets;
mod invoking;
mod joining;
mod openclaw;
mod phone;
mod tool;

use openclaw_protocol::WireError;
use openclaw_tests::Operator;
use serde_json::{Value, json};

/// The node's payload.
async fn invoke(operator: &mut Operator, node: &str, command: &str, params: Value) -> Result<Value, WireError> {
    let request = json!({"nodeId": node, "command": command, "params": params, "timeoutMs": 100_000});
    Ok(operator.try_call("node.invoke", request).await?["payload"].take())
}

fn cause(result: Result<Value, WireError>) -> String {
    let error = result.unwrap_err();
    error.cause().map_or_else(|| error.message.clone(), str::to_owned)
}
