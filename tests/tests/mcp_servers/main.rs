//! Outside MCP servers: the protocol's reference server, and one that is awkward on purpose.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod awkward;
mod reference;

use openclaw_tests::{Operator, Scene};
use serde_json::Value;

/// What the embedded loop's model was given as the result of a call that needs no approval.
async fn call(scene: &Scene, operator: &mut Operator, call: &str) -> String {
    let reply = operator.ask(&format!("CALL: {call}")).await;
    assert!(reply.starts_with("RESULT"), "{reply}");
    let request = scene.model.last_request().await;
    let result = request["messages"].as_array().unwrap().iter().rfind(|message| message["role"] == "tool").unwrap();
    result["content"].as_str().unwrap().to_owned()
}

/// The outside tools that the embedded loop's model is offered now.
async fn offered(scene: &Scene, operator: &mut Operator) -> Vec<Value> {
    operator.ask("hello").await;
    let request = scene.model.last_request().await;
    let tools = request["tools"].as_array().unwrap().iter().map(|tool| tool["function"].clone());
    tools.filter(|tool| tool["name"].as_str().unwrap().contains("__")).collect()
}

async fn names(scene: &Scene, operator: &mut Operator) -> Vec<String> {
    offered(scene, operator).await.iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
}
