//! What is put to the gate.

use std::collections::BTreeMap;
use std::path::PathBuf;

use openclaw_node::{Cell, ExecRequest, FileOp, Plan, Widening};
use serde::{Deserialize, Serialize};

use crate::tools::{Errand, Request};

/// Stored with its approval, so that it can be acted on after a restart.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Call {
    /// A CLI runs its own commands; for those, `plan` is what we run if the CLI is gone by then.
    Command {
        plan: Box<Plan>,
        env: BTreeMap<String, String>,
    },
    /// One of our file tools.
    File {
        op: FileOp,
    },
    /// A CLI's own file tool.
    AgentRead {
        paths: Vec<PathBuf>,
    },
    AgentWrite {
        paths: Vec<PathBuf>,
        preview: String,
    },
    /// A tool that only the tool policy judges, by OpenClaw's name for it.
    Tool {
        name: String,
        detail: String,
    },
    /// Our `message` tool.
    Message {
        errand: Box<Errand>,
    },
    /// Any other tool of ours.
    Own {
        request: Box<Request>,
    },
    /// An agent's own notes and delegation, which touch nothing.
    Planning {
        name: String,
    },
    /// A connection to a public host that no setting lists.
    Host {
        host: String,
        port: u16,
    },
}

impl Call {
    pub fn command(cell: &Cell, request: ExecRequest) -> Result<Self, openclaw_node::Error> {
        let env = request.env.clone();
        Ok(Self::Command { plan: Box::new(cell.prepare(request)?), env })
    }

    /// Makes a command's plan void if one of `programs` changes while a person thinks.
    pub(super) fn bound_to(self, cell: &Cell, programs: Vec<PathBuf>) -> Result<Self, openclaw_node::Error> {
        let Self::Command { plan, env } = self else { return Ok(self) };
        let (command, workdir) = (plan.command().to_owned(), Some(plan.cwd().to_owned()));
        Self::command(
            cell,
            ExecRequest { command, workdir, env, timeout: plan.timeout(), widening: plan.widening().clone(), programs },
        )
    }

    /// Whether nobody but the agent can carry it out.
    pub(super) fn is_agents_own(&self) -> bool {
        matches!(self, Self::AgentRead { .. } | Self::AgentWrite { .. } | Self::Tool { .. })
    }

    /// OpenClaw's name for the tool.
    pub fn tool(&self) -> &str {
        match self {
            Self::Command { .. } => "exec",
            Self::File { op: FileOp::Read { .. } } | Self::AgentRead { .. } => "read",
            Self::File { op: FileOp::Write { .. } } | Self::AgentWrite { .. } => "write",
            Self::File { op: FileOp::Edit { .. } } => "edit",
            Self::Tool { name, .. } | Self::Planning { name } => name,
            Self::Own { request } => &request.name,
            Self::Host { .. } => "network",
            Self::Message { .. } => "message",
        }
    }

    pub(super) fn paths(&self) -> &[PathBuf] {
        match self {
            Self::File { op: FileOp::Read { path, .. } | FileOp::Write { path, .. } | FileOp::Edit { path, .. } } => {
                std::slice::from_ref(path)
            }
            Self::AgentRead { paths } | Self::AgentWrite { paths, .. } => paths,
            Self::Message { errand } => errand.file().map_or(&[], std::slice::from_ref),
            Self::Command { .. } | Self::Tool { .. } | Self::Own { .. } | Self::Planning { .. } | Self::Host { .. } => {
                &[]
            }
        }
    }

    /// The command itself, or a line that says what would be done.
    pub fn subject(&self) -> String {
        match self {
            Self::Command { plan, .. } => plan.command().to_owned(),
            Self::Tool { name, detail } => format!("{name} {detail}"),
            Self::Own { request } => request.subject.clone(),
            Self::Planning { name } => name.clone(),
            Self::Message { errand } => errand.to_string(),
            Self::Host { host, port } => format!("connect to {host}:{port}"),
            Self::File { .. } | Self::AgentRead { .. } | Self::AgentWrite { .. } => {
                format!("{} {}", self.tool(), listed(self.paths()))
            }
        }
    }

    /// What it gets beyond the sandbox.
    pub(super) fn opens(&self) -> Option<String> {
        let Self::Command { plan, .. } = self else { return None };
        match plan.widening() {
            Widening::None => None,
            Widening::Elevated => {
                Some("everything: it runs outside the sandbox, as you, with your files, keys and network".to_owned())
            }
            Widening::Paths { read, write } => {
                let rights = [("reading", read), ("writing", write)].into_iter().filter(|(_, paths)| !paths.is_empty());
                Some(rights.map(|(right, paths)| format!("{right} {}", listed(paths))).collect::<Vec<_>>().join("; "))
            }
        }
    }

    pub(super) fn preview(&self) -> Option<String> {
        let lines: Vec<_> = match self {
            Self::Command { env, .. } => env.iter().map(|(name, value)| format!("{name}={value}")).collect(),
            Self::File { op: FileOp::Write { content: text, .. } } | Self::AgentWrite { preview: text, .. } => {
                vec![text.clone()]
            }
            Self::File { op: FileOp::Edit { edits, .. } } => {
                edits.iter().map(|edit| format!("- {}\n+ {}", edit.old_text, edit.new_text)).collect()
            }
            Self::Message { errand } => errand.text().cloned().into_iter().collect(),
            Self::Own { request } => request.preview.iter().cloned().collect(),
            _ => Vec::new(),
        };
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}

fn listed(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ")
}
