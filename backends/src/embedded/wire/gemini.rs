//! The `google-generative-ai` wire format. Google caches a repeated prefix unasked.

use serde_json::{Value, json};

use super::{Format, Model, Reply, Request, plain_id, runs, text_of, thinking_budget};
use crate::config::thinking::version;
use crate::json::Fields;
use crate::{AssistantMessage, Block, Endpoint, Image, Message, Thinking, Usage};

pub(super) const FORMAT: Format = Format { write, tools: super::tools::gemini, read };

/// Gemini 3 refuses a call without a signature. Google names this one for calls that it did not make.
const UNSIGNED: &str = "skip_thought_signature_validator";

/// Google's own clients add the version to the address that they are given.
pub(super) fn base_url(endpoint: &Endpoint) -> String {
    let has_version = endpoint.base_url.rsplit('/').next().is_some_and(|last| last.starts_with("v1"));
    format!("{}{}", endpoint.base_url, if has_version { "" } else { "/v1beta" })
}

fn write(model: &Model, request: &Request) -> (String, Value) {
    let mut config = json!({});
    if let Some(limit) = model.configured_reply_tokens() {
        config["maxOutputTokens"] = limit.into();
    }
    if let Some(level) = request.thinking {
        config["thinkingConfig"] = thinking(&model.id, level);
    }
    let mut body = json!({
        "generationConfig": config,
        "systemInstruction": (!request.system.is_empty()).then(|| json!({"parts": [{"text": request.system}]})),
    });
    body["contents"] = runs(request.messages).flat_map(|run| contents(model, run)).collect();
    let id = model.id.trim_start_matches("models/");
    (format!("{}/models/{id}:streamGenerateContent?alt=sse", base_url(&model.endpoint)), body)
}

fn is_before_3(id: &str) -> bool {
    (1..3).contains(&version(id).0)
}

/// Gemini 2 takes a budget and later models a level. Pro cannot stop thinking, and 3.0 Pro has only two levels.
fn thinking(id: &str, level: Thinking) -> Value {
    let is_pro = id.contains("-pro");
    let mut config = json!({"includeThoughts": level != Thinking::Off});
    match level {
        Thinking::Adaptive if is_before_3(id) => config["thinkingBudget"] = (-1).into(),
        Thinking::Adaptive => {}
        _ if is_before_3(id) => {
            config["thinkingBudget"] = thinking_budget(level).max(if is_pro { 128 } else { 0 }).into()
        }
        Thinking::Medium if is_pro && version(id) == (3, 0) => config["thinkingLevel"] = "HIGH".into(),
        _ => config["thinkingLevel"] = level.common_effort().to_uppercase().into(),
    }
    config
}

fn contents(model: &Model, run: &[Message]) -> Vec<Value> {
    let inline = |image: &Image| json!({"inlineData": {"mimeType": image.mime_type, "data": image.data}});
    let mut shown: Vec<_> = run.iter().flat_map(Message::images).map(inline).collect();
    let mut responses = Vec::new();
    for message in run {
        match message {
            Message::Assistant(said) => return vec![json!({"role": "model", "parts": said_parts(model, said)})],
            Message::User(_) => shown.push(json!({"text": text_of(message)})),
            Message::ToolResult(result) => {
                let response = json!({if result.is_error { "error" } else { "output" }: text_of(message)});
                let answer = json!({"name": result.tool_name, "response": response});
                responses.push(json!({"functionResponse": with_id(model, &result.tool_call_id, answer)}));
            }
        }
    }
    // The turn after calls must hold their responses and nothing else.
    let turns = [responses, shown].into_iter().filter(|parts| !parts.is_empty());
    turns.map(|parts| json!({"role": "user", "parts": parts})).collect()
}

/// From Gemini 3 on, a response is matched to its call by id.
fn with_id(model: &Model, id: &str, mut call_or_response: Value) -> Value {
    if !is_before_3(&model.id) {
        call_or_response["id"] = plain_id(id).into();
    }
    call_or_response
}

fn said_parts(model: &Model, said: &AssistantMessage) -> Vec<Value> {
    let (mut parts, mut needs_signature) = (Vec::new(), !is_before_3(&model.id));
    for (block, signature) in model.signed(said) {
        let (mut part, stand_in) = match block {
            Block::Text { text } if !text.is_empty() => (json!({"text": text}), None),
            Block::Thinking { thinking } if signature.is_string() => (json!({"text": thinking, "thought": true}), None),
            Block::ToolCall { id, name, arguments } => {
                let is_first = std::mem::take(&mut needs_signature);
                let call = with_id(model, id, json!({"name": name, "args": arguments}));
                (json!({"functionCall": call}), is_first.then_some(UNSIGNED))
            }
            _ => continue,
        };
        if let Some(signature) = signature.as_str().or(stand_in) {
            part["thoughtSignature"] = signature.into();
        }
        parts.push(part);
    }
    parts
}

fn read(chunk: &Value, reply: &mut Reply) {
    let (candidate, usage) = (&chunk["candidates"][0], &chunk["usageMetadata"]);
    for part in candidate["content"].list("parts") {
        let (call, signature) = (&part["functionCall"], part["thoughtSignature"].clone());
        if call.is_object() {
            reply.whole_call(call.text("id"), call.text("name"), &call["args"]).signature = signature;
        } else if part["thought"] == true {
            reply.thinking(part.text("text"));
            if signature.is_string() {
                reply.thought().signature = signature;
            }
        } else {
            reply.text(part.text("text"));
            if signature.is_string() {
                reply.sign_text(signature);
            }
        }
    }
    if usage.is_object() {
        let cached = usage.count("cachedContentTokenCount");
        let output = usage.count("candidatesTokenCount").saturating_add(usage.count("thoughtsTokenCount"));
        reply.usage = Some(Usage::new(usage.count("promptTokenCount").saturating_sub(cached), output, cached, 0));
    }
    match chunk["promptFeedback"].first_text(&["blockReason"]) {
        Some(reason) => reply.stop(&format!("a filter on the prompt ({reason})")),
        None => reply.stop(candidate.text("finishReason")),
    }
}
