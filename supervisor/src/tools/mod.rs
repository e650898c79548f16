//! The supervisor's own tools, defined once and offered to every backend.

mod exec;
mod files;
mod message;

use std::sync::LazyLock;

pub use message::{Errand, Reach};
use openclaw_backends::{ToolOutput, ToolSpec};
use openclaw_node::{Cell, head_and_tail};
use openclaw_policies::Decision;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::config::Settings;
use crate::gate::{self, Asker, Call, Judge, Permit, Refusal};
use crate::redact;

static SPECS: LazyLock<Vec<ToolSpec>> =
    LazyLock::new(|| [exec::spec(), message::spec()].into_iter().chain(files::specs()).collect());

/// What a call came to.
pub struct Done {
    pub output: ToolOutput,
    /// What the sandbox stopped, each with the setting that would allow it.
    pub blocked: Vec<String>,
}

pub fn offered(settings: &Settings, judge: &Judge) -> Vec<ToolSpec> {
    let is_configured = |spec: &&ToolSpec| spec.name != "message" || !settings.chats.accounts.is_empty();
    SPECS
        .iter()
        .filter(is_configured)
        .filter(|spec| judge.tools.check(&spec.name).decision != Decision::Deny)
        .cloned()
        .collect()
}

/// Takes a call of one of our tools through the gate and, with a permit, does it.
pub async fn call(asker: &Asker, cell: &Cell, id: Option<&str>, name: &str, arguments: Value) -> Result<Done, Refusal> {
    let subject = arguments["command"].as_str().map_or_else(|| arguments.to_string(), str::to_owned);
    let call = match name {
        "exec" => exec::parse(asker, cell, arguments),
        "message" => message::parse(asker, arguments),
        "read" | "write" | "edit" => files::parse(name, arguments),
        _ => Err(anyhow::anyhow!("there is no such tool")),
    };
    match call {
        Ok(call) => Ok(perform(asker, cell, gate::decide(asker, cell, id, call).await?).await),
        Err(problem) => Err(gate::reject(asker, name, &subject, format!("{problem:#}")).await),
    }
}

/// Does what `permit` allows, and records how that ended.
pub async fn perform(asker: &Asker, cell: &Cell, permit: Permit) -> Done {
    let result = match permit.call() {
        Call::Command { plan, .. } => cell.run(plan).await.map(exec::report).map_err(|error| error.to_string()),
        Call::File { op } => cell.file(op.clone()).await.map(files::report).map_err(|error| error.to_string()),
        Call::Message { errand } => message::perform(asker, cell, errand).await.map_err(|error| format!("{error:#}")),
        _ => Err("only the agent itself can carry this out".to_owned()),
    };
    let (mut done, ending) = result.unwrap_or_else(|problem| {
        let ending = format!("not done: {problem}");
        (Done { output: ToolOutput::error(problem), blocked: Vec::new() }, ending)
    });
    permit.conclude(asker, &ending).await;
    let limit = asker.app.settings().config.limits.tool_result_chars.get();
    done.output.text = head_and_tail(&redact::text(&done.output.text), limit).into_owned();
    done
}

impl From<Refusal> for Done {
    fn from(refusal: Refusal) -> Self {
        Self { output: ToolOutput::error(refusal.to_string()), blocked: Vec::new() }
    }
}

fn arguments<T: DeserializeOwned>(value: Value) -> anyhow::Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| anyhow::anyhow!("bad arguments: {error}"))
}
