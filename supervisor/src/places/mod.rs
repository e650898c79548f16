//! Where a session works: a cell on this machine, or one on a node.

mod background;
mod foreign;
mod launch;
mod output;
mod place;
mod process;
mod remote;
mod runs;
mod view;
mod workplace;

use std::sync::Arc;

pub use background::end_background;
pub use foreign::ForeignRun;
pub use launch::RemoteModel;
use openclaw_node::service::wire;
pub use place::{Place, Tenant};
pub use remote::{choose_for, has_label};
pub use runs::{Ran, describe, resume, run};
use serde::{Deserialize, Serialize};
pub use view::View;
pub use workplace::Workplace;

use crate::app::App;
use crate::store::{self, Tx};

#[derive(Default)]
pub struct Places {
    remotes: remote::Remotes,
    launches: launch::Launches,
    background: background::Background,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeRef {
    pub id: String,
    pub name: String,
}

impl From<&crate::nodes::Node> for NodeRef {
    fn from(node: &crate::nodes::Node) -> Self {
        Self { id: node.id.clone(), name: node.name.clone() }
    }
}

pub const TOOLS: &[&dyn crate::tools::Toolset] = &[&process::Process];

pub fn start(app: &Arc<App>, tx: &Tx) -> anyhow::Result<()> {
    app.nodes.accept_streams(wire::PIPE, launch::accept_pipe);
    app.nodes.accept_streams(wire::HOST, remote::accept_question);
    for run in store::places::open(tx)? {
        match run.turn {
            Some(turn) => runs::recover(app, tx, turn, run)?,
            None => background::recover(app, tx, run)?,
        }
    }
    Ok(())
}
