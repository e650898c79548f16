//! The chat side: accounts that stay up, who may talk, and approvals by card. What goes out is `delivery`'s.

mod access;
mod accounts;
mod allowance;
mod answers;
mod arrivals;
mod attachments;
mod card_text;
pub mod cards;
mod client;
mod limits;
mod link;
mod networks;
mod pace;
pub mod pairing;
mod receive;
mod settings;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use accounts::Health;
pub use accounts::{State as AccountState, health};
use anyhow::Result;
pub use arrivals::Arrival;
pub use card_text::MARK as CARD_MARK;
pub use link::Link;
pub use pace::{Lifetime, Pace};
use parking_lot::Mutex;
pub use settings::{ChatSettings, approvers, owner_addresses, owners};
pub use target::{Address, Target, sender_id};
use tokio::sync::{Notify, watch};

use crate::app::App;
use crate::clock::{self, Millis};
use crate::inbox::Route;
use crate::store::{self, Tx};

/// Longer than any platform keeps a message to hand over again.
const REMEMBERED: Millis = 7 * 24 * 3600 * 1000;
const PRUNE_EVERY: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AccountId {
    pub channel: String,
    pub account: String,
}

impl fmt::Display for AccountId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.channel, self.account)
    }
}

impl AccountId {
    pub fn route(&self, chat: openclaw_channels::Chat) -> Route {
        Route { channel: self.channel.clone(), account: self.account.clone(), chat }
    }
}

impl Route {
    pub fn account(&self) -> AccountId {
        AccountId { channel: self.channel.clone(), account: self.account.clone() }
    }
}

#[derive(Default)]
pub struct Chats {
    /// The accounts that are connected.
    links: watch::Sender<BTreeMap<AccountId, Link>>,
    health: Mutex<BTreeMap<AccountId, Health>>,
    limits: Mutex<limits::Limits>,
    /// The accounts that are yet to be started anew.
    restarts: Mutex<BTreeSet<AccountId>>,
    restart_asked: Notify,
}

impl Chats {
    /// Ends the account's link, or its pause after a failure, and connects again.
    pub fn restart(&self, account: AccountId) {
        self.restarts.lock().insert(account);
        self.restart_asked.notify_one();
    }

    pub fn link(&self, account: &AccountId) -> Option<Link> {
        self.links.borrow().get(account).cloned()
    }

    /// Waits until the account is connected.
    pub async fn connected(&self, account: &AccountId) -> Link {
        let mut links = self.links.subscribe();
        loop {
            if let Some(link) = links.borrow_and_update().get(account).cloned() {
                return link;
            }
            // The sender is ours, so this cannot fail.
            let _ = links.changed().await;
        }
    }
}

/// At start-up: connects the accounts, and takes up what was left unfinished.
pub fn start(app: &Arc<App>, tx: &Tx) -> Result<()> {
    crate::delivery::recover(app, tx)?;
    arrivals::recover(app, tx)?;
    let app = app.clone();
    tx.after_commit(move || {
        app.spawn(accounts::follow_config(app.clone()));
        app.spawn(prune(app.clone()));
    });
    Ok(())
}

/// Says `text`, which is plain and not Markdown, in the log and in each owner's direct chat.
pub fn tell_owners(app: &Arc<App>, tx: &Tx, text: impl Into<String>) -> Result<()> {
    let text = crate::redact::text(&text.into()).into_owned();
    for owner in owner_addresses(&app.settings()) {
        crate::delivery::send_to(app, tx, &owner, openclaw_channels::format::literal(&text))?;
    }
    tx.after_commit(move || tracing::warn!("{}", openclaw_policies::display::escape(&text).replace('\n', " ")));
    Ok(())
}

async fn prune(app: Arc<App>) {
    loop {
        let before = clock::now() - REMEMBERED;
        app.store.persist(move |tx| store::chats::prune(tx, before)).await;
        tokio::time::sleep(PRUNE_EVERY).await;
    }
}
