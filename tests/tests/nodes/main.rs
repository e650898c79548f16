//! Nodes: joining, the link, files, the agent's tool and fleets.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod deploy;
mod files;
mod fleets;
mod invoking;
mod joining;
mod link;
mod openclaw;
mod phone;
mod tool;

use openclaw_protocol::WireError;
use openclaw_tests::{Operator, Scene};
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

/// The tool result that the embedded loop last sent to the model.
async fn told(scene: &Scene) -> String {
    let request = scene.model.last_request().await;
    let result = request["messages"].as_array().unwrap().iter().rfind(|message| message["role"] == "tool").unwrap();
    result["content"].as_str().unwrap().to_owned()
}
