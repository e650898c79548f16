//! Transcript messages, in OpenClaw's JSON shape.

use std::ops::AddAssign;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::de::value::SeqAccessDeserializer;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::json::Fields;
use crate::{Api, Prompt, ToolOutput};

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
    /// Left for the caller: the id of the backend that ran the turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api: Option<Api>,
    /// For each block, what the model that wrote it must be handed back along with it, or null.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub signatures: Vec<Value>,
    pub stop_reason: StopReason,
    /// Only the embedded loop knows it for each message; [`TurnEvent::Usage`](crate::TurnEvent::Usage) tells of every call.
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

/// A file that a model is shown: a picture, or where it takes them a PDF or a video.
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
        Self::User(UserMessage { content: text_and_images(prompt.text, prompt.images), timestamp: now() })
    }

    /// A reply of text alone, stamped with the present time.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::Assistant(AssistantMessage::new(vec![Block::Text { text: text.into() }], None))
    }

    pub(crate) fn tool_result(id: &str, name: &str, output: ToolOutput) -> Self {
        Self::ToolResult(ToolResultMessage {
            tool_call_id: id.to_owned(),
            tool_name: name.to_owned(),
            content: text_and_images(output.text, output.images),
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

    pub(crate) fn content_mut(&mut self) -> &mut [Block] {
        match self {
            Self::User(message) => &mut message.content,
            Self::Assistant(message) => &mut message.content,
            Self::ToolResult(message) => &mut message.content,
        }
    }

    pub(crate) fn images(&self) -> impl Iterator<Item = &Image> {
        self.content().iter().filter_map(|block| if let Block::Image(image) = block { Some(image) } else { None })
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
        Self { content, model, stop_reason, timestamp: now(), ..Self::default() }
    }
}

impl Image {
    pub fn is_picture(&self) -> bool {
        self.mime_type.starts_with("image/")
    }

    pub(crate) fn is_pdf(&self) -> bool {
        self.mime_type == "application/pdf"
    }

    /// As a content block of Anthropic's.
    pub(crate) fn anthropic_block(&self) -> Value {
        let source = serde_json::json!({"type": "base64", "media_type": self.mime_type, "data": self.data});
        serde_json::json!({"type": if self.is_pdf() { "document" } else { "image" }, "source": source})
    }

    pub(crate) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.mime_type, self.data)
    }
}

impl Usage {
    pub(crate) fn new(input: u64, output: u64, cache_read: u64, cache_write: u64) -> Self {
        let total_tokens = [input, output, cache_read, cache_write].into_iter().fold(0, u64::saturating_add);
        Self { input, output, cache_read, cache_write, total_tokens }
    }

    /// Anthropic's counts are running totals, and a later report leaves out those that are unchanged.
    pub(crate) fn with_anthropic(self, report: &Value) -> Self {
        Self::new(
            self.input.max(report.count("input_tokens")),
            self.output.max(report.count("output_tokens")),
            self.cache_read.max(report.count("cache_read_input_tokens")),
            self.cache_write.max(report.count("cache_creation_input_tokens")),
        )
    }

    /// What this has more than `counted`.
    #[must_use]
    pub fn beyond(self, counted: Self) -> Self {
        Self::new(
            self.input.saturating_sub(counted.input),
            self.output.saturating_sub(counted.output),
            self.cache_read.saturating_sub(counted.cache_read),
            self.cache_write.saturating_sub(counted.cache_write),
        )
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

fn text_and_images(text: String, images: Vec<Image>) -> Vec<Block> {
    [Block::Text { text }].into_iter().chain(images.into_iter().map(Block::Image)).collect()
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

/// An untagged enum would copy the content and format an error, for each message of each turn's history.
fn string_or_blocks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Block>, D::Error> {
    struct Content;
    impl<'de> Visitor<'de> for Content {
        type Value = Vec<Block>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a string or a list of content blocks")
        }

        fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
            Ok(vec![Block::Text { text: text.to_owned() }])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, blocks: A) -> Result<Self::Value, A::Error> {
            Vec::deserialize(SeqAccessDeserializer::new(blocks))
        }
    }
    deserializer.deserialize_any(Content)
}
