//! The caller's tools as an MCP server, which claude reaches through its control requests.

use serde_json::{Value, json};

use crate::json::Fields;
use crate::{ToolOutput, ToolSpec};

pub(crate) const SERVER: &str = "openclaw";

/// The caller's name for a tool, if claude's `name` is one of the caller's.
pub(crate) fn own_name<'a>(name: &'a str, tools: &[ToolSpec]) -> Option<&'a str> {
    let name = name.strip_prefix("mcp__")?.strip_prefix(SERVER)?.strip_prefix("__")?;
    tools.iter().any(|tool| tool.name == name).then_some(name)
}

/// Answers anything but a tool call. claude waits for an answer to notifications too.
pub(crate) fn answer(message: &Value, tools: &[ToolSpec]) -> Value {
    let result = match message.text("method") {
        "initialize" => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": SERVER, "version": env!("CARGO_PKG_VERSION")},
        }),
        "tools/list" => {
            let listed = |tool: &ToolSpec| json!({"name": tool.name, "description": tool.description, "inputSchema": tool.schema});
            json!({"tools": tools.iter().map(listed).collect::<Value>()})
        }
        method if method == "ping" || message["id"].is_null() => json!({}),
        _ => {
            let error = json!({"code": -32601, "message": "Method not found"});
            return json!({"mcp_response": {"jsonrpc": "2.0", "id": message["id"], "error": error}});
        }
    };
    reply(&message["id"], result)
}

pub(crate) fn tool_result(id: &Value, output: ToolOutput) -> Value {
    let images =
        output.images.iter().map(|image| json!({"type": "image", "data": image.data, "mimeType": image.mime_type}));
    let content: Value = [json!({"type": "text", "text": output.text})].into_iter().chain(images).collect();
    reply(id, json!({"content": content, "isError": output.is_error}))
}

fn reply(id: &Value, result: Value) -> Value {
    json!({"mcp_response": {"jsonrpc": "2.0", "id": id, "result": result}})
}
