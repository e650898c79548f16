//! Forgets the records that turns leave behind.
//!
//! Their keys grow with time, so the expired ones are at the front of each table. That spares every turn the writes of an
//! index by age.

use anyhow::Result;

use super::Tx;
use crate::clock::{self, Millis};

/// Rows of one table in one commit, which turns wait for.
const BATCH: u32 = 256;
/// Whatever their age: after a crash they tell what the turn had been permitted, asked and charged.
const TURN_IS_OVER: &str = "NOT EXISTS (SELECT 1 FROM inbox WHERE inbox.id = old.turn AND ended_at IS NULL)";
/// A later task may need its result.
const FLOW_IS_OVER: &str =
    "NOT EXISTS (SELECT 1 FROM tasks WHERE ended_at IS NULL AND record ->> 'flow' = old.record ->> 'flow')";

/// What is older than these goes.
#[derive(Clone, Copy)]
pub struct Cutoffs {
    pub outcomes: Millis,
    pub audit: Millis,
    pub usage: Millis,
}

/// Removes a batch from each table. False once there was nothing to remove.
pub fn prune(tx: &Tx, cutoffs: Cutoffs) -> Result<bool> {
    let mut removed = 0;
    for (table, key, time, condition, before) in [
        ("inbox", "id", "ended_at", "true", cutoffs.outcomes),
        ("approvals", "rowid", "ruled_at", TURN_IS_OVER, cutoffs.outcomes),
        ("tasks", "rowid", "ended_at", FLOW_IS_OVER, cutoffs.outcomes),
        ("audit", "id", "at", TURN_IS_OVER, cutoffs.audit),
        ("usage_turns", "turn", "at", TURN_IS_OVER, cutoffs.usage),
    ] {
        // Rows that have not ended, or that a wrong clock has dated ahead, do not hold up those behind them.
        let oldest = format!(
            "SELECT {key} AS key, {time} AS time FROM {table} AS old WHERE {time} <= ? AND {condition}
            ORDER BY {key} LIMIT {BATCH}"
        );
        let sql = format!("DELETE FROM {table} WHERE {key} IN (SELECT key FROM ({oldest}) WHERE time < ?)");
        removed += tx.change(&sql, [clock::now(), before])?;
    }
    Ok(removed > 0)
}
