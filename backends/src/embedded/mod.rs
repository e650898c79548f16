//! The embedded loop: call the model, run the tools it names, and repeat until it has answered.

mod calls;
mod context;
mod once;
mod refusals;
mod wire;

pub use self::context::estimate_tokens;
pub use self::once::ask_once;
pub use self::wire::{
    ModelSource, Piece, Token, exchange_copilot_token, list_models, refresh_oauth_token, retry_after,
};

use self::calls::Calls;
use self::context::{Context, Pressure};
use self::wire::{Model, Reply, Request};
use crate::events::Events;
use crate::{
    AgentSpec, Failure, FailureKind, LoopOptions, Message, Prompt, StopReason, Thinking, ToolSpec, Turn, TurnEnd,
    TurnEvent, Usage,
};

pub(crate) struct Embedded {
    model: Model,
    system_prompt: String,
    tools: Vec<ToolSpec>,
    thinking: Option<Thinking>,
    options: LoopOptions,
}

/// One turn.
struct Run<'a> {
    agent: &'a Embedded,
    events: &'a Events,
    context: Context,
    /// The agent's level, until the provider refuses it.
    thinking: Option<Thinking>,
    /// Also until the provider refuses it.
    shows_thoughts: bool,
    usage: Usage,
}

impl Embedded {
    pub fn new(spec: AgentSpec) -> Result<Self, Failure> {
        let (Some(id), Some(endpoint)) = (spec.model, spec.endpoint) else {
            let message = "No model is chosen. Set agents.defaults.model to \"provider/model\", with that provider \
                           under models.providers.";
            return Err(Failure::new(FailureKind::Config, message));
        };
        let can_write = spec.tools.iter().any(|tool| tool.name == "write");
        let tools = if endpoint.model.compat.supports_tools == Some(false) { Vec::new() } else { spec.tools };
        let thinking = spec.thinking.filter(|_| endpoint.model.reasoning != Some(false));
        let mut options = spec.embedded;
        options.memory_file.take_if(|_| !can_write);
        let model = Model::new(id, endpoint, &options)?;
        Ok(Self { model, system_prompt: spec.system_prompt, tools, thinking, options })
    }

    pub async fn turn(&self, turn: Turn, events: &Events) -> Result<TurnEnd, Failure> {
        let Turn { prompt, history, interrupt } = turn;
        let context = Context::new(self, history)?;
        let mut run = Run {
            agent: self,
            events,
            context,
            thinking: self.thinking,
            shows_thoughts: true,
            usage: Usage::default(),
        };
        if self.options.compact_only {
            let text = interrupt.run_until_cancelled(run.compact_as_asked(&prompt.text)).await.transpose()?;
            return Ok(TurnEnd { interrupted: text.is_none(), text: text.unwrap_or_default(), usage: run.usage });
        }
        run.take_up(prompt).await;
        let (mut calls, mut text) = (Calls::new(self, events, &interrupt), String::new());

        for _ in 0..self.options.max_steps {
            let mut reply = Reply::default();
            let stepped = interrupt.run_until_cancelled(run.step(&mut reply)).await;
            if stepped.transpose().map_err(Failure::past_compacting)?.is_none() {
                reply.abort();
                run.count(&mut reply).await;
            }
            let mut answer = reply.into_message(&self.model);
            run.context.make_ids_unique(&mut answer);
            let (stop_reason, answer) = (answer.stop_reason, Message::Assistant(answer));
            text = Some(answer.text()).filter(|said| !said.is_empty()).unwrap_or(text);
            if !answer.content().is_empty() {
                events.message(answer.clone()).await;
            }

            let results = calls.run(&answer).await?;
            if results.is_empty() {
                if stop_reason == StopReason::Length {
                    events.send(TurnEvent::Note("The reply was cut off at the model's output limit.".into())).await;
                }
                return Ok(TurnEnd { text, usage: run.usage, interrupted: stop_reason == StopReason::Aborted });
            }
            let Some(steering) = events.steer(&interrupt).await else {
                return Ok(TurnEnd { text, usage: run.usage, interrupted: true });
            };
            for message in [answer].into_iter().chain(results) {
                run.context.push(message);
            }
            for prompt in steering {
                run.take_up(prompt).await;
            }
        }
        let message = format!(
            "The agent was stopped at the limit of {} model calls in one turn (agents.defaults.maxSteps). Tell it to go on.",
            self.options.max_steps
        );
        Err(Failure::new(FailureKind::Stuck, message))
    }
}

impl Run<'_> {
    async fn take_up(&mut self, prompt: Prompt) {
        if prompt == Prompt::default() {
            return self.context.await_answer();
        }
        let has_images = !prompt.images.is_empty();
        if self.context.push(Message::user(prompt)) {
            let note = "Your message is too long for the model's context window, so it saw only the start and the end.";
            self.events.send(TurnEvent::Note(note.into())).await;
        }
        if has_images && !self.agent.model.endpoint.model.takes_images() {
            self.events.send(TurnEvent::Note("This model takes no images, so it saw only the text.".into())).await;
        }
    }

    /// One answer from the model. What the provider refuses about the request is mended, once for each kind.
    async fn step(&mut self, reply: &mut Reply) -> Result<(), Failure> {
        let Embedded { model, system_prompt, tools, .. } = self.agent;
        if self.context.is_full() {
            self.compact(Pressure::Full, "").await?;
        }
        let mut has_overflowed = false;
        loop {
            *reply = Reply::shown();
            let request = Request {
                system: system_prompt,
                tools,
                messages: self.context.messages(),
                thinking: self.thinking,
                shows_thoughts: self.shows_thoughts,
            };
            let called = model.call(&request, reply, self.events).await;
            self.count(reply).await;
            let Err(failure) = called else { return Ok(()) };
            if failure.kind != FailureKind::Overflow {
                self.mend(failure).await?;
            } else if std::mem::replace(&mut has_overflowed, true) || !self.compact(Pressure::Overflow, "").await? {
                return Err(failure);
            }
        }
    }

    async fn count(&mut self, reply: &mut Reply) {
        if let Some(usage) = reply.uncounted_usage() {
            self.usage += usage;
            self.events.send(TurnEvent::Usage(usage)).await;
        }
    }

    async fn save_context(&self) {
        self.events.send(TurnEvent::Context(self.context.messages().to_vec())).await;
    }
}
