//! Turns what a CLI reports during a turn into well-formed transcript messages and the turn's reply.

use std::mem::take;

use serde_json::Value;

use crate::child::LINE_LIMIT;
use crate::events::Events;
use crate::{AssistantMessage, Block, Message, StopReason, ToolOutput, TurnEnd, TurnEvent, Usage};

const OPEN_CALL_LIMIT: usize = 1024;

pub(crate) struct Recorder<'a> {
    events: &'a Events,
    pub model: Option<String>,
    pub usage: Usage,
    /// Text that was streamed and is in no message yet.
    streamed: String,
    last_said: String,
    answers: String,
    /// The id and name of each call that has no result yet.
    open_calls: Vec<(String, String)>,
}

impl<'a> Recorder<'a> {
    pub fn new(events: &'a Events, model: Option<String>) -> Self {
        let (streamed, last_said, answers) = Default::default();
        Self { events, model, usage: Usage::default(), streamed, last_said, answers, open_calls: Vec::new() }
    }

    pub async fn delta(&mut self, text: &str) {
        if self.streamed.len() < LINE_LIMIT {
            self.streamed.push_str(text);
        }
        self.events.send(TurnEvent::TextDelta(text.to_owned())).await;
    }

    /// A whole message. If its `text` is empty, what was streamed stands in.
    pub async fn said(&mut self, text: &str) {
        let streamed = take(&mut self.streamed);
        if streamed.is_empty() && !text.is_empty() {
            self.events.send(TurnEvent::TextDelta(text.to_owned())).await;
        }
        self.text(if text.is_empty() { streamed } else { text.to_owned() }, StopReason::Stop).await;
    }

    /// Closes a message that was cut off while it streamed, if there is one.
    pub async fn cut_off(&mut self) {
        let streamed = take(&mut self.streamed);
        self.text(streamed, StopReason::Aborted).await;
    }

    async fn text(&mut self, text: String, stop_reason: StopReason) {
        if !text.is_empty() {
            self.last_said.clone_from(&text);
            let message = AssistantMessage::new(vec![Block::Text { text }], self.model.clone());
            self.events.message(Message::Assistant(AssistantMessage { stop_reason, ..message })).await;
        }
    }

    pub async fn used(&mut self, usage: Usage) {
        if usage.total_tokens > 0 {
            self.usage += usage;
            self.events.send(TurnEvent::Usage(usage)).await;
        }
    }

    /// Keeps the last message in the reply, whatever is said after it.
    pub fn keep_as_answer(&mut self) {
        let answer = take(&mut self.last_said);
        if !answer.is_empty() && self.answers.len() < LINE_LIMIT {
            self.answers.push_str(if self.answers.is_empty() { "" } else { "\n\n" });
            self.answers.push_str(&answer);
        }
    }

    pub async fn called(&mut self, id: &str, name: &str, arguments: Value) {
        if self.open_calls.len() < OPEN_CALL_LIMIT {
            self.open_calls.push((id.to_owned(), name.to_owned()));
        }
        let call = Block::ToolCall { id: id.to_owned(), name: name.to_owned(), arguments };
        self.events.message(Message::Assistant(AssistantMessage::new(vec![call], self.model.clone()))).await;
    }

    /// False for the late result of an earlier turn's call, which is left out.
    pub async fn returned(&mut self, id: &str, output: ToolOutput) -> bool {
        let Some(index) = self.open_calls.iter().position(|(open, _)| open == id) else { return false };
        let (id, name) = self.open_calls.remove(index);
        self.events.message(Message::tool_result(&id, &name, output)).await;
        true
    }

    pub async fn finish(&mut self, interrupted: bool) -> TurnEnd {
        for (id, name) in take(&mut self.open_calls) {
            let output = ToolOutput::error("The turn ended before this call did.");
            self.events.message(Message::tool_result(&id, &name, output)).await;
        }
        if interrupted {
            self.cut_off().await
        } else {
            self.said("").await
        }
        self.keep_as_answer();
        TurnEnd { text: take(&mut self.answers), usage: self.usage, interrupted }
    }
}
