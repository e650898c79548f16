//! `exec`: one shell command, with OpenClaw's arguments.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use openclaw_backends::{ToolOutput, ToolSpec};
use openclaw_node::{Cell, ExecRequest, RunOutput, Widening};
use openclaw_policies::ExecHost;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Done;
use crate::gate::{Asker, Call};

pub fn spec() -> ToolSpec {
    let paths = |what: &str| json!({"type": "array", "items": {"type": "string"}, "description": what});
    ToolSpec {
        name: "exec".into(),
        description: "Runs a bash command in the sandbox and returns its output. Whatever it starts ends with it."
            .into(),
        schema: json!({"type": "object", "required": ["command"], "properties": {
            "command": {"type": "string"},
            "workdir": {"type": "string"},
            "env": {"type": "object", "additionalProperties": {"type": "string"}},
            "timeoutSeconds": {"type": "integer"},
            "readPaths": paths("Paths outside the sandbox that it must read. Asks the person."),
            "writePaths": paths("Paths outside the sandbox that it must change. Asks the person."),
            "elevated": {"type": "boolean", "description": "Run as the user, unconfined, with their credentials. Asks the person."},
        }}),
    }
}

/// Models often send `null` for what they leave out.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    command: String,
    workdir: Option<String>,
    env: Option<BTreeMap<String, String>>,
    #[serde(alias = "timeout")]
    timeout_seconds: Option<u32>,
    read_paths: Option<Vec<PathBuf>>,
    write_paths: Option<Vec<PathBuf>>,
    elevated: Option<bool>,
    host: Option<ExecHost>,
    node: Option<String>,
    background: Option<bool>,
}

pub fn parse(asker: &Asker, cell: &Cell, value: Value) -> Result<Call> {
    let arguments: Arguments = super::arguments(value)?;
    let here = arguments.host != Some(ExecHost::Node) && arguments.node.is_none_or(|node| node.is_empty());
    ensure!(here, "no node is connected; leave out `host` and `node` to run on this machine");
    ensure!(arguments.background != Some(true), "commands cannot run in the background; raise timeoutSeconds instead");

    let (read, write) = (arguments.read_paths.unwrap_or_default(), arguments.write_paths.unwrap_or_default());
    let widening = match arguments.elevated {
        Some(true) => Widening::Elevated,
        _ if read.is_empty() && write.is_empty() => Widening::None,
        _ => Widening::Paths { read, write },
    };
    let asked =
        arguments.timeout_seconds.filter(|&seconds| seconds > 0).map(|seconds| Duration::from_secs(seconds.into()));
    let request = ExecRequest {
        command: arguments.command,
        workdir: arguments.workdir.filter(|folder| !folder.is_empty()).map(Into::into),
        env: arguments.env.unwrap_or_default(),
        timeout: asked.unwrap_or(asker.judge()?.commands.timeout()),
        widening,
        programs: Vec::new(),
    };
    Ok(Call::command(cell, request)?)
}

/// Also returns how it ended, for the audit log.
pub fn report(run: RunOutput) -> (Done, String) {
    let ending = match (run.timed_out, run.exit_code, run.signal) {
        (true, ..) => "ended at its deadline (timeoutSeconds)".to_owned(),
        (_, Some(code), _) => format!("exit {code}"),
        (_, None, signal) => format!("ended by signal {}", signal.unwrap_or_default()),
    };
    let is_error = run.timed_out || run.exit_code != Some(0);
    let mut text = run.output.trim_end_matches('\n').to_owned();
    if text.is_empty() {
        text = format!("({ending}, no output)");
    } else if is_error {
        let _ = write!(text, "\n({ending})");
    }
    for hint in &run.blocked {
        let _ = write!(text, "\nSandbox: {hint}");
    }
    let output = if is_error { ToolOutput::error(text) } else { ToolOutput::ok(text) };
    (Done { output, blocked: run.blocked }, ending)
}
