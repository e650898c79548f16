//! What an agent reports while it works.

use std::path::PathBuf;

use agent_client_protocol::UntypedMessage;
use agent_client_protocol::v1::schema::{
    ContentBlock, SessionConfigOptionCategory, SessionNotification, SessionUpdate, ToolCallContent, ToolCallStatus,
    ToolCallUpdate, ToolKind,
};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::Selector;

pub enum Update {
    /// A change of `message` begins another message.
    Text {
        text: String,
        message: Option<String>,
    },
    Thought(String),
    Tool(Box<Report>),
    /// Each step with its status: `pending`, `in_progress` or `completed`.
    Plan(Vec<(String, Value)>),
    Mode(String),
}

/// What is known of one tool call. An update holds only what has changed.
#[derive(Clone, Default)]
pub struct Report {
    pub id: String,
    pub name: Option<String>,
    pub title: Option<String>,
    pub kind: Option<Kind>,
    pub status: Option<Status>,
    pub input: Option<Value>,
    pub output: Option<Value>,
    /// The text of its content: an explanation before the call, and the result after it.
    pub text: Option<String>,
    pub diffs: Vec<Diff>,
    pub locations: Vec<PathBuf>,
    pub meta: Map<String, Value>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Read,
    Edit,
    Delete,
    Move,
    Search,
    Execute,
    Think,
    Fetch,
    SwitchMode,
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Pending,
    Running,
    Completed,
    Failed,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diff {
    pub path: PathBuf,
    pub old_text: Option<String>,
    pub new_text: String,
}

/// `None` for the many kinds that we have no use for, known or not.
pub(super) fn read(notification: UntypedMessage) -> Option<(String, Update)> {
    let params = Some(notification.params).filter(|_| notification.method == "session/update")?;
    let SessionNotification { session_id, update, .. } = serde_json::from_value(params).ok()?;
    let update = match update {
        SessionUpdate::AgentMessageChunk(chunk) => {
            Update::Text { text: text(chunk.content)?, message: chunk.message_id.map(|id| id.to_string()) }
        }
        SessionUpdate::AgentThoughtChunk(chunk) => Update::Thought(text(chunk.content)?),
        SessionUpdate::ToolCall(call) => Update::Tool(report(call.into())),
        SessionUpdate::ToolCallUpdate(update) => Update::Tool(report(update)),
        SessionUpdate::Plan(plan) => {
            Update::Plan(plan.entries.into_iter().map(|entry| (entry.content, json!(entry.status))).collect())
        }
        SessionUpdate::CurrentModeUpdate(update) => Update::Mode(update.current_mode_id.to_string()),
        SessionUpdate::ConfigOptionUpdate(update) => {
            Update::Mode(Selector::among(&update.config_options, SessionConfigOptionCategory::Mode)?.current)
        }
        _ => return None,
    };
    Some((session_id.to_string(), update))
}

fn text(block: ContentBlock) -> Option<String> {
    match block {
        ContentBlock::Text(block) => Some(block.text),
        ContentBlock::ResourceLink(link) => Some(format!("[{}]({})", link.name, link.uri)),
        _ => None,
    }
}

pub(super) fn report(ToolCallUpdate { tool_call_id, fields, meta, .. }: ToolCallUpdate) -> Box<Report> {
    let (mut texts, mut diffs) = (Vec::new(), Vec::new());
    for content in fields.content.unwrap_or_default() {
        match content {
            ToolCallContent::Content(content) => texts.extend(text(content.content)),
            ToolCallContent::Diff(diff) => {
                diffs.push(Diff { path: diff.path, old_text: diff.old_text, new_text: diff.new_text })
            }
            _ => {}
        }
    }
    Box::new(Report {
        id: tool_call_id.to_string(),
        name: fields.name,
        title: fields.title,
        kind: fields.kind.map(|kind| match kind {
            ToolKind::Read => Kind::Read,
            ToolKind::Edit => Kind::Edit,
            ToolKind::Delete => Kind::Delete,
            ToolKind::Move => Kind::Move,
            ToolKind::Search => Kind::Search,
            ToolKind::Execute => Kind::Execute,
            ToolKind::Think => Kind::Think,
            ToolKind::Fetch => Kind::Fetch,
            ToolKind::SwitchMode => Kind::SwitchMode,
            _ => Kind::Other,
        }),
        status: fields.status.map(|status| match status {
            ToolCallStatus::InProgress => Status::Running,
            ToolCallStatus::Completed => Status::Completed,
            ToolCallStatus::Failed => Status::Failed,
            _ => Status::Pending,
        }),
        input: fields.raw_input,
        output: fields.raw_output,
        text: (!texts.is_empty()).then(|| texts.join("\n")),
        diffs,
        locations: fields.locations.unwrap_or_default().into_iter().map(|location| location.path).collect(),
        meta: meta.unwrap_or_default(),
    })
}

impl Report {
    pub fn merge(&mut self, later: Self) {
        self.name = later.name.or(self.name.take());
        self.title = later.title.or(self.title.take());
        self.kind = later.kind.or(self.kind);
        self.status = later.status.or(self.status);
        self.input = later.input.or(self.input.take());
        self.output = later.output.or(self.output.take());
        self.text = later.text.or(self.text.take());
        if !later.diffs.is_empty() {
            self.diffs = later.diffs;
        }
        if !later.locations.is_empty() {
            self.locations = later.locations;
        }
        self.meta.extend(later.meta);
    }
}
