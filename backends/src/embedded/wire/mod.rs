//! The wire formats: each writes a request from messages, and reads its stream into a [`Reply`].

mod anthropic;
mod completions;
mod discover;
mod gemini;
mod http;
mod ollama;
mod plugin;
mod reply;
mod responses;
mod tokens;
mod tools;

use std::sync::Arc;

pub use discover::list_models;
pub use http::retry_after;
pub use plugin::{ModelSource, Piece};
pub(super) use reply::{Reply, new_call_id};
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};
pub use tokens::{Token, exchange_copilot_token, refresh_oauth_token};

use crate::events::Events;
use crate::failure::model_failure;
use crate::{
    Api, AssistantMessage, Block, Dialect, Endpoint, Failure, FailureKind, LoopOptions, Message, Thinking, ToolSpec,
};

/// Room for the reply, where the config names no limit.
const REPLY_TOKENS: u32 = 32_000;

pub(super) struct Model {
    pub id: String,
    pub endpoint: Endpoint,
    format: &'static Format,
    cache_key: String,
    source: Option<Arc<dyn ModelSource>>,
}

pub(super) struct Request<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Message],
    pub thinking: Option<Thinking>,
    /// Whether to ask for a summary of thoughts that the provider keeps to itself.
    pub shows_thoughts: bool,
}

struct Format {
    /// The URL, and the body but for its tools. The messages come last, so that each request begins with the bytes of the one before.
    write: fn(&Model, &Request) -> (String, Value),
    tools: fn(&[ToolSpec]) -> tools::Written,
    /// Takes one event.
    read: fn(&Value, &mut Reply),
}

#[derive(Serialize)]
struct Body {
    /// Providers refuse an empty list.
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: tools::Written,
    #[serde(flatten)]
    rest: Value,
}

impl Model {
    pub fn new(id: String, endpoint: Endpoint, options: &LoopOptions) -> Result<Self, Failure> {
        let format = match endpoint.api {
            Api::AnthropicMessages => &anthropic::FORMAT,
            Api::OpenaiCompletions | Api::GithubCopilot => &completions::FORMAT,
            Api::OpenaiResponses | Api::AzureOpenaiResponses => &responses::FORMAT,
            Api::GoogleGenerativeAi => &gemini::FORMAT,
            Api::Ollama => &ollama::FORMAT,
            Api::Plugin if options.source.is_some() => &plugin::FORMAT,
            api @ (Api::Plugin
            | Api::OpenaiChatgptResponses
            | Api::GoogleVertex
            | Api::BedrockConverseStream
            | Api::PiMessages) => {
                let message = format!(
                    "The provider of {id} uses {api}. The embedded agent speaks anthropic-messages, openai-completions, \
                     openai-responses, google-generative-ai and ollama: use the provider's address for one of these."
                );
                return Err(Failure::new(FailureKind::Config, message));
            }
        };
        Ok(Self { id, endpoint, format, cache_key: options.cache_key.clone(), source: options.source.clone() })
    }

    /// What is set aside for a reply. Many servers refuse a request whose prompt and limit together pass the window.
    pub fn reply_tokens(&self) -> u32 {
        self.endpoint.model.max_tokens.map_or(REPLY_TOKENS, u32::from).min(self.endpoint.context_window() / 4)
    }

    /// For the formats in which a request need not name a limit.
    fn configured_reply_tokens(&self) -> Option<u32> {
        self.endpoint.model.max_tokens.map(|_| self.reply_tokens())
    }

    /// `reply` outlives the call, so that an interrupted one keeps its text.
    pub async fn call(&self, request: &Request<'_>, reply: &mut Reply, events: &Events) -> Result<(), Failure> {
        let (url, mut body) = (self.format.write)(self, request);
        if let Value::Object(members) = &mut body {
            members.retain(|_, member| !member.is_null());
        }
        if let Some(source) = &self.source {
            return plugin::call(&**source, body, reply, events).await;
        }
        let tools = Some(request.tools).filter(|tools| !tools.is_empty()).and_then(self.format.tools);
        let mut stream = http::stream(&self.endpoint, &url, &self.headers(request), Body { tools, rest: body }).await?;
        while !reply.is_complete
            && let Some(data) = stream.next().await?
        {
            if data == "[DONE]" {
                reply.is_complete = true;
                break;
            }
            let event: Value = serde_json::from_str(&data).map_err(|error| {
                model_failure(FailureKind::Unreachable, &format!("its stream held broken JSON: {error}"))
            })?;
            let holder = [&event, &event["response"]].into_iter().find(|holder| !holder["error"].is_null());
            if let Some(error) = holder.or(Some(&event).filter(|event| event["type"] == "error")) {
                let error = error.get("error").unwrap_or(error);
                // Once its stream has begun, Ollama sends what would have been a 500 without a code.
                let status = error["code"].as_u64().or((self.endpoint.api == Api::Ollama).then_some(500));
                let failure = http::refusal(&self.endpoint, status, error);
                return Err(Failure { retry_after: failure.retry_after.or(stream.retry_after), ..failure });
            }
            (self.format.read)(&event, reply);
            events.activity();
            for event in reply.take_events() {
                events.send(event).await;
            }
        }
        stream.finish().await;
        reply.verdict()
    }

    fn headers(&self, request: &Request) -> Vec<(&'static str, &'static str)> {
        if self.endpoint.dialect != Dialect::Copilot {
            return Vec::new();
        }
        // Copilot bills the requests that a person starts.
        let initiator = if matches!(request.messages.last(), Some(Message::ToolResult(_))) { "agent" } else { "user" };
        let has_images = request.messages.iter().flat_map(Message::images).next().is_some();
        [("x-initiator", initiator)]
            .into_iter()
            .chain(has_images.then_some(("copilot-vision-request", "true")))
            .collect()
    }

    /// Each block with its signature, which is null unless this very model made it.
    fn signed<'a>(&self, said: &'a AssistantMessage) -> impl Iterator<Item = (&'a Block, &'a Value)> + use<'a> {
        let is_ours = said.api == Some(self.endpoint.api) && said.model.as_ref() == Some(&self.id);
        let signatures: &[Value] = if is_ours { &said.signatures } else { &[] };
        said.content.iter().zip(signatures.iter().chain(std::iter::repeat(&Value::Null)))
    }
}

/// The messages one by one, but for the results of one answer, which stay together.
fn runs(messages: &[Message]) -> impl Iterator<Item = &[Message]> {
    messages.chunk_by(|a, b| matches!((a, b), (Message::ToolResult(_), Message::ToolResult(_))))
}

/// Providers refuse a text that is blank.
fn text_of(message: &Message) -> String {
    match message.text() {
        text if !text.trim().is_empty() => text,
        _ if matches!(message, Message::ToolResult(_)) => "(no output)".to_owned(),
        _ => "(no text)".to_owned(),
    }
}

/// Another provider's id for a call may not be one that this provider takes.
fn plain_id(id: &str) -> String {
    let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_plain && (1..=64).contains(&id.len()) { id.to_owned() } else { hashed_id(id, 24) }
}

fn hashed_id(id: &str, length: usize) -> String {
    hex::encode(Sha256::digest(id))[..length].to_owned()
}

/// For the models that take a number of tokens in place of a level.
fn thinking_budget(level: Thinking) -> u32 {
    match level {
        Thinking::Off => 0,
        Thinking::Minimal => 1024,
        Thinking::Low => 2048,
        Thinking::Medium | Thinking::Adaptive => 8192,
        Thinking::High => 16_384,
        Thinking::Xhigh | Thinking::Max => 24_576,
    }
}
