//! OpenClaw's transcript events, which are the same in both generations, as our messages.

use std::collections::HashMap;

use openclaw_backends::{Block, Message, parse_json};
use serde::Deserialize;
use serde_json::{Value, json};

use super::source::id;
use crate::clock::Millis;

/// Notices and copies of deliveries, which OpenClaw shows to no model.
const NOT_MODELS: [&str; 2] = ["gateway-injected", "delivery-mirror"];
/// How the blocks begin in which OpenClaw says who is talking.
const SENDER_BLOCKS: [&str; 4] = [
    "Sender (untrusted metadata):",
    "Conversation info (untrusted metadata):",
    "Sender: ⟦openclaw:ctx⟧",
    "Conversation info: ⟦openclaw:ctx⟧",
];

pub struct Transcript {
    /// The live branch, oldest first.
    pub entries: Vec<Entry>,
    pub unreadable: usize,
}

pub struct Entry {
    pub id: String,
    pub at: Millis,
    pub step: Step,
}

pub enum Step {
    Said(Box<Message>),
    /// From here on a model sees only the summary, and the messages from `first_kept` on. A reset has no summary.
    Cut {
        summary: Option<String>,
        first_kept: Option<String>,
    },
    Other,
}

impl Transcript {
    /// In a room the blocks about the sender stay, since nothing else says who spoke.
    pub fn read<'a>(lines: impl Iterator<Item = &'a [u8]>, is_one_branch: bool, is_room: bool) -> Self {
        let (mut events, mut unreadable) = (Vec::new(), 0);
        for line in lines {
            match parse_json(String::from_utf8_lossy(line).as_bytes()) {
                Ok(event) if event["type"] == "session" => {}
                Ok(event) if event["type"].is_string() => events.push(event),
                _ => unreadable += 1,
            }
        }
        let (mut entries, mut at) = (Vec::<Entry>::new(), 0);
        for (position, mut event) in (if is_one_branch { events } else { live_branch(events) }).into_iter().enumerate()
        {
            let written = event["timestamp"].as_str().and_then(|it| chrono::DateTime::parse_from_rfc3339(it).ok());
            at = written.map(|it| it.timestamp_millis()).or(event["message"]["timestamp"].as_i64()).unwrap_or(at);
            let (message, first_kept) = (event["message"].take(), id(&event["firstKeptEntryId"]));
            let summary = event["summary"].as_str().map(str::to_owned);
            let step = match event["type"].as_str() {
                Some("message") if NOT_MODELS.iter().any(|name| message["model"] == *name) => {
                    forget_command(&mut entries);
                    Step::Other
                }
                Some("message") => said(message, at, is_room).unwrap_or_else(|_| {
                    unreadable += 1;
                    Step::Other
                }),
                Some("reset") => Step::Cut { summary: None, first_kept },
                Some("compaction") if summary.is_some() => Step::Cut { summary, first_kept },
                _ => Step::Other,
            };
            entries.push(Entry { id: id(&event["id"]).unwrap_or(position.to_string()), at, step });
        }
        Self { entries, unreadable }
    }

    /// The messages before the entry at `end`, starting with the one called `first`.
    pub fn kept(&self, first: Option<&String>, end: usize) -> impl Iterator<Item = Message> {
        let kept = self.entries[..end].iter().skip_while(move |entry| Some(&entry.id) != first);
        kept.filter_map(|entry| if let Step::Said(message) = &entry.step { Some((**message).clone()) } else { None })
    }
}

/// The last event and its ancestors. Where a parent is lost or not named, the event before stands in.
fn live_branch(events: Vec<Value>) -> Vec<Value> {
    let (mut positions, mut parents) = (HashMap::new(), Vec::new());
    for (position, event) in events.iter().enumerate() {
        // A `leaf` event moves the conversation to another branch.
        let parent = match event.get(if event["type"] == "leaf" { "targetId" } else { "parentId" }) {
            Some(Value::Null) => None,
            named => named.and_then(id).and_then(|id| positions.get(&id).copied()).or(position.checked_sub(1)),
        };
        parents.push(parent);
        positions.extend(id(&event["id"]).map(|id| (id, position)));
    }
    let mut is_live = vec![false; events.len()];
    std::iter::successors(events.len().checked_sub(1), |&at| parents[at]).for_each(|at| is_live[at] = true);
    events.into_iter().zip(is_live).filter_map(|(event, is_live)| is_live.then_some(event)).collect()
}

/// A chat command goes with the notice that answered it.
fn forget_command(entries: &mut [Entry]) {
    if let Some(Entry { step, .. }) = entries.last_mut()
        && matches!(step, Step::Said(said) if matches!(**said, Message::User(_)) && said.text().starts_with('/'))
    {
        *step = Step::Other;
    }
}

fn said(mut written: Value, at: Millis, is_room: bool) -> serde_json::Result<Step> {
    let role = written["role"].as_str().ok_or_else(|| serde::de::Error::custom("no role"))?.to_owned();
    if !["user", "assistant", "toolResult"].contains(&role.as_str()) || written["excludeFromContext"] == true {
        return Ok(Step::Other);
    }
    let mut content: Vec<Block> = match written["content"].take() {
        Value::String(text) => vec![Block::Text { text }],
        Value::Array(blocks) => blocks.into_iter().filter_map(|block| Block::deserialize(block).ok()).collect(),
        _ => Vec::new(),
    };
    if let (Some(Block::Text { text }), "user", false) = (content.first_mut(), role.as_str(), is_room) {
        *text = own_words(text).to_owned();
    }
    // A turn that failed has left an empty reply.
    if content.is_empty() && role != "toolResult" {
        return Ok(Step::Other);
    }
    let mut message = json!({"role": role, "content": content, "timestamp": at.max(0)});
    for key in ["provider", "model", "toolCallId", "toolName", "isError"] {
        if !written[key].is_null() {
            message[key] = written[key].take();
        }
    }
    if let Ok(reason) = openclaw_backends::StopReason::deserialize(&written["stopReason"]) {
        message["stopReason"] = json!(reason);
    }
    Ok(Step::Said(serde_json::from_value(message)?))
}

/// Without the blocks and the time stamp that OpenClaw puts in front.
fn own_words(text: &str) -> &str {
    fn after_block(text: &str) -> Option<&str> {
        let block = SENDER_BLOCKS.iter().find_map(|heading| text.strip_prefix(heading))?.trim_start();
        Some(block.strip_prefix("```json")?.split_once("\n```")?.1.trim_start())
    }
    fn after_stamp(text: &str) -> Option<&str> {
        let (stamp, rest) = text.strip_prefix('[')?.split_once(']')?;
        chrono::NaiveDateTime::parse_and_remainder(stamp.get(4..)?, "%F %R").ok().map(|_| rest.trim_start())
    }
    let shorter = std::iter::successors(Some(text), |text| after_block(text).or_else(|| after_stamp(text)));
    shorter.take_while(|rest| !rest.is_empty()).last().unwrap_or(text)
}
