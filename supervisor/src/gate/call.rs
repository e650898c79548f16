//! What is put to the gate.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use openclaw_node::service::wire::{self, Prepared, Ticket};
use openclaw_node::{ExecRequest, FileOp, Plan, Widening};
use serde::{Deserialize, Serialize};

use crate::places::{ForeignRun, NodeRef, Place};
use crate::tools::{Errand, Request};

/// Stored with its approval, so that it can be acted on after a restart.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Call {
    /// A CLI runs its own commands; for those, `plan` is what we run if the CLI is gone by then.
    Command {
        plan: Box<Plan>,
        env: BTreeMap<String, String>,
        on_node: Option<Box<OnNode>>,
        background: bool,
    },
    /// A command on a node that is not one of ours.
    ForeignCommand {
        run: Box<ForeignRun>,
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

/// The node that prepared a plan, and its word for that.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OnNode {
    pub node: NodeRef,
    pub ticket: Ticket,
}

impl Call {
    pub async fn command(place: &Place, request: ExecRequest) -> Result<Self> {
        let env = request.env.clone();
        let (plan, on_node) = match place {
            Place::Here(cell) => (cell.prepare(request)?, None),
            Place::Node(remote) => {
                let Prepared { plan, ticket } = remote.ask(wire::PREPARE, &request).await?;
                let is_same = plan.command() == request.command;
                anyhow::ensure!(is_same, "the node prepared another command than it was given");
                (plan, Some(Box::new(OnNode { node: remote.node.clone(), ticket })))
            }
        };
        Ok(Self::Command { plan: Box::new(plan), env, on_node, background: false })
    }

    /// Makes a command's plan void if one of `programs` changes while a person thinks. A node has done that itself.
    pub(super) fn bound_to(self, programs: &[PathBuf]) -> Result<Self> {
        let Self::Command { plan, env, on_node: None, background } = self else { return Ok(self) };
        Ok(Self::Command { plan: Box::new(plan.bound_to(programs)?), env, on_node: None, background })
    }

    /// The node that a command is for.
    pub fn node(&self) -> Option<&NodeRef> {
        match self {
            Self::Command { on_node, .. } => on_node.as_ref().map(|bound| &bound.node),
            Self::ForeignCommand { run } => Some(&run.node),
            _ => None,
        }
    }

    /// Why that node wants a person's answer.
    pub(super) fn insists(&self) -> Option<&str> {
        match self {
            Self::Command { on_node, .. } => on_node.as_ref()?.ticket.insists.as_deref(),
            Self::ForeignCommand { run } => run.insists.as_deref(),
            _ => None,
        }
    }

    pub(super) fn cwd(&self) -> Option<String> {
        match self {
            Self::Command { plan, .. } => Some(plan.cwd().to_string_lossy().into_owned()),
            Self::ForeignCommand { run } => run.cwd().map(str::to_owned),
            _ => None,
        }
    }

    /// Whether nobody but the agent can carry it out.
    pub(super) fn is_agents_own(&self) -> bool {
        matches!(self, Self::AgentRead { .. } | Self::AgentWrite { .. } | Self::Tool { .. })
    }

    /// OpenClaw's name for the tool.
    pub fn tool(&self) -> &str {
        match self {
            Self::Command { .. } | Self::ForeignCommand { .. } => "exec",
            Self::File { op: FileOp::Read { .. } } | Self::AgentRead { .. } => "read",
            Self::File { op: FileOp::Write { .. } } | Self::AgentWrite { .. } => "write",
            Self::File { op: FileOp::Edit { .. } } => "edit",
            Self::File { op: FileOp::Patch(_) } => "apply_patch",
            Self::Tool { name, .. } | Self::Planning { name } => name,
            Self::Own { request } => &request.name,
            Self::Host { .. } => "network",
            Self::Message { .. } => "message",
        }
    }

    pub(super) fn paths(&self) -> &[PathBuf] {
        match self {
            Self::File { op } => op.paths(),
            Self::AgentRead { paths } | Self::AgentWrite { paths, .. } => paths,
            Self::Message { errand } => errand.file().map_or(&[], std::slice::from_ref),
            Self::Command { .. }
            | Self::ForeignCommand { .. }
            | Self::Tool { .. }
            | Self::Own { .. }
            | Self::Planning { .. }
            | Self::Host { .. } => &[],
        }
    }

    /// The command itself, or a line that says what would be done.
    pub fn subject(&self) -> String {
        match self {
            Self::Command { plan, .. } => plan.command().to_owned(),
            Self::ForeignCommand { run } => run.request.command.clone(),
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
        let plan = match self {
            Self::Command { plan, .. } => plan,
            Self::ForeignCommand { .. } => return Some("everything: that node has no sandbox".to_owned()),
            _ => return None,
        };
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
            Self::Command { plan, .. } => {
                plan.overrides().iter().map(|(name, value)| format!("{name}={value}")).collect()
            }
            Self::ForeignCommand { run } => {
                run.request.env.iter().map(|(name, value)| format!("{name}={value}")).collect()
            }
            Self::File { op: FileOp::Patch(patch) } => vec![patch.text().to_owned()],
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
