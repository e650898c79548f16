//! Sizes in tokens, without a tokenizer. The guesses run high, and the provider's own count corrects them.

use serde_json::Value;

use crate::{Block, Message};

const PARTS_PER_TOKEN: usize = 12;
const IMAGE_TOKENS: usize = 1600;
/// What a chat template puts round a message or a call.
const FRAME_TOKENS: usize = 8;
const MARK_TOKENS: usize = 24;

fn parts(letter: char) -> usize {
    match letter {
        'a'..='z' | ' ' => 3,
        'A'..='Z' => 5,
        '\0'..='\u{7ff}' => 8,
        _ => 14,
    }
}

pub(super) fn of_text(text: &str) -> usize {
    text.chars().map(parts).sum::<usize>().div_ceil(PARTS_PER_TOKEN)
}

pub(super) fn of_message(message: &Message) -> usize {
    let of_block = |block: &Block| match block {
        Block::Text { text } | Block::Thinking { thinking: text } => of_text(text),
        Block::Image(_) => IMAGE_TOKENS,
        Block::ToolCall { name, arguments, .. } => FRAME_TOKENS + of_text(name) + of_text(&arguments.to_string()),
    };
    FRAME_TOKENS + message.content().iter().map(of_block).sum::<usize>()
}

/// About how many tokens `messages` come to.
pub fn estimate_tokens(messages: &[Message]) -> usize {
    messages.iter().map(of_message).sum()
}

/// How many bytes of `letters` fit in `tokens`.
pub(super) fn span(letters: impl Iterator<Item = char>, tokens: usize) -> usize {
    let mut spent = 0;
    let fitting = letters.take_while(|letter| {
        spent += parts(*letter);
        spent <= tokens * PARTS_PER_TOKEN
    });
    fitting.map(char::len_utf8).sum()
}

/// Cuts `text` to its head and tail, and says whether it did. What has been cut is not cut again.
pub(super) fn cut(text: &mut String, tokens: usize) -> bool {
    let tokens = tokens.max(2 * MARK_TOKENS);
    if text.len() <= tokens || of_text(text) <= tokens {
        return false;
    }
    let kept = tokens - MARK_TOKENS;
    let (head, tail) = (span(text.chars(), kept * 2 / 3), text.len() - span(text.chars().rev(), kept / 3));
    text.replace_range(head..tail, &format!("\n[{} bytes left out]\n", tail - head));
    true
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
