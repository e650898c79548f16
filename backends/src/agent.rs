//! An agent: one conversation on one runtime.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::mpsc;

use crate::{CliSettings, Endpoint, Failure, FailureKind, Launcher, ToolSpec, Turn, TurnEnd, TurnEvent};

/// Who runs the turn.
#[derive(Clone, Debug, PartialEq)]
pub enum Runtime {
    Claude(CliSettings),
    Codex(CliSettings),
    /// Any other program, started once for each turn. It reports no tool calls and is offered no tools.
    Plain(CliSettings),
    Embedded,
}

impl Runtime {
    /// The runtime that a `cliBackends` id names: `claude-cli`, `codex-cli` or one of the user's own.
    pub fn cli(id: &str, settings: CliSettings) -> Self {
        match id {
            "claude-cli" => Self::Claude(settings),
            "codex-cli" => Self::Codex(settings),
            _ => Self::Plain(settings),
        }
    }

    /// Whether it keeps no conversation of its own, and so reads [`Turn::history`].
    pub fn needs_history(&self) -> bool {
        match self {
            Self::Claude(_) | Self::Codex(_) => false,
            Self::Plain(settings) => !settings.keeps_conversation(),
            Self::Embedded => true,
        }
    }
}

/// Paths are absolute, on the machine where the child runs.
#[derive(Clone, Debug, PartialEq)]
pub struct AgentSpec {
    pub runtime: Runtime,
    /// `None` is the CLI's own default.
    pub model: Option<String>,
    /// The embedded loop's whole system prompt; a CLI adds it to its own.
    pub system_prompt: String,
    /// The caller's tools. Calls arrive as [`TurnEvent::Tool`].
    pub tools: Vec<ToolSpec>,
    pub cwd: PathBuf,
    /// This session's own folder, kept across restarts. The child can write to it but not replace it.
    pub state_dir: PathBuf,
    /// This backend's login on this machine. Grant nothing in it but what [`ChildSpec::write`](crate::ChildSpec::write) names.
    pub login_dir: PathBuf,
    /// `None` uses the CLI's subscription login.
    pub endpoint: Option<Endpoint>,
    /// The last [`TurnEvent::Conversation`].
    pub resume: Option<String>,
}

/// Dropping it, with any turn in progress, is the hard stop: its process tree ends.
pub struct Agent {}

impl Agent {
    /// Resolves when the agent is ready for a turn, or fails within a minute.
    pub async fn start(_spec: AgentSpec, _launcher: Arc<dyn Launcher>) -> Result<Self, Failure> {
        Err(Failure::new(FailureKind::Other, "No backend is available in this build."))
    }

    /// Runs one turn. The caller must keep receiving `events` while it awaits this. After a failure,
    /// [`is_alive`](Self::is_alive) says whether the agent can take another.
    pub async fn turn(&mut self, _turn: Turn, _events: mpsc::Sender<TurnEvent>) -> Result<TurnEnd, Failure> {
        Err(Failure::new(FailureKind::Other, "No backend is available in this build."))
    }

    pub fn is_alive(&self) -> bool {
        false
    }

    /// Ends the process tree, and resolves when it is gone.
    pub async fn shutdown(self) {}
}
