//! `channels` and `pairing`.

use std::io::IsTerminal;

use anyhow::Result;
use openclaw_protocol::client::Client;
use serde_json::{Value, json};

use super::output::{Output, local_time, table, text};

#[derive(clap::Subcommand)]
pub enum ChannelsAction {
    /// Show each chat account's health (the default)
    #[command(alias = "list")]
    Status,
    /// Link an account that takes no token, such as WhatsApp's, by a QR code
    Login(super::channel_login::Arguments),
    /// Unlink such an account, and delete its keys
    Logout(super::channel_login::Arguments),
}

#[derive(clap::Subcommand)]
pub enum PairingAction {
    /// List the requests and the paired senders (the default)
    List {
        /// Only this channel, such as telegram
        channel: Option<String>,
    },
    /// Let the sender who was given this code talk to the agents
    #[command(allow_missing_positional = true)]
    Approve {
        /// The channel, such as telegram
        channel: Option<String>,
        /// The code that the sender was sent
        code: String,
        /// Also make them an owner, who approves commands and works in the real workspace
        #[arg(long)]
        owner: bool,
    },
    /// Unpair a sender, or turn their request down
    #[command(alias = "revoke")]
    Remove {
        /// The channel, such as telegram
        channel: String,
        /// The sender's id on that channel
        sender: String,
    },
}

pub async fn status(mut client: Client, out: Output) -> Result<()> {
    let status = client.call("channels.status", Value::Null).await?;
    let lines: Vec<_> = status["accounts"].as_array().into_iter().flatten().map(describe).collect();
    out.show(&status, || {
        if lines.is_empty() {
            "No channel is configured. `openclaw-supervisor onboard` connects one.".into()
        } else {
            lines.join("\n")
        }
    });
    Ok(())
}

pub fn describe(account: &Value) -> String {
    let mut line =
        format!("{}/{}: {}", text(&account["channel"]), text(&account["accountId"]), text(&account["state"]));
    if account["lastAliveAtMs"].is_number() {
        line += &format!(", last answered {}", local_time(&account["lastAliveAtMs"]));
    }
    if account["queued"] != 0 {
        line += &format!(", {} to send", account["queued"]);
    }
    if account["lastError"].is_string() {
        line += &format!("; last failure: {}", text(&account["lastError"]));
    }
    line
}

pub async fn pairing(mut client: Client, action: Option<PairingAction>, out: Output) -> Result<()> {
    match action.unwrap_or(PairingAction::List { channel: None }) {
        PairingAction::List { channel } => {
            let list = client.call("channels.pairing.list", json!({"channel": channel})).await?;
            out.show(&list, || listing(&list));
        }
        PairingAction::Approve { channel, code, owner } => {
            let list = client.call("channels.pairing.list", json!({"channel": channel})).await?;
            let has_code = |request: &&Value| text(&request["code"]).eq_ignore_ascii_case(code.trim());
            let first =
                list["requests"].as_array().into_iter().flatten().find(has_code).filter(|_| list["hasOwner"] == false);
            let make_owner = owner || !out.json && first.is_some_and(offer_ownership);
            let params = json!({"channel": channel, "code": code, "makeOwner": make_owner});
            let approved = client.call("channels.pairing.approve", params).await?;
            let who = who(&approved["paired"]);
            out.show(&approved, || match (make_owner, first) {
                (true, _) => format!("Paired {who}, and added them to commands.ownerAllowFrom."),
                (false, None) => format!("Paired {who}."),
                (false, Some(_)) => format!(
                    "Paired {who}. There is no owner yet, so nobody can approve a command from chat. \
                     To make them one, add \"{who}\" to commands.ownerAllowFrom."
                ),
            });
        }
        PairingAction::Remove { channel, sender } => {
            let removed =
                client.call("channels.pairing.remove", json!({"channel": channel, "senderId": sender})).await?;
            out.show(&removed, || {
                "Removed. An entry in allowFrom or commands.ownerAllowFrom still admits them.".into()
            });
        }
    }
    Ok(())
}

fn who(pairing: &Value) -> String {
    format!("{}:{}", text(&pairing["channel"]), text(&pairing["senderId"]))
}

/// Without a terminal the answer is no: an owner is never made in silence.
fn offer_ownership(request: &Value) -> bool {
    if !std::io::stdin().is_terminal() {
        return false;
    }
    let (who, name) = (who(request), text(&request["name"]));
    eprint!(
        "There is no owner yet. Make {who} ({name}) the owner, who approves commands and works in your workspace? [y/N] "
    );
    let answer = std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

fn listing(list: &Value) -> String {
    let request = |one: &Value| ["code", "channel", "accountId", "senderId", "name"].map(|field| text(&one[field]));
    let sender = |one: &Value| ["channel", "accountId", "senderId", "name"].map(|field| text(&one[field]));
    let requests = table(
        &list["requests"],
        "Nobody asks to be paired.",
        ["CODE", "CHANNEL", "ACCOUNT", "SENDER", "NAME"],
        request,
    );
    format!(
        "{requests}\n\n{}",
        table(&list["paired"], "Nobody is paired.", ["CHANNEL", "ACCOUNT", "SENDER", "NAME"], sender)
    )
}
