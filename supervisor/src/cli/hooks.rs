//! `hooks`.

use std::process::ExitCode;

use serde_json::Value;

use super::Context;
use super::output::{table, text};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List hooks, webhooks and mailboxes, and how each is doing (the default)
    List,
}

pub async fn run(context: Context, arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Action::List = arguments.action.unwrap_or(Action::List);
    let listing = context.connect().await?.call("hooks.list", Value::Null).await?;
    let row = |hook: &Value| {
        let state = if hook["enabled"] == true { "on" } else { "off" };
        [text(&hook["name"]), text(&hook["kind"]), state.to_owned(), text(&hook["events"]), text(&hook["note"])]
    };
    let head = ["NAME", "KIND", "STATE", "ON", "NOTE"];
    context.out.show(&listing, || table(&listing["hooks"], "There are no hooks.", head, row));
    Ok(ExitCode::SUCCESS)
}
