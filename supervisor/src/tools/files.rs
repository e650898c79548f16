//! `read`, `write` and `edit`, with OpenClaw's arguments.

use anyhow::Result;
use openclaw_backends::{ToolOutput, ToolSpec};
use serde_json::{Value, json};

use super::Done;
use crate::gate::Call;

pub fn specs() -> [ToolSpec; 3] {
    let spec = |name: &str, description: &str, required: &[&str], properties: Value| ToolSpec {
        name: name.into(),
        description: description.into(),
        schema: json!({"type": "object", "required": required, "properties": properties}),
    };
    let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
    let edit =
        json!({"type": "object", "required": ["oldText", "newText"], "properties": {"oldText": text, "newText": text}});
    [
        spec(
            "read",
            "Reads a text file, from line `offset`.",
            &["path"],
            json!({"path": text, "offset": number, "limit": number}),
        ),
        spec("write", "Creates or replaces a file.", &["path", "content"], json!({"path": text, "content": text})),
        spec(
            "edit",
            "Replaces text in a file. Each oldText must occur exactly once.",
            &["path", "edits"],
            json!({"path": text, "edits": {"type": "array", "items": edit}}),
        ),
    ]
}

pub fn parse(name: &str, mut arguments: Value) -> Result<Call> {
    // The older form of `edit` makes one replacement.
    if name == "edit" && arguments.get("edits").is_none() && arguments.get("oldText").is_some() {
        arguments["edits"] = json!([arguments]);
    }
    Ok(Call::File { op: super::arguments(json!({name: arguments}))? })
}

pub fn report(text: String) -> (Done, String) {
    (Done { output: ToolOutput::ok(text), blocked: Vec::new() }, "done".to_owned())
}
