//! Ollama's own wire format, the only one in which a request can set the context window.

use serde_json::{Value, json};

use super::{Format, Model, Reply, Request, text_of};
use crate::json::Fields;
use crate::{Block, Endpoint, Message, Thinking, Usage};

pub(super) const FORMAT: Format = Format { write, tools: super::tools::completions, read };

/// People often give the address of its OpenAI-compatible API.
pub(super) fn base_url(endpoint: &Endpoint) -> &str {
    endpoint.base_url.trim_end_matches("/v1").trim_end_matches("/api")
}

fn write(model: &Model, request: &Request) -> (String, Value) {
    let mut options = json!({"num_ctx": model.endpoint.context_window()});
    if let Some(limit) = model.configured_reply_tokens() {
        options["num_predict"] = limit.into();
    }
    let think = request.thinking.map(|level| match level {
        _ if model.id.contains("gpt-oss") => json!(level.common_effort()),
        level => json!(level != Thinking::Off),
    });
    // Unless told not to truncate, Ollama drops the start of a long conversation without a word.
    let mut body = json!({
        "model": model.id, "stream": true, "truncate": false, "options": options, "think": think,
    });
    let system = (!request.system.is_empty()).then(|| json!({"role": "system", "content": request.system}));
    body["messages"] = system.into_iter().chain(request.messages.iter().map(message)).collect();
    (format!("{}/api/chat", base_url(&model.endpoint)), body)
}

fn message(message: &Message) -> Value {
    let mut wire = match message {
        Message::User(_) => json!({"role": "user", "content": text_of(message)}),
        Message::Assistant(_) => json!({"role": "assistant", "content": message.text()}),
        Message::ToolResult(result) => {
            let (id, name) = (&result.tool_call_id, &result.tool_name);
            json!({"role": "tool", "tool_call_id": id, "tool_name": name, "content": text_of(message)})
        }
    };
    let (mut images, mut calls) = (Vec::new(), Vec::new());
    for block in message.content() {
        match block {
            Block::Image(image) => images.push(json!(image.data)),
            Block::ToolCall { id, name, arguments } => {
                calls.push(json!({"id": id, "function": {"name": name, "arguments": arguments}}))
            }
            Block::Thinking { thinking } => wire["thinking"] = thinking.as_str().into(),
            Block::Text { .. } => {}
        }
    }
    for (key, list) in [("images", images), ("tool_calls", calls)].into_iter().filter(|(_, list)| !list.is_empty()) {
        wire[key] = list.into();
    }
    wire
}

fn read(line: &Value, reply: &mut Reply) {
    let message = &line["message"];
    reply.thinking(message.text("thinking"));
    reply.text(message.text("content"));
    for call in message.list("tool_calls") {
        reply.whole_call(call.text("id"), call["function"].text("name"), &call["function"]["arguments"]);
    }
    if line["done"] == true {
        reply.usage = Some(Usage::new(line.count("prompt_eval_count"), line.count("eval_count"), 0, 0));
        reply.stop(line.text("done_reason"));
        reply.is_complete = true;
    }
}
