//! Makes a stored conversation acceptable to a model API.

use std::collections::HashMap;

use crate::{Block, Message, ToolOutput};

/// Providers refuse a tool call without its result right behind it, a result without its call, an
/// empty reply, and often a conversation that the user did not open. A crash or a cut can leave each.
pub(super) fn repair(history: Vec<Message>) -> Vec<Message> {
    // Walking backwards pairs a call with the nearest later result, even where ids repeat.
    let mut results = HashMap::new();
    let mut repaired = Vec::with_capacity(history.len() + 1);
    for message in history.into_iter().rev() {
        if let Message::ToolResult(result) = &message {
            results.insert(result.tool_call_id.clone(), message);
            continue;
        }
        let mut has_content = false;
        for block in message.content().iter().rev() {
            match block {
                Block::ToolCall { id, name, .. } => {
                    let lost = || ToolOutput::error("This call was cut off. Whether it took effect is unknown.");
                    repaired.push(results.remove(id).unwrap_or_else(|| Message::tool_result(id, name, lost())));
                }
                Block::Text { text } if text.is_empty() => continue,
                Block::Thinking { .. } => continue,
                Block::Text { .. } | Block::Image(_) => {}
            }
            has_content = true;
        }
        if has_content {
            repaired.push(message);
        }
    }
    if matches!(repaired.last(), Some(Message::Assistant(_))) {
        repaired.push(Message::user("[Earlier messages are left out.]".into()));
    }
    repaired.reverse();
    repaired
}
