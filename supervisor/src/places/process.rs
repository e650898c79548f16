//! `process`: looks after a session's background commands, with OpenClaw's arguments.

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use openclaw_backends::Argument::{Integer, OneOf, Text};
use openclaw_backends::{ToolOutput, ToolSpec};
use openclaw_node::{RunState, head_and_tail};
use serde::Deserialize;
use serde_json::Value;

use super::background::{self, KILL_PATIENCE};
use super::output::{page, unseen};
use super::{Workplace, describe};
use crate::gate::Asker;
use crate::store::places::{self, Run};
use crate::tools::{self, Request, Toolset};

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
    /// For `log`, in lines counted from 0.
    offset: Option<usize>,
    limit: Option<usize>,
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
        let about = "Background commands. poll gives new output, waiting `timeout` ms for the end; log gives lines.";
        let mut arguments = vec![("action", OneOf(&["list", "poll", "log", "kill"])), ("sessionId", Text)];
        arguments.extend(["timeout", "offset", "limit"].map(|name| (name, Integer)));
        let spec = ToolSpec::new(NAME, about, &["action"], &arguments);
        asker.judge().is_ok_and(|judge| judge.offers("exec")).then_some(spec).into_iter().collect()
    }

    async fn plan(&self, _: &Asker, _: &Workplace, name: &str, arguments: Value) -> Result<Request> {
        let Arguments { session_id, .. } = tools::arguments(arguments.clone())?;
        let detail = format!("{} {}", arguments["action"].as_str().unwrap_or_default(), session_id.unwrap_or_default());
        Ok(Request::new(name, arguments, detail))
    }

    async fn perform(&self, asker: &Asker, _: &Workplace, request: &Request) -> Result<ToolOutput> {
        let Arguments { action, session_id, timeout, offset, limit } = tools::arguments(request.arguments.clone())?;
        let (app, session, profile) = (&asker.app, asker.session.clone(), asker.origin.profile());
        let runs = app.store.run(move |tx| places::in_background(tx, &session, profile.name())).await?;
        if action == Action::List {
            return list(asker, runs).await.map(ToolOutput::ok);
        }
        let run = runs.into_iter().find(|run| Some(run.id.as_str()) == session_id.as_deref().map(str::trim));
        let mut run = run.context("`sessionId` names no background command of this session; `list` shows them")?;
        let mut patience = Duration::from_millis(timeout.unwrap_or_default()).min(MAX_WAIT);
        if action == Action::Kill {
            background::stop(app, &run).await?;
            (run.stopping, patience) = (true, KILL_PATIENCE);
        }
        let from = if action == Action::Log { 0 } else { run.seen.unsigned_abs() };
        let state = background::state(app, &run, from, patience).await?;
        let (output, total, hints) = match &state {
            RunState::Running { output, offset } => (output.as_str(), *offset, &[][..]),
            RunState::Ended { result, offset } => (unseen(&result.output, from, *offset), *offset, &result.blocked[..]),
            _ => ("", from, &[][..]),
        };
        let output = if action == Action::Log && offset.or(limit).is_some() {
            page(output, offset.unwrap_or_default(), limit.unwrap_or(usize::MAX))
        } else {
            app.store.run(move |tx| places::mark_seen(tx, &run.id, total)).await?;
            output.trim_end_matches('\n').to_owned()
        };
        let mut lines: Vec<_> = Some(output).filter(|output| !output.is_empty()).into_iter().collect();
        lines.push(format!("({})", describe(&state)));
        lines.extend(hints.iter().map(|hint| format!("Sandbox: {hint}")));
        Ok(ToolOutput::ok(lines.join("\n")))
    }
}

async fn list(asker: &Asker, runs: Vec<Run>) -> Result<String> {
    if runs.is_empty() {
        return Ok("There are no background commands.".to_owned());
    }
    let lines = move |tx: &crate::store::Tx| {
        let line = |run: &Run| {
            let open = if run.stopping { "being stopped" } else { "running" };
            let state = places::result(tx, &run.id)?.map_or(open.to_owned(), |state| describe(&state));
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
