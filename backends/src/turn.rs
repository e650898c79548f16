//! One turn: what goes in, what happens on the way, and how it ends.

use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{Image, Message, Permission, ToolCall, ToolOutput, Usage};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Prompt {
    pub text: String,
    pub images: Vec<Image>,
}

impl<T: Into<String>> From<T> for Prompt {
    fn from(text: T) -> Self {
        Self { text: text.into(), images: Vec::new() }
    }
}

#[derive(Debug, Default)]
pub struct Turn {
    /// With an empty one, the embedded loop goes on from the end of `history`.
    pub prompt: Prompt,
    /// The conversation before `prompt`, read only if [`Runtime::needs_history`](crate::Runtime::needs_history).
    pub history: Vec<Message>,
    /// The soft stop: the turn ends as `interrupted` and the agent stays usable.
    pub interrupt: CancellationToken,
}

/// Events arrive in order. The backend keeps reading while a `reply` is outstanding, so several can
/// be open at once; when the agent withdraws a request, its `reply.closed()` resolves.
#[derive(Debug)]
pub enum TurnEvent {
    /// From now on this handle works as [`AgentSpec::resume`](crate::AgentSpec::resume).
    Conversation(String),
    /// More of the assistant message being written. A `Message` closes that text.
    TextDelta(String),
    /// More of the model's reasoning.
    Thinking(String),
    /// A sign of life with nothing to show.
    Activity,
    /// A finished assistant or tool result message, the last one included. Prompts are not echoed.
    Message(Message),
    /// What one model call used. Together they come to [`TurnEnd::usage`], unless the runtime reports only that.
    Usage(Usage),
    /// The embedded loop has compacted. From now on, [`Turn::history`] begins with these in place of all messages so far.
    Context(Vec<Message>),
    /// Something that the person should know besides the reply.
    Note(String),
    /// The CLI waits to run a tool of its own. Dropping `reply` denies.
    Permission { call: ToolCall, reply: oneshot::Sender<Permission> },
    /// The model calls one of the caller's tools. Dropping `reply` fails the call.
    Tool { id: String, name: String, arguments: Value, reply: oneshot::Sender<ToolOutput> },
    /// A tool has finished and the model is about to be called again. Answer at once: prompts handed
    /// over are answered within this turn, and dropping `reply` hands over none. If sending fails,
    /// they were not taken.
    Steer { reply: oneshot::Sender<Vec<Prompt>> },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TurnEnd {
    /// The reply, which may be empty: the last thing that the assistant said, after any earlier answer
    /// that it finished before taking up a steered prompt.
    pub text: String,
    pub usage: Usage,
    pub interrupted: bool,
}
