//! The machines that are lent to us: who is connected, and how a command reaches one.

pub mod allow;
mod connection;
pub mod discovery;
pub mod door;
pub mod invites;
mod invoke;
pub mod name;
pub mod pairing;
mod registry;
mod tool;

use std::sync::Arc;

pub use connection::{Connection, NODE_METHODS};
pub use discovery::DiscoverySettings;
pub use invoke::{Invocation, InvokeError};
pub use registry::{Node, Nodes};

use crate::app::App;
use crate::store::{self, Tx};

pub const TOOLS: &[&dyn crate::tools::Toolset] = &[&tool::NodesTool];

pub fn start(app: &Arc<App>, tx: &Tx) -> anyhow::Result<()> {
    app.nodes.load(app.settings_changes(), store::nodes::list(tx)?);
    Ok(())
}
