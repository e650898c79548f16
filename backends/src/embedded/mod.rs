//! The embedded loop: call the model, run the tools it names, and repeat until it has answered.

mod completions;
mod history;
mod http;

use serde_json::Value;

use self::completions::{Completions, Reply};
use crate::events::Events;
use crate::{AgentSpec, Api, Block, Failure, FailureKind, Message, StopReason, ToolOutput, Turn, TurnEnd};

/// Model calls in one turn, so that a model that loops cannot spend without end.
const STEP_LIMIT: usize = 500;

pub(crate) struct Embedded {
    model: Completions,
}

impl Embedded {
    pub fn new(spec: AgentSpec) -> Result<Self, Failure> {
        let (Some(model), Some(endpoint)) = (spec.model, spec.endpoint) else {
            let message = "No model is chosen. Set agents.defaults.model to \"provider/model\", with that provider \
                           under models.providers.";
            return Err(Failure::new(FailureKind::Config, message));
        };
        if endpoint.api != Api::OpenaiCompletions {
            let message = format!(
                "The embedded agent speaks only openai-completions, and the provider of {model} uses {}. Use the \
                 provider's OpenAI-compatible address with api \"openai-completions\", or give the model an \
                 agentRuntime: claude-cli speaks anthropic-messages, codex-cli openai-responses.",
                endpoint.api
            );
            return Err(Failure::new(FailureKind::Config, message));
        }
        Ok(Self { model: Completions { endpoint, model, system_prompt: spec.system_prompt, tools: spec.tools } })
    }

    pub async fn turn(&self, turn: Turn, events: &Events) -> Result<TurnEnd, Failure> {
        let Turn { prompt, history, interrupt } = turn;
        let mut messages = history::repair(history);
        messages.push(Message::user(prompt));
        let mut end = TurnEnd::default();

        for _ in 0..STEP_LIMIT {
            let mut reply = Reply::default();
            let streamed = interrupt.run_until_cancelled(self.model.stream(&messages, &mut reply, events)).await;
            if streamed.transpose()?.is_none() {
                reply.abort();
            }
            let answer = reply.into_message(&self.model.model);
            let stop_reason = answer.stop_reason;
            if let Some(usage) = answer.usage {
                end.usage += usage;
                events.send(crate::TurnEvent::Usage(usage)).await;
            }
            let answer = Message::Assistant(answer);
            end.text = Some(answer.text()).filter(|text| !text.is_empty()).unwrap_or(end.text);
            if !answer.content().is_empty() {
                events.message(answer.clone()).await;
            }

            let mut results = Vec::new();
            for block in answer.content() {
                let Block::ToolCall { id, name, arguments } = block else { continue };
                let output = interrupt.run_until_cancelled(self.call(id, name, arguments, events)).await;
                let result =
                    Message::tool_result(id, name, output.unwrap_or_else(|| ToolOutput::error("Interrupted.")));
                events.message(result.clone()).await;
                results.push(result);
            }
            if results.is_empty() {
                return Ok(TurnEnd { interrupted: stop_reason == StopReason::Aborted, ..end });
            }
            let Some(steering) = events.steer(&interrupt).await else {
                return Ok(TurnEnd { interrupted: true, ..end });
            };
            messages.push(answer);
            messages.extend(results);
            messages.extend(steering.into_iter().map(Message::user));
        }
        let message =
            format!("The agent was stopped at the limit of {STEP_LIMIT} model calls in one turn. Tell it to go on.");
        Err(Failure::new(FailureKind::Other, message))
    }

    /// A call that makes no sense goes back to the model, which can try again.
    async fn call(&self, id: &str, name: &str, arguments: &Value, events: &Events) -> ToolOutput {
        if !self.model.tools.iter().any(|tool| tool.name == name) {
            ToolOutput::unknown_tool(name)
        } else if !arguments.is_object() {
            ToolOutput::error("The arguments were not a complete JSON object.")
        } else {
            events.tool(id, name, arguments.clone()).await.await
        }
    }
}
