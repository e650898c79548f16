//! Tokens and cost.

use anyhow::Result;
use openclaw_policies::scopes::Scope;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Methods};
use crate::budgets::caps;
use crate::clock;
use crate::store::Tx;
use crate::store::budgets::{self, Filter, Grouping, Spend};

const MAX_ROWS: u32 = 1000;

pub fn register(methods: &mut Methods) {
    methods.add_tx("usage.cost", Scope::Read, cost);
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Query {
    days: Option<u16>,
    agent_id: Option<String>,
    #[serde(default)]
    by: Grouping,
}

/// `daily` and `totals` are OpenClaw's.
fn cost(call: &Call, tx: &Tx, query: Query) -> Result<Value> {
    let (settings, days) = (call.app.settings(), u32::from(query.days.unwrap_or(30)).max(1));
    let filter = Filter { from: &caps::day(&settings, days - 1), agent: query.agent_id.as_deref(), job: None };
    let rows = |by, label: &str| -> Result<Vec<Value>> {
        let named = |(name, spend): (String, Spend)| {
            let mut row = to_wire(&spend);
            row[label] = name.into();
            row
        };
        Ok(budgets::grouped(tx, filter, by, MAX_ROWS)?.into_iter().map(named).collect())
    };
    Ok(json!({"updatedAt": clock::now(), "days": days, "daily": rows(Grouping::Day, "date")?,
        "totals": to_wire(&budgets::total(tx, filter)?), "by": query.by, "rows": rows(query.by, "name")?,
        "budgets": caps::all(&settings, tx)?}))
}

fn to_wire(spend: &Spend) -> Value {
    json!({"turns": spend.turns, "input": spend.input, "output": spend.output, "cacheRead": spend.cache_read,
        "cacheWrite": spend.cache_write, "totalTokens": spend.tokens(), "totalCost": spend.cost,
        "unpricedTokens": spend.unpriced_tokens, "assumedCost": spend.assumed_cost})
}
