//! What a running turn shows to those who watch. None of it is stored.

use std::sync::Arc;
use std::time::Duration;

use openclaw_backends::{Block, Message};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::app::App;
use crate::events::Topic;
use crate::inbox::run_event;
use crate::store::inbox::Received;
use crate::{clock, delivery, redact};

/// Each event carries the whole text so far, so they are spaced out, and stop for a very long reply.
const INTERVAL: Duration = Duration::from_millis(50);
const MAX_STREAMED_BYTES: usize = 1 << 20;

pub struct Progress<'a> {
    app: &'a Arc<App>,
    /// The turn's first message.
    message: &'a Received,
    seq: u32,
    text: String,
    shown: String,
    /// A message has ended, so further text starts a paragraph.
    closed: bool,
    shown_at: Option<Instant>,
    behind: bool,
}

impl<'a> Progress<'a> {
    pub fn start(app: &'a Arc<App>, message: &'a Received) -> Self {
        let mut progress = Self {
            app,
            message,
            seq: 0,
            text: String::new(),
            shown: String::new(),
            closed: false,
            shown_at: None,
            behind: false,
        };
        delivery::show(app, message, delivery::Progress::Started);
        progress.stream(Topic::Agent, "lifecycle", || json!({"phase": "start"}));
        let envelope = &message.envelope;
        progress.stream(Topic::AgentTool, "prompt", || json!({"text": envelope.text, "from": envelope.origin.who()}));
        progress
    }

    pub fn text(&mut self, delta: &str) {
        delivery::show(self.app, self.message, delivery::Progress::Text(delta));
        if self.text.len() < MAX_STREAMED_BYTES {
            if std::mem::take(&mut self.closed) && !self.text.is_empty() {
                self.text.push_str("\n\n");
            }
            self.text.push_str(delta);
            self.behind = true;
            if self.shown_at.is_none_or(|at| at.elapsed() >= INTERVAL) {
                self.flush();
            }
        }
    }

    pub fn thinking(&mut self, delta: &str) {
        if self.behind {
            self.flush();
        }
        self.stream(Topic::AgentTool, "thinking", || json!({"delta": delta}));
    }

    pub fn message(&mut self, message: &Message) {
        self.closed = true;
        delivery::show(self.app, self.message, delivery::Progress::Break);
        self.flush();
        if let Message::ToolResult(result) = message {
            self.stream(Topic::AgentTool, "tool", || {
                json!({"phase": "result", "name": result.tool_name, "toolCallId": result.tool_call_id,
                    "isError": result.is_error, "result": {"content": result.content}})
            });
        }
        for block in message.content() {
            if let Block::ToolCall { id, name, arguments } = block {
                delivery::show(self.app, self.message, delivery::Progress::Tool { name, arguments });
                self.stream(
                    Topic::AgentTool,
                    "tool",
                    || json!({"phase": "start", "name": name, "toolCallId": id, "args": arguments}),
                );
            }
        }
    }

    /// When text that was held back should be shown.
    pub fn due(&self) -> Option<Instant> {
        self.shown_at.filter(|_| self.behind).map(|at| at + INTERVAL)
    }

    pub fn flush(&mut self) {
        self.behind = false;
        let text = if self.closed { redact::text(&self.text).into_owned() } else { redact::so_far(&self.text) };
        if text == self.shown {
            return;
        }
        let added = text.strip_prefix(&self.shown);
        let delta = added.unwrap_or(&text);
        self.stream(Topic::Agent, "assistant", || json!({"text": text, "delta": delta}));
        self.emit(Topic::Chat, || {
            json!({"state": "delta", "deltaText": delta, "replace": added.is_none(), "message": Message::assistant(&text)})
        });
        (self.shown, self.shown_at) = (text, Some(Instant::now()));
    }

    fn stream(&mut self, topic: Topic, name: &str, data: impl FnOnce() -> Value) {
        self.emit(topic, || json!({"stream": name, "ts": clock::now(), "data": data()}));
    }

    fn emit(&mut self, topic: Topic, fields: impl FnOnce() -> Value) {
        self.seq += 1;
        self.app.events.emit(topic, || run_event(self.message, self.seq, fields()));
    }
}
