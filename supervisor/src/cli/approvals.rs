//! `approvals` and `audit`.

use anyhow::Result;
use openclaw_protocol::client::Client;
use serde::Deserialize;
use serde_json::{Value, json};

use super::output::{Output, listed_by, local_time, table, text};
use crate::approvals::{Answer, Card};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show what waits for an answer, and what was allowed for good (the default)
    List,
    /// Show only what waits for an answer
    Pending,
    /// Allow a pending call
    Allow {
        /// The id that `approvals pending` shows
        id: String,
        /// Also store the rule that its card shows
        #[arg(long)]
        always: bool,
    },
    /// Deny a pending call
    Deny {
        /// The id that `approvals pending` shows
        id: String,
    },
    /// Show only what was allowed for good
    Grants,
    /// Take a grant back
    Revoke {
        /// The grant's id, or its whole pattern
        id: String,
        /// Only among this agent's grants
        #[arg(long)]
        agent: Option<String>,
    },
}

pub async fn run(mut client: Client, action: Option<Action>, out: Output) -> Result<()> {
    let (id, answer) = match action.unwrap_or(Action::List) {
        Action::Allow { id, always } => (id, if always { Answer::AllowAlways } else { Answer::AllowOnce }),
        Action::Deny { id } => (id, Answer::Deny),
        Action::Revoke { id, agent } => {
            let revoked = client.call("exec.grants.revoke", json!({"id": id, "agentId": agent})).await?;
            out.show(&revoked, || "Revoked.".to_owned());
            return Ok(());
        }
        listing => {
            let pending = client.call("exec.approval.list", Value::Null).await?;
            let grants = client.call("exec.grants.list", Value::Null).await?["grants"].take();
            match listing {
                Action::Pending => out.show(&pending, || cards(&pending)),
                Action::Grants => out.show(&grants, || rules(&grants)),
                _ => out.show(&json!({"pending": pending, "grants": grants}), || {
                    format!("{}\n\n{}", cards(&pending), rules(&grants))
                }),
            }
            return Ok(());
        }
    };
    let resolved = client
        .call("exec.approval.resolve", json!({"id": id, "decision": answer}))
        .await
        .map_err(listed_by("approvals pending"))?;
    out.show(&resolved, || text(&resolved["summary"]));
    Ok(())
}

fn cards(pending: &Value) -> String {
    let cards: Vec<_> = pending.as_array().into_iter().flatten().map(describe).collect();
    if cards.is_empty() { "Nothing waits for approval.".to_owned() } else { cards.join("\n\n") }
}

fn rules(grants: &Value) -> String {
    let row = |grant: &Value| ["id", "agentId", "kind", "rule"].map(|field| text(&grant[field]));
    table(grants, "Nothing was allowed for good.", ["GRANT", "AGENT", "KIND", "RULE"], row)
}

/// The command's lines carry a mark, so that none of them can pass for one of ours.
pub fn describe(approval: &Value) -> String {
    let card = Card::deserialize(&approval["request"]).unwrap_or_default();
    let marked = |value: &str| text(&json!(value)).replace('\n', "\n  | ");
    let details: String =
        card.details().iter().map(|(label, value)| format!("\n  {label}: {}", marked(value))).collect();
    format!(
        "Approval {}, until {}:\n  | {}{details}",
        text(&approval["id"]),
        local_time(&approval["expiresAtMs"]),
        marked(&card.command)
    )
}

#[derive(clap::Args)]
pub struct AuditArguments {
    /// Only this session
    #[arg(long, value_name = "KEY")]
    session: Option<String>,
    /// How many to list
    #[arg(long, default_value_t = 50)]
    limit: usize,
}

pub async fn audit(mut client: Client, arguments: AuditArguments, out: Output) -> Result<()> {
    let mut decisions: Vec<Value> = Vec::new();
    while decisions.len() < arguments.limit {
        let (before, limit) =
            (decisions.last().map(|decision| &decision["id"]), (arguments.limit - decisions.len()).min(100));
        let mut page = client
            .call("audit.decisions", json!({"sessionKey": arguments.session, "before": before, "limit": limit}))
            .await?;
        match page["decisions"].take() {
            Value::Array(page) if !page.is_empty() => decisions.extend(page),
            _ => break,
        }
    }
    let row = |decision: &Value| {
        let verdict = if decision["allowed"] == true { "allowed" } else { "denied" };
        let [asked_by, what, by, why, outcome] =
            ["askedBy", "subject", "decidedBy", "reason", "outcome"].map(|field| text(&decision[field]));
        [local_time(&decision["atMs"]), asked_by, what, verdict.to_owned(), by, outcome, why]
    };
    let decisions = json!(decisions);
    out.show(&decisions, || {
        table(
            &decisions,
            "Nothing has been decided yet.",
            ["WHEN", "FOR", "WHAT", "VERDICT", "BY", "OUTCOME", "WHY"],
            row,
        )
    });
    Ok(())
}
