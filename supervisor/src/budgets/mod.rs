//! What turns cost, and the caps on that.

use std::sync::Arc;

use crate::app::App;
use crate::store::Tx;

pub const COMMANDS: &[crate::inbox::ChatCommand] = &[];

#[derive(Default)]
pub struct Budgets {}

#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
pub struct BudgetSettings {}

pub fn start(_app: &Arc<App>, _tx: &Tx) -> anyhow::Result<()> {
    Ok(())
}
