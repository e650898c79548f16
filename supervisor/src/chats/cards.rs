//! Where an approval's card goes, and what happens to each copy.

use std::sync::Arc;

use anyhow::Result;
use openclaw_channels::config::{CardTarget, DmPolicy};
use openclaw_channels::format::literal;
use openclaw_channels::{Capabilities, Chat, ChatKind};
use openclaw_policies::scopes::Scope;

use super::accounts::State;
use super::card_text::{self, Face};
use super::networks;
use super::settings::{Standing, approvers};
use super::target::Address;
use crate::app::App;
use crate::approvals::{self, Approval};
use crate::clock::{self, Millis};
use crate::config::Settings;
use crate::delivery::{self, Parcel};
use crate::inbox::{Origin, Route};
use crate::store::{self, Tx, cards};

/// An approver who spoke in a group this lately is taken to be there.
const PRESENT_FOR: Millis = 3600 * 1000;

/// Queues the card of a new approval: for the chat that asked if an approver is there, and else for the approvers.
pub fn offer(app: &Arc<App>, tx: &Tx, approval: &Approval) -> Result<()> {
    let settings = app.settings();
    let origin = origin(tx, approval)?;
    let asking = origin.as_ref().and_then(Origin::route);
    let (here, elsewhere) = origin.as_ref().map_or(Ok((false, true)), |origin| places(&settings, tx, origin))?;
    let own_chat = asking.filter(|_| here).cloned().map(Address::Chat);
    for address in own_chat.into_iter().chain(if elsewhere { addresses(&settings) } else { Vec::new() }) {
        let approval = approval.id.clone();
        match address {
            Address::Chat(route) => queue(app, tx, &approval.clone(), &route, Parcel::Card { approval })?,
            Address::Person(account, id) => {
                let route = account.route(Chat { kind: ChatKind::Direct, id, thread: None });
                queue(app, tx, &approval.clone(), &route, Parcel::CardForPerson { approval })?;
            }
        }
    }
    match asking {
        Some(route) if !here && !give_up_if_nobody_can_answer(app, tx, approval, route)? => {
            let waits = format!("Waiting for an approver ({}): {}", approval.id, approval.card.brief());
            delivery::notify(app, tx, route, literal(&waits))
        }
        _ => Ok(()),
    }
}

/// Queues the outcome for every copy.
pub fn close(app: &Arc<App>, tx: &Tx, approval: &str) -> Result<()> {
    let parcel = Parcel::Outcome { approval: approval.into() };
    cards::of(tx, approval)?.iter().try_for_each(|copy| delivery::queue(app, tx, &copy.route, &parcel).map(drop))
}

/// A card that was sent twice has a copy that only a press tells of. If it is settled, queues the outcome for that too.
pub(super) fn close_stray(app: &Arc<App>, tx: &Tx, id: &str, route: &Route, message: &str) -> Result<()> {
    let is_settled = store::approvals::get(tx, id)?.is_some_and(|approval| approval.ruling.is_some());
    match cards::of(tx, id)?.iter().find(|copy| copy.is_in(route)) {
        Some(copy) if is_settled && cards::by_message(tx, route, message)?.is_none() => {
            let parcel = Parcel::StrayOutcome { approval: id.into(), message: message.into() };
            delivery::queue(app, tx, &copy.route, &parcel).map(drop)
        }
        _ => Ok(()),
    }
}

/// The card that is about to be sent. `None` if it was settled before any of it went out.
pub fn show(tx: &Tx, id: &str, route: &Route, capabilities: Capabilities, started: bool) -> Result<Option<Face>> {
    match store::approvals::get(tx, id)?.filter(|approval| started || approval.ruling.is_none()) {
        Some(approval) => Ok(Some(card_text::question(&approval, capabilities))),
        None => cards::remove(tx, id, route).map(|()| None),
    }
}

/// The message to edit if that can be done, and the outcome. `None` if this chat never got the card.
pub fn closing(
    tx: &Tx,
    id: &str,
    route: &Route,
    capabilities: Capabilities,
) -> Result<Option<(Option<String>, String)>> {
    let copy = cards::of(tx, id)?.into_iter().find(|copy| copy.route == *route);
    Ok(copy.zip(store::approvals::get(tx, id)?).map(|(copy, approval)| {
        (copy.message.filter(|_| capabilities.edits), card_text::outcome(&approval, capabilities))
    }))
}

/// Moves a person's copy on to their chat.
pub fn forward(app: &Arc<App>, tx: &Tx, id: &str, person: &Route, chat: &Route) -> Result<()> {
    cards::remove(tx, id, person)?;
    queue(app, tx, id, chat, Parcel::Card { approval: id.into() })
}

/// This copy cannot be delivered.
pub fn lost(app: &Arc<App>, tx: &Tx, id: &str, route: &Route) -> Result<()> {
    cards::remove(tx, id, route)?;
    let Some(approval) = store::approvals::get(tx, id)?.filter(|approval| approval.ruling.is_none()) else {
        return Ok(());
    };
    match origin(tx, &approval)?.as_ref().and_then(Origin::route) {
        Some(asking) => give_up_if_nobody_can_answer(app, tx, &approval, asking).map(drop),
        None => Ok(()),
    }
}

fn queue(app: &Arc<App>, tx: &Tx, id: &str, route: &Route, parcel: Parcel) -> Result<()> {
    if cards::add(tx, id, route)? {
        delivery::queue(app, tx, route, &parcel)?;
    }
    Ok(())
}

fn origin(tx: &Tx, approval: &Approval) -> Result<Option<Origin>> {
    let message = approval.card.run_id.as_ref().map(|run_id| store::inbox::find(tx, run_id)).transpose()?;
    Ok(message.flatten().map(|message| message.envelope.origin.principal().clone()))
}

/// Whether the card goes to the chat that asked, and whether to the approvers' own.
fn places(settings: &Settings, tx: &Tx, origin: &Origin) -> Result<(bool, bool)> {
    let Origin::Chat { route, sender, .. } = origin else { return Ok((false, true)) };
    let Some(account) = settings.chats.accounts.get(&route.account()) else { return Ok((false, true)) };
    let may_approve = |sender| Standing::of(settings, account, sender).may_approve;
    let lately = store::chats::history(tx, route, clock::now() - PRESENT_FOR)?;
    let is_there = may_approve(sender) || lately.iter().any(|line| may_approve(&line.sender));
    Ok(match account.settings.exec_approvals.target {
        _ if !is_there => (false, true),
        _ if route.chat.kind == ChatKind::Direct => (true, false),
        CardTarget::Channel => (true, false),
        CardTarget::Dm => (false, true),
        CardTarget::Both => (true, true),
    })
}

/// An owner is written to from one account of a channel, its default if that can.
pub fn addresses(settings: &Settings) -> Vec<Address> {
    let mut accounts: Vec<_> = settings.chats.accounts.iter().collect();
    accounts.retain(|(_, account)| account.settings.dm_policy != DmPolicy::Disabled);
    accounts.sort_by_key(|(_, account)| !account.is_default);
    let (mut addresses, mut people) = (Vec::new(), std::collections::HashSet::new());
    for (id, account) in accounts {
        let new =
            approvers(settings, account).0.into_iter().filter(|person| people.insert((&id.channel, person.clone())));
        addresses.extend(new.map(|person| Address::Person(id.clone(), networks::split(&id.channel, &person).1.into())));
    }
    let targets = settings.config.approvals.exec.targets();
    let can_be_answered = |address: &Address| {
        let id = match address {
            Address::Chat(route) => route.account(),
            Address::Person(id, _) => id.clone(),
        };
        settings.chats.accounts.get(&id).is_some_and(|account| !approvers(settings, account).0.is_empty())
    };
    addresses.extend(targets.iter().filter_map(|target| settings.chats.resolve(target).ok()).filter(can_be_answered));
    addresses
}

/// Someone who asked from a chat is not left waiting for an answer that cannot come. Returns whether that was so.
fn give_up_if_nobody_can_answer(app: &Arc<App>, tx: &Tx, approval: &Approval, asking: &Route) -> Result<bool> {
    let is_down =
        |route: &Route| app.chats.health.lock().get(&route.account()).is_some_and(|it| it.state == State::Unhealthy);
    let in_chat = cards::of(tx, &approval.id)?.iter().any(|copy| !is_down(&copy.route));
    if in_chat || app.events.listeners().iter().any(|listener| listener.caller.has(Scope::Approvals)) {
        return Ok(false);
    }
    approvals::close_unreachable(app, tx, &approval.id)?;
    let (command, channel) = (literal(&approval.card.brief()), &asking.channel);
    let told = format!(
        "No approver can be reached for: {command}\nList one in `commands.ownerAllowFrom` or \
         `channels.{channel}.execApprovals.approvers`, and have them send the bot a direct message."
    );
    delivery::notify(app, tx, asking, told).map(|()| true)
}
