//! What the model is shown. Between two compactions it only grows at its end, so that providers can cache it.

mod compact;
mod history;
mod size;
mod summary;
mod text;

use std::collections::HashSet;

pub(super) use compact::Pressure;
use serde_json::json;
pub use size::estimate_tokens;

use super::Embedded;
use super::wire::new_call_id;
use crate::{AssistantMessage, Block, Endpoint, Failure, FailureKind, Message, ToolSpec, json_depth};

/// With less than this for the conversation, a model can do no useful work.
const MIN_ROOM: usize = 512;
/// What a request puts round a tool.
const TOOL_FRAME_TOKENS: usize = 20;
const MAX_RESULT_TOKENS: usize = 32_000;
const MAX_MESSAGES: usize = 4000;
/// Past this, providers refuse a request.
const MAX_IMAGE_BYTES: usize = 16 << 20;
/// JSON readers give up at about 128 levels, and a request wraps arguments in further ones.
const MAX_ARGUMENT_DEPTH: usize = 64;

pub(super) struct Context {
    messages: Vec<Message>,
    /// The system prompt and the tools, in tokens.
    fixed: usize,
    /// What the messages may come to.
    room: usize,
    endpoint: Endpoint,
}

impl Context {
    pub fn new(agent: &Embedded, history: Vec<Message>) -> Result<Self, Failure> {
        let of_tool = |tool: &ToolSpec| {
            TOOL_FRAME_TOKENS
                + [&tool.name, &tool.description, tool.schema.text()].map(text::tokens_in).iter().sum::<usize>()
        };
        let fixed = text::tokens_in(&agent.system_prompt) + agent.tools.iter().map(of_tool).sum::<usize>();
        let endpoint = &agent.model.endpoint;
        let window = endpoint.context_window() as usize;
        let room = (window - agent.model.reply_tokens() as usize - window / 16).saturating_sub(fixed);
        if room < MIN_ROOM {
            let message = format!(
                "The system prompt and the tools take about {fixed} tokens, which leaves no room in the {window} of {}. \
                 Raise its contextWindow, shorten the workspace's files (agents.defaults.bootstrapTotalMaxChars), or \
                 offer fewer tools.",
                agent.model.id
            );
            return Err(Failure::new(FailureKind::Config, message));
        }
        let mut context = Self { messages: Vec::new(), fixed, room, endpoint: endpoint.clone() };
        for message in history::repair(history) {
            context.push(message);
        }
        Ok(context)
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Adds what the model can take of `message`, which is the same in every turn. True if its text was cut.
    pub fn push(&mut self, mut message: Message) -> bool {
        let was_cut = match message {
            Message::ToolResult(_) => size::cut_message(&mut message, (self.room / 4).min(MAX_RESULT_TOKENS)),
            Message::User(_) => size::cut_message(&mut message, self.room * 2 / 3),
            Message::Assistant(_) => false,
        };
        for block in message.content_mut() {
            match block {
                Block::Image(image) if !self.endpoint.takes(&image.mime_type) || image.data.len() > MAX_IMAGE_BYTES => {
                    let what = if image.is_picture() { "an image" } else { "a file" };
                    *block = Block::Text { text: format!("[{what} that this model cannot be shown]") };
                }
                // Servers parse earlier calls again, and refuse the whole request over a broken one.
                Block::ToolCall { name, arguments, .. } => {
                    if !arguments.is_object() || json_depth(arguments) > MAX_ARGUMENT_DEPTH {
                        *arguments = json!({});
                    }
                    plain_name(name);
                }
                _ => {}
            }
        }
        if let Message::ToolResult(result) = &mut message {
            plain_name(&mut result.tool_name);
        }
        self.messages.push(message);
        was_cut
    }

    /// For a turn that goes on from where another attempt broke off.
    pub fn await_answer(&mut self) {
        if matches!(self.messages.last(), None | Some(Message::Assistant(_))) {
            self.messages.push(Message::user("[The model call broke off here. Go on.]".into()));
        }
    }

    /// Some servers number the calls of each answer afresh.
    pub fn make_ids_unique(&self, answer: &mut AssistantMessage) {
        let earlier = self.messages.iter().filter_map(|message| match message {
            Message::ToolResult(result) => Some(result.tool_call_id.clone()),
            _ => None,
        });
        let mut used: HashSet<_> = earlier.collect();
        for block in &mut answer.content {
            if let Block::ToolCall { id, .. } = block
                && !used.insert(id.clone())
            {
                *id = new_call_id();
            }
        }
    }

    /// False if there were none.
    pub fn forget_signatures(&mut self) -> bool {
        let had_any =
            self.messages.iter().any(|it| matches!(it, Message::Assistant(said) if !said.signatures.is_empty()));
        detach(&mut self.messages);
        had_any
    }

    /// False if there were none.
    pub fn forget_images(&mut self) -> bool {
        let had_any = self.messages.iter().flat_map(Message::images).next().is_some();
        if had_any {
            self.messages.iter_mut().for_each(|message| while compact::drop_image(message) {});
            detach(&mut self.messages);
        }
        had_any
    }

    /// For chat templates that want an answer before each prompt, which a failed or steered turn does not leave.
    /// False if none was missing.
    pub fn alternate_roles(&mut self) -> bool {
        let before = self.messages.len();
        for message in std::mem::take(&mut self.messages) {
            let is_unanswered = matches!(self.messages.last(), Some(Message::User(_) | Message::ToolResult(_)));
            if is_unanswered && matches!(message, Message::User(_)) {
                self.messages.push(Message::assistant("[No reply yet.]"));
            }
            self.messages.push(message);
        }
        self.messages.len() > before
    }

    pub fn is_full(&self) -> bool {
        self.used() > self.room
            || self.messages.len() > MAX_MESSAGES
            || has_too_many_images(&self.messages, &self.endpoint, 1)
    }

    /// The messages in tokens: our guess, or what follows from the provider's last count if that is more.
    fn used(&self) -> usize {
        let counted = self.messages.iter().enumerate().rev().find_map(|(at, message)| match message {
            Message::Assistant(AssistantMessage { usage: Some(usage), .. }) => {
                let sent = usize::try_from(usage.total_tokens.saturating_sub(usage.output)).unwrap_or(usize::MAX);
                Some(sent.saturating_sub(self.fixed).saturating_add(estimate_tokens(&self.messages[at..])))
            }
            _ => None,
        });
        estimate_tokens(&self.messages).max(counted.unwrap_or(0))
    }
}

/// Whether they are over one `share`-th of what a request may hold.
fn has_too_many_images(messages: &[Message], endpoint: &Endpoint, share: usize) -> bool {
    let sizes: Vec<_> = messages.iter().flat_map(Message::images).map(|image| image.data.len()).collect();
    sizes.len() > endpoint.max_images() / share
        || sizes.len() > 1 && sizes.iter().sum::<usize>() > MAX_IMAGE_BYTES / share
}

/// Signatures and counts hold only for the very messages that came before them.
fn detach(messages: &mut [Message]) {
    for message in messages {
        if let Message::Assistant(said) = message {
            (said.signatures, said.usage) = (Vec::new(), None);
        }
    }
}

fn plain_name(name: &mut String) {
    let plain = |letter: char| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' };
    *name = if name.is_empty() { "unnamed".into() } else { name.chars().take(64).map(plain).collect() };
}
