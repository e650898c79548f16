//! How a tool call looks in an editor or the terminal: its kind, its title, its files and what it changes in them.

use std::path::Path;

use openclaw_acp::agent::schema::{Diff, ToolCall, ToolCallLocation, ToolKind};
use openclaw_policies::display::escape_bounded;
use serde::Deserialize;
use serde_json::Value;

const MAX_TITLE_CHARS: usize = 200;
/// Where an ACP backend's own description of a call is kept, among its arguments.
const DESCRIBED: &str = "_acp";

/// Ours, claude's and codex's.
pub(super) fn kind_of(tool: &str) -> ToolKind {
    match tool {
        "exec" | "Bash" | "exec_command" => ToolKind::Execute,
        "read" | "Read" | "memory_get" => ToolKind::Read,
        "write" | "edit" | "Write" | "Edit" | "NotebookEdit" | "apply_patch" => ToolKind::Edit,
        "Grep" | "Glob" | "memory_search" | "web_search" | "WebSearch" => ToolKind::Search,
        "web_fetch" | "WebFetch" | "browser" => ToolKind::Fetch,
        "Agent" | "Task" | "sessions_spawn" => ToolKind::Think,
        _ => ToolKind::Other,
    }
}

pub fn describe(id: &str, name: &str, arguments: &Value, workspace: &Path) -> ToolCall {
    let described = &arguments[DESCRIBED];
    let kind = ToolKind::deserialize(&described["kind"]).unwrap_or_else(|_| kind_of(name));
    let is_on_files = matches!(kind, ToolKind::Read | ToolKind::Edit | ToolKind::Search);
    let path = first(arguments, &["path", "file_path", "notebook_path"]).filter(|_| is_on_files);

    let mut diffs = Vec::new();
    if let Some(path) = path.filter(|_| kind == ToolKind::Edit && described["diffs"].is_null()) {
        diffs.extend(items(&arguments["edits"]).chain([arguments]).filter_map(|edit| diff(workspace.join(path), edit)));
    }
    diffs.extend(items(&described["diffs"]).filter_map(|it| diff(workspace.join(it["path"].as_str()?), it)));
    diffs.extend(items(&arguments["changes"]).filter(|_| name == "apply_patch").flat_map(|it| patch(workspace, it)));

    let line = |number: &Value| number.as_u64().and_then(|number| u32::try_from(number).ok());
    let place = |it: &Value| Some(ToolCallLocation::new(workspace.join(it["path"].as_str()?)).line(line(&it["line"])));
    let mut locations: Vec<_> = items(&described["locations"]).filter_map(place).collect();
    let named = path.map(|path| ToolCallLocation::new(workspace.join(path)).line(line(&arguments["offset"])));
    for location in named.into_iter().chain(diffs.iter().map(|diff| ToolCallLocation::new(&diff.path))) {
        if locations.iter().all(|known| known.path != location.path) {
            locations.push(location);
        }
    }

    let files = locations.iter().map(|it| it.path.strip_prefix(workspace).unwrap_or(&it.path).to_string_lossy());
    let files = files.collect::<Vec<_>>().join(", ");
    let subject = first(arguments, &["pattern", "query", "url", "description", "task", "action"]).unwrap_or(&files);
    let command = arguments["command"].as_str().filter(|_| kind == ToolKind::Execute);
    let title = command.or(described["title"].as_str()).map_or_else(|| format!("{name} {subject}"), str::to_owned);

    let mut input = arguments.clone();
    if let Some(members) = input.as_object_mut() {
        members.shift_remove(DESCRIBED);
    }
    let call = ToolCall::new(id.to_owned(), escape_bounded(title.trim(), MAX_TITLE_CHARS)).kind(kind);
    call.locations(locations).content(diffs.into_iter().map(Into::into).collect()).raw_input(input)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn first<'a>(value: &'a Value, keys: &[&str]) -> Option<&'a str> {
    keys.iter().find_map(|key| value[key].as_str())
}

fn diff(path: std::path::PathBuf, edit: &Value) -> Option<Diff> {
    let new = first(edit, &["newText", "new_string", "content", "new_source"])?;
    Some(Diff::new(path, new).old_text(first(edit, &["oldText", "old_string"]).map(str::to_owned)))
}

/// One of codex's changes. Its `diff` is the whole file if that is added or deleted, and else unified hunks.
fn patch(workspace: &Path, change: &Value) -> Vec<Diff> {
    let (Some(path), Some(text)) = (change["path"].as_str(), change["diff"].as_str()) else { return Vec::new() };
    let path = workspace.join(change["kind"]["move_path"].as_str().unwrap_or(path));
    match change["kind"]["type"].as_str() {
        Some("add") => return vec![Diff::new(path, text)],
        Some("delete") => return vec![Diff::new(path, "").old_text(text.to_owned())],
        _ => {}
    }
    let mut hunks: Vec<(String, String)> = Vec::new();
    for line in text.split_inclusive('\n') {
        match (line.split_at_checked(1), hunks.last_mut()) {
            (Some(("@", _)), _) => hunks.push(Default::default()),
            (Some(("-", line)), Some((old, _))) => old.push_str(line),
            (Some(("+", line)), Some((_, new))) => new.push_str(line),
            (Some((" ", line)), Some((old, new))) => [old, new].into_iter().for_each(|side| side.push_str(line)),
            _ => {}
        }
    }
    hunks.into_iter().map(|(old, new)| Diff::new(&path, new).old_text(old)).collect()
}
