//! `process`: looks after a session's background commands, with OpenClaw's arguments.

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use openclaw_backends::{ToolOutput, ToolSpec};
use openclaw_node::{RunState, head_and_tail};
use serde::Deserialize;
use serde_json::{Value, json};

use super::background::{self, KILL_PATIENCE};
use super::describe;
use crate::gate::Asker;
use crate::store::places::{self, Run};
use crate::tools::{self, Request, Toolset};
use crate::turns::Workplace;

const NAME: &str = "process";
const MAX_WAIT: Duration = Duration::from_secs(60);
const MAX_LISTED_CHARS: usize = 120;

pub struct Process;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    action: Action,
    session_id: Option<String>,
    /// Milliseconds.
    timeout: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    Poll,
    Log,
    Kill,
}

#[async_trait]
impl Toolset for Process {
    fn has(&self, name: &str) -> bool {
        name == NAME
    }

    async fn specs(&self, asker: &Asker) -> Vec<ToolSpec> {
        let spec = ToolSpec {
            name: NAME.into(),
            description: "Background commands. poll gives new output, waiting `timeout` ms for the end; log gives all."
                .into(),
            schema: json!({"type": "object", "required": ["action"], "properties": {
                "action": {"type": "string", "enum": ["list", "poll", "log", "kill"]},
                "sessionId": {"type": "string"},
                "timeout": {"type": "integer"},
            }}),
        };
        asker.judge().is_ok_and(|judge| judge.offers("exec")).then_some(spec).into_iter().collect()
    }

    async fn plan(&self, _: &Asker, _: &Workplace, name: &str, arguments: Value) -> Result<Request> {
        let Arguments { session_id, .. } = tools::arguments(arguments.clone())?;
        let detail = format!("{} {}", arguments["action"].as_str().unwrap_or_default(), session_id.unwrap_or_default());
        Ok(Request::new(name, arguments, detail))
    }

    async fn perform(&self, asker: &Asker, _: &Workplace, request: &Request) -> Result<ToolOutput> {
        let Arguments { action, session_id, timeout } = tools::arguments(request.arguments.clone())?;
        let (app, session, profile) = (&asker.app, asker.session.clone(), asker.origin.profile());
        let runs = app.store.run(move |tx| places::in_background(tx, &session, profile.name())).await?;
        if action == Action::List {
            return list(asker, runs).await.map(ToolOutput::ok);
        }
        let run = runs.iter().find(|run| Some(run.id.as_str()) == session_id.as_deref().map(str::trim));
        let run = run.context("`sessionId` names no background command of this session; `list` shows them")?;
        let mut patience = Duration::from_millis(timeout.unwrap_or_default()).min(MAX_WAIT);
        if action == Action::Kill {
            background::stop(app, &run.id);
            patience = KILL_PATIENCE;
        }
        let from = if action == Action::Log { 0 } else { run.seen.unsigned_abs() };
        let state = background::state(app, run, from, patience).await?;
        let (output, offset, hints) = match &state {
            RunState::Running { output, offset } => (output.as_str(), *offset, &[][..]),
            RunState::Ended { result, offset } if from == 0 => (result.output.as_str(), *offset, &result.blocked[..]),
            RunState::Ended { result, offset } => {
                (last(&result.output, offset.saturating_sub(from)), *offset, &result.blocked[..])
            }
            _ => ("", from, &[][..]),
        };
        let id = run.id.clone();
        app.store.run(move |tx| places::mark_seen(tx, &id, offset)).await?;
        let output = Some(output.trim_end_matches('\n').to_owned()).filter(|output| !output.is_empty());
        let lines = output.into_iter().chain([format!("({})", describe(&state))]);
        Ok(ToolOutput::ok(
            lines.chain(hints.iter().map(|hint| format!("Sandbox: {hint}"))).collect::<Vec<_>>().join("\n"),
        ))
    }
}

fn last(text: &str, bytes: u64) -> &str {
    &text[text.floor_char_boundary(text.len().saturating_sub(bytes.try_into().unwrap_or(usize::MAX)))..]
}

async fn list(asker: &Asker, runs: Vec<Run>) -> Result<String> {
    if runs.is_empty() {
        return Ok("There are no background commands.".to_owned());
    }
    let lines = move |tx: &crate::store::Tx| {
        let line = |run: &Run| {
            let state = places::result(tx, &run.id)?
                .filter(|_| run.ended)
                .map_or("running".to_owned(), |state| describe(&state));
            let machine = run.remote.as_ref().map(|key| format!(" on {}", key.node.name)).unwrap_or_default();
            Ok(format!(
                "{} ({state}{machine}): {}",
                run.id,
                head_and_tail(&run.command, MAX_LISTED_CHARS).replace('\n', " ")
            ))
        };
        runs.iter().map(line).collect::<Result<Vec<_>>>()
    };
    Ok(asker.app.store.run(lines).await?.join("\n"))
}
