//! How the chat accounts are doing, and pairing those who write to them.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use openclaw_channels::config::Id;
use openclaw_policies::scopes::Scope;
use openclaw_protocol::WireError;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Methods, NoParams};
use crate::app::App;
use crate::chats::{self, pairing};
use crate::store::{Tx, outbox, pairings};

const RELOAD_DEADLINE: Duration = Duration::from_secs(20);

pub fn register(methods: &mut Methods) {
    methods.add_tx("channels.status", Scope::Read, |call, tx, _: NoParams| {
        Ok(json!({"accounts": accounts(&call.app, tx)?}))
    });
    methods.add_tx("channels.pairing.list", Scope::Pairing, list);
    methods.add("channels.pairing.approve", Scope::Pairing, approve);
    methods.add_tx("channels.pairing.remove", Scope::Pairing, remove);
}

/// Each account's health, and how much it has yet to send.
pub fn accounts(app: &App, tx: &Tx) -> Result<Vec<Value>> {
    let owed = outbox::routes(tx)?;
    let describe = |health| {
        let mut account = json!(health);
        let own = owed
            .iter()
            .filter(|(route, _)| account["channel"] == route.channel && account["accountId"] == route.account);
        account["queued"] = own.map(|(_, count)| count).sum::<u32>().into();
        account
    };
    Ok(chats::health(app).into_iter().map(describe).collect())
}

#[derive(Deserialize)]
struct ByChannel {
    channel: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ByCode {
    channel: Option<String>,
    code: String,
    #[serde(default)]
    make_owner: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BySender {
    channel: String,
    sender_id: Id,
}

fn list(call: &Call, tx: &Tx, params: ByChannel) -> Result<Value> {
    let all = pairing::list(tx, params.channel.as_deref())?;
    let (requests, paired): (Vec<_>, Vec<_>) = all.into_iter().partition(|pairing| pairing.code.is_some());
    let has_owner = !call.app.settings().config.commands.owner_allow_from.is_empty();
    Ok(json!({"requests": requests, "paired": paired, "hasOwner": has_owner}))
}

async fn approve(call: Call, params: ByCode) -> Result<Value> {
    let (app, ByCode { channel, code, make_owner }) = (call.app, params);
    if make_owner {
        call.caller.require(Scope::Admin)?;
    }
    let paired = app.store.run(move |tx| pairing::approve(tx, channel.as_deref(), &code)).await?;
    let who = format!("{}:{}", paired.channel, paired.sender_id);
    let promoted = if make_owner { promote(&app, &paired).await } else { Ok(()) };
    // Only now, so that their first message is an owner's.
    let (task_app, welcomed) = (app.clone(), paired.clone());
    app.store.run(move |tx| pairing::welcome(&task_app, tx, &welcomed)).await?;
    promoted.with_context(|| {
        format!("{who} is paired, but is no owner yet; add \"{who}\" to commands.ownerAllowFrom yourself")
    })?;
    Ok(json!({"paired": paired, "madeOwner": make_owner}))
}

async fn promote(app: &App, paired: &pairings::Pairing) -> Result<()> {
    let mut changes = app.settings_changes();
    let (home, who) = (app.settings().home.clone(), format!("{}:{}", paired.channel, paired.sender_id));
    tokio::task::spawn_blocking(move || pairing::add_owner(&home, &who)).await??;
    // The config may not be watched.
    kill(nix::unistd::getpid(), Signal::SIGHUP)?;
    let applied = changes.wait_for(|settings| chats::owners(settings, &paired.channel).0.contains(&paired.sender_id));
    tokio::time::timeout(RELOAD_DEADLINE, applied).await.map(drop).context("the config did not reload; see `status`")
}

fn remove(_: &Call, tx: &Tx, params: BySender) -> Result<Value> {
    let removed = pairings::remove(tx, &params.channel, &params.sender_id.0)?;
    ensure!(
        removed > 0,
        WireError::invalid("that sender is neither paired nor asking to be; `pairing list` shows who is")
    );
    Ok(json!({"removed": removed}))
}
