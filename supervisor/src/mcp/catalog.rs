//! A server's tools in a form that every provider accepts. One bad name or schema would fail each request.

use std::collections::HashSet;

use openclaw_backends::ToolSpec;
use openclaw_node::head_and_tail;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::Spec;

/// No tool of ours has it in its name.
pub(super) const SEPARATOR: &str = "__";
/// Providers take 64 characters, and claude puts `mcp__openclaw__` in front.
const MAX_NAME: usize = 49;
const MAX_PREFIX: usize = 30;
const MAX_TOOLS: usize = 200;
const MAX_DESCRIPTION_CHARS: usize = 2000;
const MAX_SCHEMA_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Listed {
    pub spec: ToolSpec,
    /// The server's name for it.
    pub own_name: String,
    /// `spec.name` before it was cut short, which is how a policy may know it.
    pub whole_name: String,
}

pub(super) fn read(server: &Spec, tools: Vec<rmcp::model::Tool>) -> Vec<Listed> {
    let (prefix, mut taken, mut listed) = (prefix(&server.name), HashSet::new(), Vec::new());
    for tool in tools.into_iter().filter(|tool| server.entry.offers(&tool.name)) {
        let schema = schema((*tool.input_schema).clone());
        let whole_name = format!("{prefix}{SEPARATOR}{}", fragment(&tool.name, "tool"));
        let mut name = whole_name.clone();
        if name.len() > MAX_NAME || taken.contains(&name.to_lowercase()) {
            name.truncate(MAX_NAME - 7);
            name = format!("{name}-{}", hex::encode(&Sha256::digest(tool.name.as_bytes())[..3]));
        }
        let fits = listed.len() < MAX_TOOLS && schema.to_string().len() <= MAX_SCHEMA_BYTES;
        if !fits || !taken.insert(name.to_lowercase()) {
            tracing::warn!("the MCP tool {name} is left out: it is too large, a repeat, or past the first {MAX_TOOLS}");
            continue;
        }
        let description = tool.description.as_deref().or(tool.title.as_deref()).unwrap_or(&tool.name);
        let description = head_and_tail(description, MAX_DESCRIPTION_CHARS).into_owned();
        listed.push(Listed {
            spec: ToolSpec { name, description, schema },
            own_name: tool.name.into_owned(),
            whole_name,
        });
    }
    listed
}

/// What its tools' names begin with. It holds no separator, so no server's tool can pass for another's.
pub(super) fn prefix(server: &str) -> String {
    let mut prefix = fragment(server, "mcp");
    prefix.truncate(MAX_PREFIX);
    let prefix = prefix.split('_').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_");
    // The CLIs show our own tools under these.
    if ["mcp", "openclaw"].contains(&prefix.to_lowercase().as_str()) { prefix + "-server" } else { prefix }
}

/// As OpenClaw makes it, so that its tool policies keep their meaning.
fn fragment(name: &str, fallback: &str) -> String {
    let name = name.trim().replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("{fallback}-{name}") }
}

/// Providers want a plain object at the top. The server still checks what is left out here.
fn schema(mut schema: Map<String, Value>) -> Value {
    let mut properties = schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    for key in ["anyOf", "oneOf", "allOf", "not", "enum", "$schema"] {
        let branches = schema.shift_remove(key).unwrap_or_default();
        for more in branches.as_array().into_iter().flatten().filter_map(|branch| branch["properties"].as_object()) {
            for (name, property) in more {
                properties.entry(name).or_insert_with(|| property.clone());
            }
        }
    }
    schema.insert("type".into(), json!("object"));
    schema.insert("properties".into(), properties.into());
    schema.into()
}
