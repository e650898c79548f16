//! Makes a stored conversation acceptable to a model API.

use std::collections::{HashMap, HashSet};

use crate::{Block, Message, ToolOutput};

/// Providers refuse a tool call without its result right behind it, a result without its call, a repeated id, an empty
/// reply, and often two replies in a row or a conversation that the user did not open. A crash, a cut or another
/// runtime can leave each.
pub(super) fn repair(history: Vec<Message>) -> Vec<Message> {
    let mut ids = HashSet::new();
    let mut repaired = Vec::with_capacity(history.len() + 1);
    for (mut message, mut results) in pair(history) {
        let calls = message.content_mut().iter_mut().filter_map(|block| match block {
            Block::ToolCall { id, .. } => Some(id),
            _ => None,
        });
        for (id, result) in calls.zip(&mut results) {
            if !ids.insert(id.clone())
                && let Message::ToolResult(result) = result
            {
                *id = format!("{id}_{}", ids.len());
                ids.insert(id.clone());
                result.tool_call_id.clone_from(id);
            }
        }
        match (repaired.last_mut(), message) {
            (Some(Message::Assistant(earlier)), Message::Assistant(later)) => {
                let mut content = std::mem::take(&mut earlier.content);
                content.extend(later.content.iter().cloned());
                *earlier = crate::AssistantMessage { content, signatures: Vec::new(), ..later };
            }
            (None, opening @ Message::Assistant(_)) => {
                repaired.extend([Message::user("[Earlier messages are left out.]".into()), opening]);
            }
            (_, message) => repaired.push(message),
        }
        repaired.extend(results);
    }
    repaired
}

/// Each message that says anything, with one result for each of its calls.
fn pair(history: Vec<Message>) -> Vec<(Message, Vec<Message>)> {
    // Walking backwards pairs a call with the nearest later result, even where ids repeat.
    let (mut later, mut paired) = (HashMap::new(), Vec::new());
    for message in history.into_iter().rev() {
        if let Message::ToolResult(result) = &message {
            later.insert(result.tool_call_id.clone(), message);
            continue;
        }
        let (mut results, mut has_content) = (Vec::new(), false);
        for block in message.content() {
            match block {
                Block::ToolCall { id, name, .. } => {
                    let lost = || ToolOutput::error("This call was cut off. Whether it took effect is unknown.");
                    results.push(later.remove(id).unwrap_or_else(|| Message::tool_result(id, name, lost())));
                }
                Block::Text { text } if text.trim().is_empty() => continue,
                Block::Thinking { .. } => continue,
                Block::Text { .. } | Block::Image(_) => {}
            }
            has_content = true;
        }
        if has_content {
            paired.push((message, results));
        }
    }
    paired.reverse();
    paired
}
