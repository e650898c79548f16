//! An answer as each API streams it.

use serde_json::{Value, json};

use super::{Answer, Api, Seen, rules};

/// Of each request, where the API has a cache.
const CACHED: usize = 100;
const OUTPUT: usize = 7;

/// The framed events, and how many of them come before the one that says why the answer ends.
pub fn events(api: Api, answer: &Answer, request: Option<&Seen>) -> (Vec<String>, usize) {
    let tokens = request.map_or(1000, Seen::tokens).max(CACHED);
    let (events, closing) = match api {
        Api::Anthropic => (anthropic(answer, request.map_or(&Value::Null, |seen| &seen.body), tokens), 2),
        Api::Completions => (completions(answer, tokens), 3),
        Api::Responses => (responses(answer, tokens), 1),
        Api::Gemini => (gemini(answer, tokens), 1),
        Api::Ollama => (ollama(answer, tokens), 1),
    };
    let frame = |event: &Value| match (api, event.as_str(), event["type"].as_str()) {
        (Api::Ollama, ..) => format!("{event}\n"),
        (_, Some(word), _) => format!("data: {word}\n\n"),
        (_, _, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
        _ => format!(": keep-alive\r\n\r\ndata: {event}\r\n\r\n"),
    };
    (events.iter().map(frame).collect(), events.len() - closing)
}

fn halves(text: &str) -> Vec<&str> {
    let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
    [first, second].into_iter().filter(|half| !half.is_empty()).collect()
}

fn new_id(prefix: &str) -> String {
    format!("{prefix}_{:016x}", fastrand::u64(..))
}

fn anthropic(answer: &Answer, request: &Value, tokens: usize) -> Vec<Value> {
    let deltas = |kind: &str, key: &str, text: &str| -> Vec<Value> {
        halves(text).into_iter().map(|half| json!({"type": kind, key: half})).collect()
    };
    let mut blocks = Vec::new();
    if !answer.thought.is_empty() {
        let mut deltas = deltas("thinking_delta", "thinking", &answer.thought);
        deltas.push(json!({"type": "signature_delta", "signature": rules::signature(request, &answer.thought)}));
        blocks.push((json!({"type": "thinking", "thinking": "", "signature": ""}), deltas));
    }
    if !answer.text.is_empty() {
        blocks.push((json!({"type": "text", "text": ""}), deltas("text_delta", "text", &answer.text)));
    }
    for (name, arguments) in &answer.calls {
        let start = json!({"type": "tool_use", "id": new_id("toolu"), "name": name, "input": {}});
        blocks.push((start, deltas("input_json_delta", "partial_json", &arguments.to_string())));
    }
    let usage = json!({"input_tokens": tokens - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": 1});
    let mut events = vec![json!({"type": "message_start", "message": {"usage": usage}}), json!({"type": "ping"})];
    for (index, (start, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events
            .extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let reason = if answer.calls.is_empty() { "end_turn" } else { "tool_use" };
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": OUTPUT}}));
    events.push(json!({"type": "message_stop"}));
    events
}

fn completions(answer: &Answer, tokens: usize) -> Vec<Value> {
    let mut deltas = vec![json!({"role": "assistant", "content": null})];
    deltas.extend(halves(&answer.thought).into_iter().map(|half| json!({"reasoning_content": half})));
    deltas.extend(halves(&answer.text).into_iter().map(|half| json!({"content": half})));
    for (index, (name, arguments)) in answer.calls.iter().enumerate() {
        deltas.push(json!({"tool_calls": [{"index": index, "id": new_id("call"), "function": {"name": name, "arguments": ""}}]}));
        for half in halves(&arguments.to_string()) {
            deltas.push(json!({"tool_calls": [{"index": index, "function": {"arguments": half}}]}));
        }
    }
    let chunks =
        deltas.into_iter().map(|delta| json!({"choices": [{"delta": delta, "finish_reason": null}], "usage": null}));
    let reason = if answer.calls.is_empty() { "stop" } else { "tool_calls" };
    let usage = json!({"prompt_tokens": tokens, "completion_tokens": OUTPUT, "prompt_tokens_details": {"cached_tokens": CACHED}});
    let end = [
        json!({"choices": [{"delta": {}, "finish_reason": reason}]}),
        json!({"choices": [], "usage": usage}),
        json!("[DONE]"),
    ];
    chunks.chain(end).collect()
}

fn responses(answer: &Answer, tokens: usize) -> Vec<Value> {
    let mut events = vec![json!({"type": "response.created", "response": {"error": null, "usage": null}})];
    let mut add = |item: Value, delta: &str, text: &str| {
        events.push(json!({"type": "response.output_item.added", "item": {"type": item["type"], "id": item["id"]}}));
        events.extend(
            halves(text).into_iter().map(|half| json!({"type": format!("response.{delta}.delta"), "delta": half})),
        );
        events.push(json!({"type": "response.output_item.done", "item": item}));
    };
    if !answer.thought.is_empty() {
        let summary = json!([{"type": "summary_text", "text": answer.thought}]);
        let item = json!({"type": "reasoning", "id": new_id("rs"), "summary": summary, "encrypted_content": "sealed"});
        add(item, "reasoning_summary_text", &answer.thought);
    }
    if !answer.text.is_empty() {
        let content = json!([{"type": "output_text", "text": answer.text}]);
        add(json!({"type": "message", "id": new_id("msg"), "content": content}), "output_text", &answer.text);
    }
    for (name, arguments) in &answer.calls {
        let arguments = arguments.to_string();
        let item = json!({"type": "function_call", "id": new_id("fc"), "call_id": new_id("call"), "name": name, "arguments": arguments});
        add(item, "function_call_arguments", &arguments);
    }
    let usage =
        json!({"input_tokens": tokens, "output_tokens": OUTPUT, "input_tokens_details": {"cached_tokens": CACHED}});
    events.push(
        json!({"type": "response.completed", "response": {"error": null, "incomplete_details": null, "usage": usage}}),
    );
    events
}

fn gemini(answer: &Answer, tokens: usize) -> Vec<Value> {
    let mut parts: Vec<_> =
        halves(&answer.thought).into_iter().map(|half| json!({"text": half, "thought": true})).collect();
    parts.extend(halves(&answer.text).into_iter().map(|half| json!({"text": half})));
    for (index, (name, arguments)) in answer.calls.iter().enumerate() {
        let call = json!({"id": new_id("fc"), "name": name, "args": arguments});
        parts.push(if index == 0 {
            json!({"functionCall": call, "thoughtSignature": "c2lnbmVk"})
        } else {
            json!({"functionCall": call})
        });
    }
    let chunks = parts.into_iter().map(|part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]}));
    let usage = json!({"promptTokenCount": tokens, "cachedContentTokenCount": CACHED, "candidatesTokenCount": OUTPUT - 2, "thoughtsTokenCount": 2});
    let last = json!({"content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": "STOP"});
    chunks.chain([json!({"candidates": [last], "usageMetadata": usage})]).collect()
}

fn ollama(answer: &Answer, tokens: usize) -> Vec<Value> {
    let mut messages: Vec<_> =
        halves(&answer.thought).into_iter().map(|half| json!({"content": "", "thinking": half})).collect();
    messages.extend(halves(&answer.text).into_iter().map(|half| json!({"content": half})));
    let call = |(name, arguments): &(String, Value)| json!({"tool_calls": [{"function": {"name": name, "arguments": arguments}}]});
    messages.extend(answer.calls.iter().map(call));
    let end = json!({"message": {"content": ""}, "done": true, "done_reason": "stop", "prompt_eval_count": tokens, "eval_count": OUTPUT});
    messages.into_iter().map(|message| json!({"message": message, "done": false})).chain([end]).collect()
}
