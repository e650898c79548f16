//! Sessions that an editor drives, and chats that attach to them.

use std::sync::Arc;

use crate::app::App;
use crate::store::Tx;

pub const COMMANDS: &[crate::inbox::ChatCommand] = &[];

#[derive(Default)]
pub struct Editors {}

#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
pub struct AcpSettings {}

pub fn start(_app: &Arc<App>, _tx: &Tx) -> anyhow::Result<()> {
    Ok(())
}
