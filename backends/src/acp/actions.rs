//! What a reported tool call would do. A title is often the model's own description, so it never stands for a command,
//! unless the agent is known to put exactly that there.

use std::path::{Path, PathBuf};

use openclaw_acp::client::{Kind, Report};
use serde_json::Value;

use super::Preset;
use crate::claude::mcp::{SERVER, own_name};
use crate::codex::shell;
use crate::json::Fields;
use crate::{Action, ToolSpec, claude};

pub(super) fn action(preset: Option<Preset>, call: &Report, cwd: &Path) -> Action {
    let input = call.input.as_ref().unwrap_or(&Value::Null);
    let is_gemini = |tool: &str| preset == Some(Preset::Gemini) && call.id.split("__").next() == Some(tool);
    let action = match call.kind {
        _ if preset == Some(Preset::Claude) => Some(claude::actions::action(&name(call), input, cwd)),
        _ if call.meta.contains_key("is_mcp_tool_call") => None,
        _ if is_gemini("write_todos") || is_gemini("update_topic") => Some(Action::Plan),
        _ if is_gemini("google_web_search") => Some(Action::Search),
        Some(Kind::Execute) if preset == Some(Preset::Gemini) => gemini_command(call, cwd),
        Some(Kind::Execute) => command(input, cwd),
        // It names no folder, and refuses any outside the workspace.
        Some(Kind::Search) if preset == Some(Preset::Gemini) => Some(Action::Read { paths: vec![cwd.to_owned()] }),
        Some(Kind::Read | Kind::Search) => paths(call, cwd).map(|paths| Action::Read { paths }),
        Some(Kind::Edit | Kind::Delete | Kind::Move) => {
            paths(call, cwd).map(|paths| Action::write(paths, &change(call)))
        }
        Some(Kind::Fetch) => {
            input["url"].as_str().or(call.title.as_deref()).map(|url| Action::Fetch { url: url.into() })
        }
        Some(Kind::Think) => Some(Action::Plan),
        Some(Kind::SwitchMode | Kind::Other) | None => None,
    };
    action.unwrap_or(Action::Unknown)
}

/// The agent's name for the tool, or else its kind.
pub(super) fn name(call: &Report) -> String {
    let kind = || serde_json::json!(call.kind).as_str().unwrap_or("other").to_owned();
    call.name.clone().unwrap_or_else(kind)
}

/// Whether it calls one of the caller's tools, which is judged and recorded when it arrives as such.
pub(super) fn is_ours(call: &Report, tools: &[ToolSpec]) -> bool {
    let is_listed = |said: &Value, server: &str, tool: &str| {
        said[server] == SERVER && tools.iter().any(|listed| said[tool] == *listed.name)
    };
    let title = call.title.as_deref().filter(|_| matches!(call.kind, None | Some(Kind::Other)));
    call.name.as_deref().or(title).is_some_and(|name| own_name(name, tools).is_some())
        || call.meta.get("gemini-cli").is_some_and(|said| is_listed(&said["mcp"], "server_name", "tool_name"))
        || call.meta.contains_key("is_mcp_tool_call")
            && call.input.as_ref().is_some_and(|input| is_listed(input, "server", "tool"))
}

fn command(input: &Value, cwd: &Path) -> Option<Action> {
    let command = match &input["command"] {
        _ if !input["args"].is_null() || !input["env"].is_null() => return None,
        Value::String(script) => script.clone(),
        Value::Array(words) => shlex::try_join(words.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?).ok()?,
        _ => return None,
    };
    let folder = input.first_text(&["cwd", "workdir", "dir_path", "directory"]);
    let cwd = folder.map_or(Some(cwd.to_owned()), |folder| absolute(folder.as_ref(), cwd))?;
    Some(Action::Exec { command: shell::script(&command), cwd })
}

/// The title is the command, and the explanation begins with its folder.
fn gemini_command(call: &Report, cwd: &Path) -> Option<Action> {
    let explanation = call.text.as_deref()?;
    let cwd = match explanation.trim_end_matches(" [background]").strip_prefix("[in ") {
        Some(rest) => {
            let (folder, _) = rest.split_once(']').filter(|(_, description)| !description.contains(']'))?;
            absolute(folder.as_ref(), cwd)?
        }
        None => explanation.starts_with("[current working directory ").then(|| cwd.to_owned())?,
    };
    Some(Action::Exec { command: call.title.clone()?, cwd })
}

fn paths(call: &Report, cwd: &Path) -> Option<Vec<PathBuf>> {
    let named = call.locations.iter().chain(call.diffs.iter().map(|diff| &diff.path));
    let mut paths = named.map(|path| absolute(path, cwd)).collect::<Option<Vec<_>>>()?;
    paths.sort();
    paths.dedup();
    (!paths.is_empty()).then_some(paths)
}

/// An agent may or may not expand `~`.
fn absolute(path: &Path, cwd: &Path) -> Option<PathBuf> {
    (!path.to_string_lossy().starts_with('~')).then(|| cwd.join(path))
}

/// A diff holds whole files, so the lines that both begin and end with are left out.
fn change(call: &Report) -> String {
    let mut preview = String::new();
    for diff in &call.diffs {
        let [old, new]: [Vec<_>; 2] =
            [diff.old_text.as_deref().unwrap_or_default(), &diff.new_text].map(|text| text.lines().collect());
        let head = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
        let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(old, new)| old == new).count();
        for (mark, lines) in [('-', old), ('+', new)] {
            preview.extend(lines[head..lines.len() - tail].iter().map(|line| format!("{mark}{line}\n")));
        }
    }
    preview
}
