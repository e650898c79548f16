//! Runs the tool calls of one answer, and notices a model that goes round in circles.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Embedded;
use crate::events::Events;
use crate::failure::excerpt;
use crate::{Block, Failure, FailureKind, Message, ToolOutput};

const MAX_PARALLEL: usize = 8;
const MAX_COMPLAINTS: usize = 5;
/// The longest circle, in steps, that is noticed.
const MAX_PERIOD: usize = 4;
const WARN_AT_ROUND: usize = 3;
const STOP_AT_ROUND: usize = 8;
/// A step that takes this long waits for something, which is worth repeating.
const WAITING: Duration = Duration::from_secs(10);
const WARNING: &str = "\n\n[You have made this same call several times, with the same result. \
    Try something else, or tell the person what is in the way.]";

pub(super) struct Calls<'a> {
    agent: &'a Embedded,
    events: &'a Events,
    interrupt: &'a CancellationToken,
    /// Digests of each step's calls and of their results.
    steps: Vec<(u64, u64)>,
}

#[derive(Clone, Copy)]
struct Call<'a> {
    id: &'a str,
    name: &'a str,
    arguments: &'a Value,
}

impl<'a> Calls<'a> {
    pub fn new(agent: &'a Embedded, events: &'a Events, interrupt: &'a CancellationToken) -> Self {
        Self { agent, events, interrupt, steps: Vec::new() }
    }

    /// The results, in the order of the calls. Each is reported as soon as it is there.
    pub async fn run(&mut self, answer: &Message) -> Result<Vec<Message>, Failure> {
        let calls = answer.content().iter().filter_map(|block| match block {
            Block::ToolCall { id, name, arguments } => Some(Call { id, name, arguments }),
            _ => None,
        });
        let calls: Vec<_> = calls.collect();
        let asked = digest(calls.iter().map(|call| (call.name, call.arguments.to_string())));
        let (round, started) = (self.rounds_before(asked) + 1, Instant::now());

        let is_parallel = |call: &Call| !self.agent.options.serial_tools.contains(&call.name);
        let batches: Vec<_> =
            calls.chunk_by(|a, b| is_parallel(a) && is_parallel(b)).flat_map(|run| run.chunks(MAX_PARALLEL)).collect();
        let mut results = Vec::new();
        for batch in batches {
            results.extend(join_all(batch.iter().map(|call| self.answer(*call, round >= WARN_AT_ROUND))).await);
        }

        let step = (asked, digest(results.iter().map(|result| result.text().replace(WARNING, ""))));
        if started.elapsed() >= WAITING {
            self.steps.clear();
        } else if let Some(call) = calls.first().filter(|_| round >= STOP_AT_ROUND && self.steps.contains(&step)) {
            let message = format!(
                "The agent was stopped because it called {} {round} times with the same arguments and the same result. \
                 Tell it what to try instead.",
                excerpt(call.name, 64)
            );
            return Err(Failure::new(FailureKind::Stuck, message));
        }
        self.steps.push(step);
        Ok(results)
    }

    /// How often the latest steps have gone round a circle that `asked` would begin again.
    fn rounds_before(&self, asked: u64) -> usize {
        let rounds = |period: usize| {
            let last = self.steps.rchunks_exact(period).next().filter(|round| round[0].0 == asked);
            self.steps.rchunks_exact(period).take_while(|round| Some(*round) == last).count()
        };
        (1..=MAX_PERIOD).map(rounds).max().unwrap_or(0)
    }

    async fn answer(&self, call: Call<'_>, warn: bool) -> Message {
        let run = async {
            match self.check(call) {
                Ok(arguments) => self.events.tool(call.id, call.name, arguments).await.await,
                Err(refusal) => refusal,
            }
        };
        let mut output =
            self.interrupt.run_until_cancelled(run).await.unwrap_or_else(|| ToolOutput::error("Interrupted."));
        if warn {
            output.text.push_str(WARNING);
        }
        let result = Message::tool_result(call.id, call.name, output);
        self.events.message(result.clone()).await;
        result
    }

    /// The arguments to run it with. A call that makes no sense goes back to the model, which can try again.
    fn check(&self, call: Call) -> Result<Value, ToolOutput> {
        let tool = self.agent.tools.iter().find(|tool| tool.name == call.name);
        let tool = tool.ok_or_else(|| ToolOutput::unknown_tool(call.name))?;
        if !call.arguments.is_object() {
            return Err(ToolOutput::error("The arguments were not a complete JSON object."));
        }
        // A tool whose schema cannot be read checks its own arguments.
        let validator = jsonschema::validator_for(&serde_json::json!(tool.schema)).ok();
        let Some(validator) = validator.filter(|validator| !validator.is_valid(call.arguments)) else {
            return Ok(call.arguments.clone());
        };
        let arguments = without_nulls(call.arguments);
        let complaints = validator.iter_errors(&arguments).take(MAX_COMPLAINTS).map(|error| {
            let place = error.instance_path().to_string().trim_start_matches('/').replace('/', ".");
            let problem = excerpt(&error.masked().to_string(), 300);
            if place.is_empty() { problem } else { format!("{place}: {problem}") }
        });
        let complaints = complaints.collect::<Vec<_>>().join("; ");
        if complaints.is_empty() {
            Ok(arguments)
        } else {
            Err(ToolOutput::error(format!("Not run, for bad arguments: {complaints}")))
        }
    }
}

/// Models often send `null` for what they leave out.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            let given = members.iter().filter(|(_, member)| !member.is_null());
            Value::Object(given.map(|(key, member)| (key.clone(), without_nulls(member))).collect())
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        plain => plain.clone(),
    }
}

fn digest(items: impl Iterator<Item = impl Hash>) -> u64 {
    let mut hasher = DefaultHasher::new();
    items.for_each(|item| item.hash(&mut hasher));
    hasher.finish()
}
