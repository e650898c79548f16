//! The sizes of messages, in tokens.

use serde_json::Value;

use super::text::{cut, tokens_in};
use crate::{Block, Message};

const IMAGE_TOKENS: usize = 1600;
/// What a chat template puts round a message or a call.
const FRAME_TOKENS: usize = 8;

pub(super) fn of_message(message: &Message) -> usize {
    let of_block = |block: &Block| match block {
        Block::Text { text } | Block::Thinking { thinking: text } => tokens_in(text),
        Block::Image(_) => IMAGE_TOKENS,
        Block::ToolCall { name, arguments, .. } => FRAME_TOKENS + tokens_in(name) + tokens_in(&arguments.to_string()),
    };
    FRAME_TOKENS + message.content().iter().map(of_block).sum::<usize>()
}

/// About how many tokens `messages` come to.
pub fn estimate_tokens(messages: &[Message]) -> usize {
    messages.iter().map(of_message).sum()
}

/// Cuts each text of `message`, those in a call's arguments too.
pub(super) fn cut_message(message: &mut Message, tokens: usize) -> bool {
    let mut was_cut = false;
    for block in message.content_mut() {
        was_cut |= match block {
            Block::Text { text } | Block::Thinking { thinking: text } => cut(text, tokens),
            Block::ToolCall { arguments, .. } => cut_value(arguments, tokens),
            Block::Image(_) => false,
        };
    }
    was_cut
}

fn cut_value(value: &mut Value, tokens: usize) -> bool {
    let inner: Vec<_> = match value {
        Value::String(text) => return cut(text, tokens),
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(members) => members.values_mut().collect(),
        _ => Vec::new(),
    };
    inner.into_iter().map(|value| usize::from(cut_value(value, tokens))).sum::<usize>() > 0
}
