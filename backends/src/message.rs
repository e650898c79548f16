//! Transcript messages, in OpenClaw's JSON shape.

use std::ops::AddAssign;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::{Prompt, ToolOutput};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "camelCase")]
pub enum Message {
    User(UserMessage),
    Assistant(AssistantMessage),
    ToolResult(ToolResultMessage),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UserMessage {
    /// A lone text block is written as a bare string.
    #[serde(serialize_with = "lone_text_as_string", deserialize_with = "string_or_blocks")]
    pub content: Vec<Block>,
    /// Milliseconds since the Unix epoch.
    pub timestamp: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AssistantMessage {
    #[serde(deserialize_with = "string_or_blocks")]
    pub content: Vec<Block>,
    /// Left for the caller, which knows what the config calls it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    pub stop_reason: StopReason,
    /// Only the embedded loop knows it for each message; [`TurnEnd`](crate::TurnEnd) has the total.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    pub timestamp: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolResultMessage {
    pub tool_call_id: String,
    pub tool_name: String,
    #[serde(deserialize_with = "string_or_blocks")]
    pub content: Vec<Block>,
    pub is_error: bool,
    pub timestamp: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Block {
    Text { text: String },
    Thinking { thinking: String },
    Image(Image),
    ToolCall { id: String, name: String, arguments: Value },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    /// Standard base64.
    pub data: String,
    pub mime_type: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StopReason {
    #[default]
    Stop,
    Length,
    ToolUse,
    Error,
    Aborted,
}

/// Tokens. `input` leaves out those that were read from or written to the provider's cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub total_tokens: u64,
}

impl Message {
    /// What a person said, stamped with the present time.
    pub fn user(prompt: Prompt) -> Self {
        let text = Block::Text { text: prompt.text };
        let content = [text].into_iter().chain(prompt.images.into_iter().map(Block::Image)).collect();
        Self::User(UserMessage { content, timestamp: now() })
    }

    /// A reply of text alone, stamped with the present time.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::Assistant(AssistantMessage::new(vec![Block::Text { text: text.into() }], None))
    }

    pub(crate) fn tool_result(id: &str, name: &str, output: ToolOutput) -> Self {
        Self::ToolResult(ToolResultMessage {
            tool_call_id: id.to_owned(),
            tool_name: name.to_owned(),
            content: vec![Block::Text { text: output.text }],
            is_error: output.is_error,
            timestamp: now(),
        })
    }

    pub fn content(&self) -> &[Block] {
        match self {
            Self::User(message) => &message.content,
            Self::Assistant(message) => &message.content,
            Self::ToolResult(message) => &message.content,
        }
    }

    /// The text blocks, joined by newlines.
    pub fn text(&self) -> String {
        let texts = self.content().iter().filter_map(|block| match block {
            Block::Text { text } => Some(text.as_str()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }
}

impl AssistantMessage {
    pub(crate) fn new(content: Vec<Block>, model: Option<String>) -> Self {
        let calls_tool = content.iter().any(|block| matches!(block, Block::ToolCall { .. }));
        let stop_reason = if calls_tool { StopReason::ToolUse } else { StopReason::Stop };
        Self { content, provider: None, model, stop_reason, usage: None, timestamp: now() }
    }
}

impl Image {
    pub(crate) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.mime_type, self.data)
    }
}

impl Usage {
    pub(crate) fn new(input: u64, output: u64, cache_read: u64, cache_write: u64) -> Self {
        let total_tokens = [input, output, cache_read, cache_write].into_iter().fold(0, u64::saturating_add);
        Self { input, output, cache_read, cache_write, total_tokens }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        *self = Self::new(
            self.input.saturating_add(more.input),
            self.output.saturating_add(more.output),
            self.cache_read.saturating_add(more.cache_read),
            self.cache_write.saturating_add(more.cache_write),
        );
    }
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

fn lone_text_as_string<S: Serializer>(content: &[Block], serializer: S) -> Result<S::Ok, S::Error> {
    match content {
        [Block::Text { text }] => text.serialize(serializer),
        blocks => blocks.serialize(serializer),
    }
}

fn string_or_blocks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Block>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a string or a list of content blocks")]
    enum Content {
        Text(String),
        Blocks(Vec<Block>),
    }
    Ok(match Content::deserialize(deserializer)? {
        Content::Text(text) => vec![Block::Text { text }],
        Content::Blocks(blocks) => blocks,
    })
}
