//! What a supervisor may have this machine do, under its owner's ceiling.
//!
//! `system.*` has OpenClaw's shapes. `agent.*`, whose messages are in [`wire`], serves a session of our own supervisor.

mod agents;
mod audit;
mod ceiling;
mod cells;
mod journal;
mod questions;
mod runs;
mod sessions;
mod system;
pub mod wire;

use std::sync::Arc;

pub(crate) use agents::login_file;
use async_trait::async_trait;
pub use audit::audit;
use audit::refuse;
pub(crate) use ceiling::{read_approvals, takes_approvals};
pub use openclaw_policies::ExecSettings;
use openclaw_protocol::mux::Incoming;
use openclaw_protocol::node::NodeError;
use serde_json::{Value, json};

use crate::daemon::{Call, Capability, Host, Link};

const COMMANDS: [&str; 19] = [
    "system.which",
    "system.run.prepare",
    "system.run",
    wire::POLL,
    wire::KILL,
    wire::PROCESSES,
    wire::STOP_PROCESS,
    "system.execApprovals.get",
    "system.execApprovals.set",
    wire::OPEN,
    wire::LOOK,
    wire::PREPARE,
    wire::RUN,
    wire::FILE,
    wire::READ,
    wire::SAVE,
    wire::EXPLAIN,
    wire::LOGIN,
    wire::LAUNCH,
];

pub struct Service {
    host: Arc<Host>,
    cells: cells::Cells,
    hosted: agents::Hosted,
    runs: Arc<runs::Runs>,
    prepared: system::Prepared,
    line: questions::Line,
    seal: sessions::Seal,
}

impl Service {
    pub fn new(host: Arc<Host>) -> anyhow::Result<Self> {
        Ok(Self {
            cells: cells::Cells::default(),
            hosted: agents::Hosted::default(),
            runs: runs::Runs::new(host.clone())?,
            prepared: system::Prepared::default(),
            line: questions::Line::default(),
            seal: sessions::Seal::open(&host.state)?,
            host,
        })
    }
}

#[async_trait]
impl Capability for Service {
    fn commands(&self) -> Vec<&'static str> {
        COMMANDS.into()
    }

    async fn invoke(&self, call: Call) -> Result<Value, NodeError> {
        self.line.follow(&call.link);
        match call.command.as_str() {
            "system.which" => self.which(call.parse()?).await,
            "system.run.prepare" => self.prepare_argv(call.parse()?).await,
            "system.run" => self.run_argv(call.parse()?, &call).await,
            wire::POLL => Ok(json!(self.runs.poll(call.parse()?, &call).await?)),
            wire::KILL => Ok(json!(self.runs.kill(call.parse()?, &call).await?)),
            wire::PROCESSES => {
                let machine = self.host.machine.clone();
                blocking(move || Ok(json!({"processes": machine.running()}))).await
            }
            wire::STOP_PROCESS => {
                Ok(json!({"stopped": self.host.machine.stop_tree(call.params["id"].as_str().unwrap_or_default())}))
            }
            "system.execApprovals.get" => ceiling::approvals_snapshot(&self.host),
            "system.execApprovals.set" => {
                Err(refuse(&self.host, "policy", "", "only this node's owner can change its policy, in its own files"))
            }
            wire::LOGIN => self.login(call.parse()?).await,
            _ => self.serve_session(&call).await,
        }
    }

    fn streams(&self) -> &'static [&'static str] {
        &[wire::LAUNCH]
    }

    async fn accept(&self, link: Link, incoming: Incoming) {
        self.line.follow(&link);
        if let Err(error) = self.serve_agent(link, incoming.stream).await {
            tracing::debug!(%error, "an agent's stream broke");
        }
    }

    fn load(&self) -> usize {
        self.runs.count()
    }

    async fn stop(&self) {
        self.runs.stop().await;
    }
}

/// For work that touches the disk, or may take long.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, NodeError> + Send + 'static,
) -> Result<T, NodeError> {
    tokio::task::spawn_blocking(work).await.map_err(failed)?
}

fn failed(error: impl std::fmt::Display) -> NodeError {
    NodeError::unavailable(error.to_string())
}
