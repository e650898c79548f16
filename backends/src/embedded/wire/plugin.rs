//! A model that the caller reaches for us, in the transcript's own format.

use std::fmt;

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{Format, Model, Reply, Request};
use crate::events::Events;
use crate::failure::model_failure;
use crate::{Failure, FailureKind, Message, Usage};

pub(super) const FORMAT: Format = Format { write, tools: |_| None, read: |_, _| {} };

const MAX_ANSWER_BYTES: usize = 16 << 20;

/// Stands in for HTTP where the api is [`Api::Plugin`](crate::Api::Plugin).
pub trait ModelSource: Send + Sync {
    /// Sends the answer to `pieces`, and returns once that is whole. Dropping the future cancels the call.
    fn complete(&self, request: Value, pieces: mpsc::Sender<Piece>) -> BoxFuture<'_, Result<(), Failure>>;
}

/// More of an answer.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Piece {
    text: String,
    thinking: String,
    tool_calls: Vec<Call>,
    usage: Option<Usage>,
    stop_reason: String,
}

#[derive(Deserialize)]
struct Call {
    #[serde(default)]
    id: String,
    name: String,
    #[serde(default)]
    arguments: Value,
}

impl fmt::Debug for dyn ModelSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ModelSource")
    }
}

impl PartialEq for dyn ModelSource {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::addr_eq(self, other)
    }
}

fn write(model: &Model, request: &Request) -> (String, Value) {
    let message = |message: &Message| match message {
        Message::User(user) => json!({"role": "user", "content": user.content}),
        Message::Assistant(said) => json!({"role": "assistant", "content": said.content}),
        Message::ToolResult(result) => json!({"role": "toolResult", "content": result.content,
            "toolCallId": result.tool_call_id, "toolName": result.tool_name, "isError": result.is_error}),
    };
    let tools = request
        .tools
        .iter()
        .map(|it| json!({"name": it.name, "description": it.description, "inputSchema": it.schema}));
    let body = json!({
        "model": model.id,
        "system": request.system,
        "maxTokens": model.reply_tokens(),
        "thinking": request.thinking.map(|level| format!("{level:?}").to_lowercase()),
        "tools": tools.collect::<Value>(),
        "messages": request.messages.iter().map(message).collect::<Value>(),
    });
    (String::new(), body)
}

pub(super) async fn call(
    source: &dyn ModelSource,
    body: Value,
    reply: &mut Reply,
    events: &Events,
) -> Result<(), Failure> {
    let (sender, mut pieces) = mpsc::channel::<Piece>(1);
    let gather = async {
        let mut bytes = 0;
        while let Some(Piece { text, thinking, tool_calls, usage, stop_reason }) = pieces.recv().await {
            reply.thinking(&thinking);
            reply.text(&text);
            bytes += text.len() + thinking.len();
            for Call { id, name, arguments } in tool_calls {
                bytes += id.len() + name.len() + reply.whole_call(&id, &name, &arguments).text.len();
                if reply.is_complete {
                    return reply.verdict();
                }
            }
            if bytes > MAX_ANSWER_BYTES {
                return Err(model_failure(FailureKind::Other, "its answer is over the limit of 16 MiB"));
            }
            reply.usage =
                usage.map(|it| Usage::new(it.input, it.output, it.cache_read, it.cache_write)).or(reply.usage);
            reply.stop(&stop_reason);
            events.activity();
            for event in reply.take_events() {
                events.send(event).await;
            }
        }
        Ok(())
    };
    tokio::try_join!(source.complete(body, sender), gather)?;
    reply.is_complete = true;
    reply.verdict()
}
