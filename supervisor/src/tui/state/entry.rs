//! One thing in the conversation.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use openclaw_acp::agent::schema::{Diff, Plan, ToolCallContent, ToolKind};
use openclaw_node::head_and_tail;
use serde_json::Value;
use similar::TextDiff;

use crate::clock::Millis;
use crate::editors::bridge::plan::is_planning;
use crate::editors::bridge::tool_calls::describe;
use crate::tui::draw::Look;
use crate::tui::draw::text::Row;

const MAX_TOOL_CHARS: usize = 100_000;
const CONTEXT_LINES: usize = 2;
/// After this, a coarser diff will do.
const DIFF_TIME: Duration = Duration::from_millis(50);

pub enum Content {
    Person {
        text: String,
        from: Option<String>,
    },
    /// Markdown.
    Said(String),
    Thought(String),
    /// Of a command that the person gave.
    Output(String),
    Tool(Box<Tool>),
    Plan(Plan),
    Note(String),
    Problem(String),
}

pub struct Entry {
    content: Content,
    /// When it was made, if it is in no transcript. It is then kept when that is loaded again.
    pub local_at: Option<Millis>,
    drawn: Option<(Look, Vec<Row>)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    Running,
    Done,
    Failed,
}

pub struct Tool {
    pub id: String,
    pub title: String,
    pub is_command: bool,
    /// As JSON, unless the title or the diff says it all.
    pub arguments: Option<String>,
    /// Lines that begin with `+`, `-` or a space, and headings that begin with `@` or `*`.
    pub diff: String,
    pub output: String,
    pub progress: Progress,
    /// The name and arguments of a call that changes the agent's plan.
    pub planning: Option<(String, Value)>,
}

impl Entry {
    pub fn new(content: Content, local_at: Option<Millis>) -> Self {
        Self { content, local_at, drawn: None }
    }

    pub fn content(&self) -> &Content {
        &self.content
    }

    pub fn content_mut(&mut self) -> &mut Content {
        self.drawn = None;
        &mut self.content
    }

    pub fn rows(&mut self, look: Look, draw: fn(&Content, Look) -> Vec<Row>) -> &[Row] {
        self.drawn.take_if(|(drawn_as, _)| *drawn_as != look);
        &self.drawn.get_or_insert_with(|| (look, draw(&self.content, look))).1
    }
}

impl Tool {
    pub fn new(id: &str, name: &str, arguments: &Value, workspace: &Path) -> Self {
        let name = name.strip_prefix("mcp__openclaw__").unwrap_or(name);
        let call = describe(id, name, arguments, workspace);
        let diffs =
            call.content.iter().filter_map(|it| if let ToolCallContent::Diff(diff) = it { Some(diff) } else { None });
        let mut diff = unified(&diffs.collect::<Vec<_>>(), workspace);
        if let Some(patch) = arguments["input"].as_str().filter(|_| name == "apply_patch") {
            let is_frame = |line: &str| matches!(line.trim(), "*** Begin Patch" | "*** End Patch");
            diff.extend(patch.split_inclusive('\n').filter(|line| !is_frame(line)));
        }
        let is_command = call.kind == ToolKind::Execute && arguments["command"].is_string();
        let is_told = !diff.is_empty() || is_command && arguments["command"] == call.title.as_str();
        Self {
            id: id.to_owned(),
            title: call.title,
            is_command,
            arguments: call.raw_input.filter(|_| !is_told).map(|input| bounded(&format!("{input:#}"))),
            diff: bounded(&diff),
            output: String::new(),
            progress: Progress::Running,
            planning: is_planning(name).then(|| (name.to_owned(), arguments.clone())),
        }
    }

    pub fn finish(&mut self, output: &str, is_error: bool) {
        (self.output, self.progress) = (bounded(output), if is_error { Progress::Failed } else { Progress::Done });
    }
}

fn bounded(text: &str) -> String {
    head_and_tail(text, MAX_TOOL_CHARS).into_owned()
}

fn unified(diffs: &[&Diff], workspace: &Path) -> String {
    let has_several_files = diffs.iter().any(|diff| diff.path != diffs[0].path);
    let (mut text, mut last_path) = (String::new(), None);
    for diff in diffs {
        // An edit's texts need not end where their lines do.
        let lines = [diff.old_text.as_deref().unwrap_or_default(), &diff.new_text].map(|it| Vec::from_iter(it.lines()));
        let changes = TextDiff::configure().timeout(DIFF_TIME).diff_slices(&lines[0], &lines[1]);
        for hunk in changes.grouped_ops(CONTEXT_LINES) {
            if last_path.replace(&diff.path) == Some(&diff.path) {
                text.push_str("@@\n");
            } else if has_several_files {
                let _ = writeln!(text, "@@ {}", diff.path.strip_prefix(workspace).unwrap_or(&diff.path).display());
            }
            for change in hunk.iter().flat_map(|operation| changes.iter_changes(operation)) {
                let _ = writeln!(text, "{}{}", change.tag(), change.value());
            }
        }
    }
    text
}
