//! What passes between a gateway and a node.

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const REQUEST_EVENT: &str = "node.invoke.request";
pub const CANCEL_EVENT: &str = "node.invoke.cancel";
pub const RESULT_METHOD: &str = "node.invoke.result";
pub const PROGRESS_METHOD: &str = "node.invoke.progress";
pub const EVENT_METHOD: &str = "node.event";
/// Our own `node.event`, whose payload is a [`NodeState`].
pub const STATE_EVENT: &str = "node.state";

/// A node's own answer that it did not do what was asked.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(default)]
#[error("{message}")]
pub struct NodeError {
    pub code: String,
    pub message: String,
}

impl NodeError {
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new("INVALID_REQUEST", message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new("UNAVAILABLE", message)
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InvokeRequest {
    pub id: String,
    pub node_id: String,
    pub command: String,
    #[serde(default, rename = "paramsJSON")]
    pub params_json: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InvokeResult {
    pub id: String,
    pub node_id: String,
    pub ok: bool,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub payload: Value,
    #[serde(default, rename = "payloadJSON", skip_serializing_if = "Option::is_none")]
    pub payload_json: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<NodeError>,
}

impl InvokeResult {
    pub fn new(id: String, node_id: String, result: Result<Value, NodeError>) -> Self {
        let (payload_json, error) = match result {
            Ok(payload) => (Some(payload.to_string()), None),
            Err(error) => (None, Some(error)),
        };
        Self { id, node_id, ok: error.is_none(), payload: Value::Null, payload_json, error }
    }

    pub fn into_result(self) -> Result<Value, NodeError> {
        match (self.ok, self.payload_json) {
            (false, _) => Err(self.error.unwrap_or_else(|| NodeError::unavailable("it failed, with no reason given"))),
            (true, None) => Ok(self.payload),
            (true, Some(text)) => serde_json::from_str(&text)
                .map_err(|error| NodeError::unavailable(format!("the node's answer is not JSON: {error}"))),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InvokeProgress {
    pub invoke_id: String,
    pub node_id: String,
    #[serde(default)]
    pub seq: u64,
    pub chunk: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InvokeCancel {
    pub invoke_id: String,
    pub node_id: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NodeEvent {
    pub event: String,
    #[serde(default, rename = "payloadJSON")]
    pub payload_json: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeState {
    /// It is about to stop, and should be given no new sessions.
    pub draining: bool,
    /// Work that has no invocation or stream open, which the gateway cannot count itself.
    pub background: u32,
    /// How often it pings.
    pub ping_seconds: u32,
}
