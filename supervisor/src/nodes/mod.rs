//! The machines that are lent to us: who is connected, and how a command reaches one.

use std::sync::Arc;

use crate::app::App;
use crate::store::Tx;

#[derive(Default)]
pub struct Nodes {}

#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
pub struct DiscoverySettings {}

pub const TOOLS: &[&dyn crate::tools::Toolset] = &[];

pub fn start(_app: &Arc<App>, _tx: &Tx) -> anyhow::Result<()> {
    Ok(())
}
