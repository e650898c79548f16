//! The three kinds of JSON text frame.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::WireError;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
pub enum Frame {
    #[serde(rename = "req")]
    Request(Request),
    #[serde(rename = "res")]
    Response(Response),
    #[serde(rename = "event")]
    Event(Event),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub id: String,
    pub method: String,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub params: Value,
}

/// One request can get two of these: `agent` first says that it was accepted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Response {
    pub id: String,
    pub ok: bool,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub payload: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<WireError>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub event: String,
    #[serde(default)]
    pub payload: Value,
    /// Counts a connection's broadcasts from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
}

impl Frame {
    pub fn response(id: &str, result: Result<Value, WireError>) -> Self {
        let (payload, error) = match result {
            Ok(payload) => (payload, None),
            Err(error) => (Value::Null, Some(error)),
        };
        Self::Response(Response { id: id.to_owned(), ok: error.is_none(), payload, error })
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).expect("frames hold only strings, numbers and JSON values")
    }
}

impl Response {
    pub fn into_result(self) -> Result<Value, WireError> {
        match self.error {
            None if self.ok => Ok(self.payload),
            error => Err(error.unwrap_or_else(|| WireError::unavailable("the request failed, with no reason given"))),
        }
    }
}
