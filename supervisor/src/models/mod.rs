//! Who thinks: providers, their keys, and what to do when one fails.

use std::sync::Arc;

use crate::app::App;
use crate::store::Tx;

pub const COMMANDS: &[crate::inbox::ChatCommand] = &[];

#[derive(Default)]
pub struct Models {}

#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
pub struct AuthSettings {}

pub fn start(_app: &Arc<App>, _tx: &Tx) -> anyhow::Result<()> {
    Ok(())
}
