//! Where a session works: a cell on this machine, or one on a node.

use std::sync::Arc;

use crate::app::App;
use crate::store::Tx;

#[derive(Default)]
pub struct Places {}

pub const TOOLS: &[&dyn crate::tools::Toolset] = &[];

pub fn start(_app: &Arc<App>, _tx: &Tx) -> anyhow::Result<()> {
    Ok(())
}
