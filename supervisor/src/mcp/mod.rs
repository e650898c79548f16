//! Outside MCP servers, whose tools every backend is offered.

use std::sync::Arc;

use crate::app::App;
use crate::store::Tx;

#[derive(Default)]
pub struct Servers {}

#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
pub struct McpSettings {}

pub const TOOLS: &[&dyn crate::tools::Toolset] = &[];

pub fn start(_app: &Arc<App>, _tx: &Tx) -> anyhow::Result<()> {
    Ok(())
}
