//! The `openai-completions` wire format.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use uuid::Uuid;

use super::http;
use crate::events::Events;
use crate::failure::model_failure;
use crate::json::Fields;
use crate::{AssistantMessage, Block, Endpoint, Failure, FailureKind, Message, StopReason, ToolSpec, TurnEvent, Usage};

pub(super) struct Completions {
    pub endpoint: Endpoint,
    pub model: String,
    pub system_prompt: String,
    pub tools: Vec<ToolSpec>,
}

/// The reply so far. It outlives the request, so that an interrupted one keeps its text.
#[derive(Default)]
pub(super) struct Reply {
    text: String,
    /// By stream index. Some providers number every call 0, and tell them apart by id alone.
    calls: BTreeMap<u64, Vec<Call>>,
    stop_reason: Option<StopReason>,
    usage: Option<Usage>,
}

#[derive(Default)]
struct Call {
    id: String,
    name: String,
    arguments: String,
}

impl Completions {
    pub async fn stream(&self, messages: &[Message], reply: &mut Reply, events: &Events) -> Result<(), Failure> {
        let mut stream = http::post(&self.endpoint, "/chat/completions", &self.request(messages)).await?;
        while let Some(data) = stream.next().await? {
            if data == "[DONE]" {
                stream.finish().await;
                return Ok(());
            }
            let chunk: Value = serde_json::from_str(&data)
                .map_err(|error| model_failure(FailureKind::Other, &format!("its stream held broken JSON: {error}")))?;
            if !chunk["error"].is_null() {
                return Err(http::refusal(&self.endpoint, chunk["error"]["code"].as_u64(), &chunk));
            }
            reply.add(&chunk, events).await;
        }
        match reply.stop_reason {
            Some(_) => Ok(()),
            None => {
                Err(model_failure(FailureKind::Unreachable, "the response ended before a whole reply was streamed"))
            }
        }
    }

    fn request(&self, messages: &[Message]) -> Value {
        let system = (!self.system_prompt.is_empty()).then(|| json!({"role": "system", "content": self.system_prompt}));
        let mut body = json!({"model": self.model, "stream": true, "stream_options": {"include_usage": true}});
        let mut wire: Vec<Value> = system.into_iter().collect();
        // A tool message holds only text, and nothing may stand between two of them.
        let is_result = |message: &Message| matches!(message, Message::ToolResult(_));
        for run in messages.chunk_by(|a, b| is_result(a) && is_result(b)) {
            wire.extend(run.iter().map(wire_message));
            let images: Vec<_> = run.iter().filter(|it| is_result(it)).flat_map(Message::images).cloned().collect();
            if !images.is_empty() {
                wire.push(wire_message(&Message::user(crate::Prompt { text: String::new(), images })));
            }
        }
        body["messages"] = wire.into();
        // OpenAI refuses an empty list.
        if !self.tools.is_empty() {
            body["tools"] = self.tools.iter().map(wire_tool).collect();
        }
        if let Some(limit) = self.endpoint.max_tokens {
            // OpenAI's newer models refuse the old name, which is the only one that many other servers know.
            let is_openai = self.endpoint.base_url.starts_with("https://api.openai.com/");
            body[if is_openai { "max_completion_tokens" } else { "max_tokens" }] = limit.get().into();
        }
        body
    }
}

impl Reply {
    async fn add(&mut self, chunk: &Value, events: &Events) {
        let (choice, usage) = (&chunk["choices"][0], &chunk["usage"]);
        if usage.is_object() {
            let cached = usage["prompt_tokens_details"].count("cached_tokens");
            let input = usage.count("prompt_tokens").saturating_sub(cached);
            self.usage = Some(Usage::new(input, usage.count("completion_tokens"), cached, 0));
        }
        match choice.text("finish_reason") {
            "" => {}
            "length" => self.stop_reason = Some(StopReason::Length),
            _ => self.stop_reason = Some(StopReason::Stop),
        }

        let delta = &choice["delta"];
        for part in delta.list("tool_calls") {
            let calls = self.calls.entry(part.count("index")).or_default();
            let id = part.text("id");
            if calls.last().is_none_or(|call| !id.is_empty() && id != call.id) {
                let id = if id.is_empty() { format!("call_{}", Uuid::new_v4().simple()) } else { id.to_owned() };
                calls.push(Call { id, ..Call::default() });
            }
            if let Some(call) = calls.last_mut() {
                if call.name.is_empty() {
                    part["function"].text("name").clone_into(&mut call.name);
                }
                call.arguments.push_str(part["function"].text("arguments"));
            }
            events.activity();
        }
        if let Some(thought) = delta.first_text(&["reasoning_content", "reasoning"]) {
            events.send(TurnEvent::Thinking(thought.to_owned())).await;
        }
        if let Some(text) = delta.first_text(&["content", "refusal"]) {
            events.send(TurnEvent::TextDelta(text.to_owned())).await;
            self.text.push_str(text);
        }
    }

    /// Calls that were still being written must not run.
    pub fn abort(&mut self) {
        self.calls.clear();
        self.stop_reason = Some(StopReason::Aborted);
    }

    pub fn into_message(self, model: &str) -> AssistantMessage {
        let text = (!self.text.is_empty()).then_some(Block::Text { text: self.text });
        let calls = self.calls.into_values().flatten().map(|Call { id, name, arguments }| {
            let arguments = match arguments.trim() {
                "" => json!({}),
                written => serde_json::from_str(written).unwrap_or_else(|_| written.into()),
            };
            Block::ToolCall { id, name, arguments }
        });
        let message = AssistantMessage::new(text.into_iter().chain(calls).collect(), Some(model.to_owned()));
        let cut_short = self.stop_reason.filter(|reason| *reason != StopReason::Stop);
        AssistantMessage { stop_reason: cut_short.unwrap_or(message.stop_reason), usage: self.usage, ..message }
    }
}

fn wire_tool(tool: &ToolSpec) -> Value {
    json!({"type": "function", "function": {"name": tool.name, "description": tool.description, "parameters": tool.schema}})
}

fn wire_message(message: &Message) -> Value {
    let text = message.text();
    let blocks = message.content().iter();
    match message {
        Message::User(_) => {
            let images = blocks.filter_map(|block| match block {
                Block::Image(image) => Some(json!({"type": "image_url", "image_url": {"url": image.data_url()}})),
                _ => None,
            });
            let mut parts: Vec<Value> = images.collect();
            if parts.is_empty() {
                return json!({"role": "user", "content": text});
            }
            if !text.is_empty() {
                parts.push(json!({"type": "text", "text": text}));
            }
            json!({"role": "user", "content": parts})
        }
        Message::Assistant(_) => {
            let calls = blocks.filter_map(|block| match block {
                Block::ToolCall { id, name, arguments } => {
                    // Servers parse earlier arguments again, and refuse the whole request over broken ones.
                    let arguments = if arguments.is_object() { arguments.to_string() } else { "{}".to_owned() };
                    Some(json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}))
                }
                _ => None,
            });
            let calls: Vec<Value> = calls.collect();
            if calls.is_empty() {
                return json!({"role": "assistant", "content": text});
            }
            json!({"role": "assistant", "content": (!text.is_empty()).then_some(text), "tool_calls": calls})
        }
        Message::ToolResult(result) => {
            let content = if text.is_empty() { "(no output)" } else { &text };
            json!({"role": "tool", "tool_call_id": result.tool_call_id, "content": content})
        }
    }
}
