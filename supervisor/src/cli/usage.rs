//! `usage`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};

use super::Context;
use super::output::{table, text};
use crate::budgets::caps::dollars;
use crate::store::budgets::Grouping;

#[derive(clap::Args)]
pub struct Arguments {
    /// What each row sums up
    #[arg(long, value_enum, default_value = "day")]
    by: Grouping,
    /// How far back to look, today included
    #[arg(long, default_value_t = 30)]
    days: u16,
    /// Only this agent
    #[arg(long)]
    agent: Option<String>,
}

pub async fn run(context: Context, Arguments { by, days, agent }: Arguments) -> Result<ExitCode> {
    let usage = context.connect().await?.call("usage.cost", json!({"by": by, "days": days, "agentId": agent})).await?;
    context.out.show(&usage, || describe(&usage));
    Ok(ExitCode::SUCCESS)
}

fn describe(usage: &Value) -> String {
    let money = |amount: &Value| dollars(amount.as_f64().unwrap_or_default());
    let row = |row: &Value| {
        let cost = match &row["unpricedTokens"] {
            none if *none == 0 => money(&row["totalCost"]),
            all if *all == row["totalTokens"] => "unknown".to_owned(),
            _ => format!("{} + unknown", money(&row["totalCost"])),
        };
        let name = Some(text(&row["name"])).filter(|name| !name.is_empty()).unwrap_or_else(|| "(no job)".to_owned());
        let [turns, input, output, cached] = ["turns", "input", "output", "cacheRead"].map(|field| text(&row[field]));
        [name, turns, input, output, cached, cost]
    };
    let (mut rows, mut totals) = (usage["rows"].as_array().cloned().unwrap_or_default(), usage["totals"].clone());
    totals["name"] = "Total".into();
    rows.extend((!rows.is_empty()).then_some(totals));
    let head = text(&usage["by"]).to_uppercase();
    let mut parts =
        vec![table(&rows.into(), "Nothing was used.", [&head, "TURNS", "IN", "OUT", "CACHED", "COST"], row)];
    if usage["totals"]["unpricedTokens"] != 0 {
        parts.push(format!(
            "Tokens of an unknown price count as {} under a cap (budget.unknownPrice). Give the model a `cost` to count them exactly.",
            money(&usage["totals"]["assumedCost"])
        ));
    }
    let gauge = |gauge: &Value| {
        let amount = |field: &str| match gauge[field].as_f64().unwrap_or_default() {
            amount if gauge["measure"] == "cost" => dollars(amount),
            count => count.to_string(),
        };
        [text(&gauge["setting"]), text(&gauge["scope"]), amount("used"), amount("cap")]
    };
    parts.push(table(&usage["budgets"], "No budget is set.", ["BUDGET", "FOR", "USED", "CAP"], gauge));
    parts.join("\n\n")
}
