//! codex's tool items: what each would do, and how it reads in a transcript.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::TOOL_PREFIX;
use super::shell::script;
use crate::json::Fields;
use crate::{Action, ToolCall, ToolOutput};

const COMMAND: &str = "exec_command";
const PATCH: &str = "apply_patch";

/// The name and arguments of an item that is a tool call.
pub(super) fn call(item: &Value) -> Option<(&str, Value)> {
    match item.text("type") {
        "commandExecution" => Some((COMMAND, json!({"command": script(item.text("command")), "cwd": item["cwd"]}))),
        "fileChange" => Some((PATCH, json!({"changes": item["changes"]}))),
        "dynamicToolCall" => Some((item.text("tool").trim_start_matches(TOOL_PREFIX), item["arguments"].clone())),
        _ => None,
    }
}

pub(super) fn output(item: &Value) -> ToolOutput {
    let text = match item.text("type") {
        "commandExecution" => item.text("aggregatedOutput").to_owned(),
        _ => item.block_text("contentItems"),
    };
    let is_error = item["status"] != "completed" || item["success"] == false;
    ToolOutput { is_error, ..ToolOutput::ok(if text.is_empty() { format!("({})", item.text("status")) } else { text }) }
}

pub(super) fn command_request(params: &Value) -> ToolCall {
    let cwd = PathBuf::from(params.text("cwd"));
    // The other kinds feed a running program or open the network, which no command line describes.
    let is_plain = matches!(params.text("kind"), "" | "command") && params["networkApprovalContext"].is_null();
    let action = match params["command"].as_str() {
        Some(command) if is_plain && cwd.is_absolute() => Action::Exec { command: script(command), cwd },
        _ => Action::Unknown,
    };
    let id = params.first_text(&["approvalId", "itemId"]).unwrap_or_default().to_owned();
    ToolCall {
        id,
        name: COMMAND.to_owned(),
        input: json!({"command": params["command"], "cwd": params["cwd"]}),
        action,
    }
}

/// The request names no files: `changes` come from the item that announced it.
pub(super) fn patch_request(params: &Value, changes: Value) -> ToolCall {
    let input = json!({"changes": changes});
    let (mut paths, mut diff) = (Vec::new(), String::new());
    for change in input.list("changes") {
        paths.push(PathBuf::from(change.text("path")));
        paths.extend(change["kind"]["move_path"].as_str().map(PathBuf::from));
        diff += &format!("{} {}\n{}", change["kind"].text("type"), change.text("path"), change.text("diff"));
    }
    let is_known = !paths.is_empty() && paths.iter().all(|path| path.is_absolute()) && params["grantRoot"].is_null();
    let action = if is_known { Action::write(paths, &diff) } else { Action::Unknown };
    ToolCall { id: params.text("itemId").to_owned(), name: PATCH.to_owned(), input, action }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_that_does_not_say_what_it_does_is_unknown() {
        assert_eq!(patch_request(&json!({"itemId": "i"}), Value::Null).action, Action::Unknown);
        assert_eq!(
            command_request(&json!({"kind": "writeStdin", "command": "ls", "cwd": "/w"})).action,
            Action::Unknown
        );
    }
}
