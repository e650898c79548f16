//! An agent: one conversation on one runtime.

use std::sync::Arc;

use tokio::sync::mpsc;

use crate::acp::Acp;
use crate::claude::Claude;
use crate::codex::Codex;
use crate::embedded::Embedded;
use crate::events::Events;
use crate::plain::Plain;
use crate::{AgentSpec, CliSettings, Failure, FailureKind, Launcher, Turn, TurnEnd, TurnEvent};

/// Who runs the turn.
#[derive(Clone, Debug, PartialEq)]
pub enum Runtime {
    Claude(CliSettings),
    Codex(CliSettings),
    /// An agent that speaks the Agent Client Protocol.
    Acp(CliSettings),
    /// Any other program, started once for each turn. It reports no tool calls and is offered no tools.
    Plain(CliSettings),
    Embedded,
}

impl Runtime {
    /// The ACP agents that need no entry in `cliBackends`.
    pub const PRESETS: [&str; 3] = ["claude-agent-acp", "codex-acp", "gemini"];

    /// The runtime that a `cliBackends` id names: `claude-cli`, `codex-cli`, a preset or one of the user's own.
    pub fn cli(id: &str, settings: CliSettings) -> Self {
        if let Some(settings) = settings.for_acp(id) {
            return Self::Acp(settings);
        }
        match id {
            "claude-cli" => Self::Claude(settings),
            "codex-cli" => Self::Codex(settings),
            _ => Self::Plain(settings),
        }
    }

    /// Whether it may have no conversation of its own, and so reads [`Turn::history`].
    pub fn needs_history(&self) -> bool {
        match self {
            Self::Claude(_) | Self::Codex(_) => false,
            Self::Plain(settings) => !settings.keeps_conversation(),
            Self::Acp(_) | Self::Embedded => true,
        }
    }

    /// Whether a turn in which it asked for nothing has done nothing. An ACP agent decides for itself what it asks.
    pub fn reports_every_call(&self) -> bool {
        !matches!(self, Self::Acp(_) | Self::Plain(_))
    }
}

/// Dropping it, with any turn in progress, is the hard stop: its process tree ends.
pub struct Agent {
    backend: Backend,
    /// Still set at the next call if a turn's future was dropped, leaving a child in the middle of it.
    mid_turn: bool,
}

enum Backend {
    Claude(Claude),
    Codex(Codex),
    Acp(Box<Acp>),
    Plain(Box<Plain>),
    Embedded(Box<Embedded>),
}

impl Agent {
    /// Resolves when the agent is ready for a turn, or fails after a minute or two. A plain CLI is first
    /// launched by a turn.
    pub async fn start(spec: AgentSpec, launcher: Arc<dyn Launcher>) -> Result<Self, Failure> {
        // Boxed, so that the embedded loop's callers do not carry the CLIs' large futures.
        let backend = match &spec.runtime {
            Runtime::Claude(settings) => Backend::Claude(Box::pin(Claude::start(&spec, settings, &*launcher)).await?),
            Runtime::Codex(settings) => Backend::Codex(Box::pin(Codex::start(&spec, settings, &*launcher)).await?),
            Runtime::Acp(settings) => Backend::Acp(Box::new(Box::pin(Acp::start(&spec, settings, launcher)).await?)),
            Runtime::Plain(settings) => Backend::Plain(Box::new(Plain::new(settings.clone(), spec, launcher)?)),
            Runtime::Embedded => Backend::Embedded(Box::new(Embedded::new(spec)?)),
        };
        Ok(Self { backend, mid_turn: false })
    }

    /// Runs one turn. The caller must keep receiving `events` while it awaits this. After a failure or an
    /// interrupt, [`is_alive`](Self::is_alive) says whether the agent can take another.
    pub async fn turn(&mut self, turn: Turn, events: mpsc::Sender<TurnEvent>) -> Result<TurnEnd, Failure> {
        if self.mid_turn {
            return Err(Failure::new(FailureKind::Crashed, "The agent was stopped in the middle of its last turn."));
        }
        if turn.interrupt.is_cancelled() {
            return Ok(TurnEnd { interrupted: true, ..TurnEnd::default() });
        }
        let events = Events(events);
        self.mid_turn = true;
        let end = match &mut self.backend {
            Backend::Claude(claude) => Box::pin(claude.turn(turn, &events)).await,
            Backend::Codex(codex) => Box::pin(codex.turn(turn, &events)).await,
            Backend::Acp(acp) => Box::pin(acp.turn(turn, &events)).await,
            Backend::Plain(plain) => Box::pin(plain.turn(turn, &events)).await,
            Backend::Embedded(embedded) => embedded.turn(turn, &events).await,
        };
        self.mid_turn = false;
        end
    }

    pub fn is_alive(&self) -> bool {
        match &self.backend {
            _ if self.mid_turn => false,
            Backend::Claude(Claude { child, .. }) | Backend::Codex(Codex { child, .. }) => child.is_alive(),
            Backend::Acp(acp) => acp.child.is_alive(),
            Backend::Plain(_) | Backend::Embedded(_) => true,
        }
    }

    /// Ends the process tree, and resolves when it is gone.
    pub async fn shutdown(self) {
        let child = match self.backend {
            Backend::Claude(Claude { child, .. }) | Backend::Codex(Codex { child, .. }) => Some(child),
            Backend::Acp(acp) => Some(acp.child),
            Backend::Plain(plain) => plain.child,
            Backend::Embedded(_) => None,
        };
        if let Some(mut child) = child {
            child.stop().await;
        }
    }
}
