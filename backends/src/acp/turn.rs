//! One turn of an ACP agent: a prompt out, and its updates in until the answer.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use openclaw_acp::client::{Call, Ended, Event, Fault, Part, Stop, Update};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Acp;
use super::calls::Calls;
use super::services::Progress;
use super::terminal::Terminal;
use crate::child::{INTERRUPT_DEADLINE, LINE_LIMIT};
use crate::events::Events;
use crate::plain::recap;
use crate::recorder::Recorder;
use crate::{Action, Failure, FailureKind, SystemPromptWhen, ToolOutput, Turn, TurnEnd, TurnEvent, Usage};

/// Far beyond any real turn. They end one that would otherwise keep the supervisor busy until its deadline.
const FRAME_LIMIT: usize = 1_000_000;
const CALL_LIMIT: usize = 10_000;
const BYTE_LIMIT: usize = 512 << 20;
const FILES_AT_ONCE: usize = 4;
/// Output that waited in the pipe comes in a burst, which a pause this long ends.
const BACKLOG_PAUSE: Duration = Duration::from_millis(20);
const BACKLOG_DEADLINE: Duration = Duration::from_secs(2);

pub(super) struct Run<'a> {
    pub acp: &'a mut Acp,
    pub events: &'a Events,
    pub interrupt: &'a CancellationToken,
    pub recorder: Recorder<'a>,
    pub calls: Calls,
    pub open: FuturesUnordered<BoxFuture<'static, Progress>>,
    /// What the calls that are still open were allowed to do.
    pub allowed: Vec<(String, Action)>,
    /// `None` holds the place of one that has yet to start.
    pub terminals: HashMap<String, Option<Terminal>>,
    pub file_slots: Arc<Semaphore>,
    /// The latest reason for a refusal, which the protocol cannot pass on.
    pub denial: Option<String>,
    message: Option<String>,
    text_bytes: usize,
}

impl Acp {
    pub async fn turn(&mut self, turn: Turn, events: &Events) -> Result<TurnEnd, Failure> {
        timeout(BACKLOG_DEADLINE, self.discard_idle_talk()).await.unwrap_or(Ok(()))?;
        let parts = self.parts(&turn);
        self.connection.call(Call::Prompt(&self.session, parts));
        let mut run = Run {
            recorder: Recorder::new(events, self.model.clone()),
            acp: self,
            events,
            interrupt: &turn.interrupt,
            calls: Calls::default(),
            open: FuturesUnordered::new(),
            allowed: Vec::new(),
            terminals: HashMap::new(),
            file_slots: Arc::new(Semaphore::new(FILES_AT_ONCE)),
            denial: None,
            message: None,
            text_bytes: 0,
        };
        let answer = run.until_answered().await?;
        let end = run.conclude(answer).await;
        // Sends the refusals of what was still open.
        while self.next_event()?.is_some() {}
        if end.as_ref().is_err_and(|failure| failure.kind == FailureKind::NotSignedIn) {
            self.child.stop().await;
        }
        end
    }

    /// What came between two turns belongs to neither.
    async fn discard_idle_talk(&mut self) -> Result<(), Failure> {
        while self.relay.as_mut().is_some_and(|relay| relay.calls.try_recv().is_ok()) {}
        let mut waiting = self.child.frame().now_or_never();
        while let Some(frame) = waiting {
            self.connection.receive(&frame?);
            while let Some(event) = self.next_event()? {
                if let Event::Update { update: Update::Mode(mode), .. } = event {
                    self.check_mode(&mode)?;
                }
            }
            waiting = timeout(BACKLOG_PAUSE, self.child.frame()).await.ok();
        }
        Ok(())
    }

    fn check_mode(&self, now: &str) -> Result<(), Failure> {
        match self.mode.as_deref().filter(|mode| *mode != now) {
            Some(mode) => Err(self.child.reject(&format!("left the mode {mode:?}, in which it asks first"))),
            None => Ok(()),
        }
    }

    fn parts(&self, turn: &Turn) -> Vec<Part> {
        let is_new = self.is_new;
        let is_due = |when| when == SystemPromptWhen::Always || when == SystemPromptWhen::First && is_new;
        let system_prompt = self.system_prompt.clone().filter(|(_, when)| is_due(*when)).map(|(text, _)| text);
        let mut texts: Vec<_> =
            system_prompt.into_iter().chain(is_new.then(|| recap(&turn.history)).flatten()).collect();
        let images: Vec<_> = turn.prompt.images.iter().filter(|image| self.sees_images && image.is_picture()).collect();
        if images.len() < turn.prompt.images.len() {
            texts.push("(An image was attached, which you cannot be shown.)".to_owned());
        }
        texts.push(match turn.prompt.text.trim_start() {
            "" => "(no text)".to_owned(),
            // The agent would take it for a command of its own, and some of those change its settings.
            text if text.starts_with(['/', '$', '!']) => format!("The user's message:\n{text}"),
            _ => turn.prompt.text.clone(),
        });
        let images = images.iter().map(|it| Part::Image { data: it.data.clone(), mime_type: it.mime_type.clone() });
        texts.into_iter().map(Part::Text).chain(images).collect()
    }
}

impl Run<'_> {
    /// `None` if it had to be ended, as it did not heed an interrupt.
    async fn until_answered(&mut self) -> Result<Option<Result<Value, Fault>>, Failure> {
        let (mut is_cancelled, mut frames, before) = (false, 0, self.acp.child.bytes_read());
        let mut overdue = pin!(async { sleep(INTERRUPT_DEADLINE).await });
        loop {
            while let Some(event) = self.acp.next_event()? {
                match event {
                    Event::Answer(answer) => return Ok(Some(answer)),
                    Event::Update { session, update } if session == self.acp.session => self.update(update).await?,
                    Event::Ask(ask, reply) => self.serve(ask, reply).await,
                    _ => {}
                }
            }
            let bytes = self.acp.child.bytes_read() - before;
            let excess = [
                (frames > FRAME_LIMIT, "sent more than a million messages in one turn"),
                (self.calls.count > CALL_LIMIT, "made more than 10,000 tool calls in one turn"),
                (self.text_bytes > LINE_LIMIT, "wrote more than 32 MiB of text in one turn"),
                (bytes > BYTE_LIMIT, "printed more than 512 MiB in one turn"),
            ];
            if let Some((_, did)) = excess.into_iter().find(|(is_over, _)| *is_over) {
                return Err(self.acp.child.reject(did));
            }
            let tool_call = OptionFuture::from(self.acp.relay.as_mut().map(|relay| relay.calls.recv()));
            tokio::select! {
                biased;
                () = self.interrupt.cancelled(), if !is_cancelled => {
                    is_cancelled = true;
                    self.acp.connection.cancel(&self.acp.session);
                    self.open.clear();
                }
                () = &mut overdue, if is_cancelled => {
                    self.acp.child.stop().await;
                    return Ok(None);
                }
                Some(progress) = self.open.next() => self.note(progress).await,
                frame = self.acp.child.frame() => {
                    frames += 1;
                    self.acp.connection.receive(&frame?);
                    self.events.activity();
                }
                Some(Some(request)) = tool_call => self.call_tool(request).await,
            }
        }
    }

    async fn update(&mut self, update: Update) -> Result<(), Failure> {
        match update {
            Update::Mode(mode) => return self.acp.check_mode(&mode),
            Update::Text { text, message } => {
                if message.is_some() && message != self.message {
                    self.recorder.said("").await;
                    self.message = message;
                }
                self.text_bytes += text.len();
                self.recorder.delta(&text).await;
            }
            Update::Thought(text) => {
                self.text_bytes += text.len();
                self.events.send(TurnEvent::Thinking(text)).await;
            }
            // A late word on a call that has ended.
            Update::Tool(news) if news.title.is_none() && !self.calls.knows(&news.id) => {}
            Update::Tool(news) => {
                let id = news.id.clone();
                self.calls.learn(*news, false, &self.acp.tools, &mut self.recorder).await;
                if self.calls.settle(&id, &mut self.recorder).await {
                    self.allowed.retain(|(call, _)| *call != id);
                }
            }
            Update::Plan(steps) => {
                let plan: Value = steps.iter().map(|(step, status)| json!({"step": step, "status": status})).collect();
                let id = self.calls.next_id();
                self.recorder.called(&id, "update_plan", json!({"plan": plan})).await;
                self.recorder.returned(&id, ToolOutput::ok("Plan updated")).await;
            }
        }
        self.announce().await;
        Ok(())
    }

    /// On the first sign that it took the prompt. Agents store a session only then, and may forget a prompt that failed.
    async fn announce(&mut self) {
        self.acp.is_new = false;
        if std::mem::take(&mut self.acp.is_unannounced) {
            self.events.send(TurnEvent::Conversation(self.acp.session.clone())).await;
        }
    }

    async fn conclude(mut self, answer: Option<Result<Value, Fault>>) -> Result<TurnEnd, Failure> {
        let interrupted = self.interrupt.is_cancelled();
        let ended = match answer {
            Some(Ok(answer)) => Ended::read(&answer),
            Some(Err(fault)) if !interrupted => {
                self.recorder.finish(true).await;
                return Err(self.acp.failure(&fault));
            }
            _ => return Ok(self.recorder.finish(true).await),
        };
        self.announce().await;
        let tokens = ended.tokens;
        self.recorder.used(Usage::new(tokens.input, tokens.output, tokens.cache_read, tokens.cache_write)).await;
        let mut end = self.recorder.finish(interrupted && ended.stop == Stop::Cancelled).await;
        let remark = match ended.stop {
            Stop::Done if end.text.is_empty() => self.denial,
            Stop::Done => None,
            Stop::Cancelled if interrupted => None,
            // Some agents give the turn up when a call is refused.
            Stop::Cancelled => self.denial.or_else(|| Some("The agent gave this turn up.".to_owned())),
            Stop::Refused => Some("The model declined to go on.".to_owned()),
            Stop::TokenLimit => Some("The reply was cut off at the model's limit of tokens.".to_owned()),
            Stop::StepLimit => Some("The agent stopped at its own limit of steps for one turn.".to_owned()),
        };
        if let Some(remark) = remark {
            end.text = format!("{}\n\n{remark}", end.text).trim_start().to_owned();
        }
        Ok(end)
    }
}
