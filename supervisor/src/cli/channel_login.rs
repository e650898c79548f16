//! `channels login` and `channels logout`. They need no supervisor, and borrow the account from one that runs.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use openclaw_channels::Notice;
use openclaw_channels::config::Account;
use openclaw_policies::display::escape;
use serde_json::json;

use super::Context;
use super::output::{print, qr_code};
use crate::config::{Secrets, Settings};
use crate::plugins::{login, shelf};

const TIME_TO_ASK: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Arguments {
    /// The channel, such as whatsapp
    #[arg(required_unless_present = "named", conflicts_with = "named")]
    channel: Option<String>,
    /// The same, as OpenClaw writes it
    #[arg(long = "channel", value_name = "CHANNEL")]
    named: Option<String>,
    /// One of the channel's accounts, in place of its default
    #[arg(long, value_name = "ID")]
    account: Option<String>,
}

/// `method` is `login` or `logout`.
pub async fn run(context: &Context, method: &str, arguments: Arguments) -> Result<()> {
    context.home.create()?;
    let settings = Settings::load(&context.home, Secrets::All).await?;
    let channel = arguments.channel.or(arguments.named).unwrap_or_default();
    let account = find(&settings, &channel, arguments.account.as_deref())?;
    let role = settings.plugins.get(&channel).and_then(|plugin| plugin.manifest.channel.as_ref());
    let Some(overrides) = account.plugin.as_ref().filter(|_| role.is_some_and(|role| role.login)) else {
        bail!("{channel} has no {method}: its credentials are settings under channels.{channel}");
    };

    let reservation = login::reserve(&settings, account).await?;
    restart(context, account).await;
    let show = |Notice { text, qr }| {
        let said = json!({"text": text, "qr": qr});
        let image = qr.as_deref().and_then(qr_code).unwrap_or_default();
        print(if context.out.json { said.to_string() } else { image + &escape(&text) });
    };
    let outcome = login::run(&settings, (account, overrides), &reservation, method, show).await;
    drop(reservation);
    restart(context, account).await;
    outcome.map(show)
}

fn find<'a>(settings: &'a Settings, channel: &str, id: Option<&str>) -> Result<&'a Account> {
    let mut own = settings.chats.accounts.values().filter(|account| account.channel == channel).peekable();
    if own.peek().is_none() && shelf::has(&settings.home, channel) {
        bail!("{channel} is not on. To turn it on: openclaw-supervisor config set channels.{channel}.enabled true");
    }
    own.find(|account| id.map_or(account.is_default, |id| account.setup.account == id)).with_context(|| {
        let known: Vec<_> = settings.chats.accounts.values().map(|account| format!("{account:?}")).collect();
        let known = if known.is_empty() { "none".into() } else { known.join(", ") };
        format!("no such channel and account is on; these are: {known}")
    })
}

/// Has a supervisor that runs let go of the account, or take it up again without waiting out its pause.
async fn restart(context: &Context, account: &Account) {
    let params = json!({"channel": account.channel, "accountId": account.setup.account});
    let ask = async { anyhow::Ok(context.connect().await?.call("channels.restart", params).await?) };
    // If one runs and was not reached, the account's own lock keeps a second process out.
    let _ = tokio::time::timeout(TIME_TO_ASK, ask).await;
}
