//! New mail as events. A mailbox is only read, and its cursor moves in the commit that starts a mail's turn.

mod account;
mod letter;
mod watcher;

use std::collections::HashMap;
use std::sync::Arc;

pub use account::{Account, ImapSettings};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::app::App;
use crate::config::{KeyPath, Settings};

/// Each with its name and its place in the config. Ours outranks one of the same name under OpenClaw's key.
pub fn accounts(settings: &Settings) -> Vec<(&String, KeyPath, &Account)> {
    let (ours, theirs) = (&settings.config.hooks.imap, settings.config.plugins.imap());
    let theirs =
        theirs.into_iter().flat_map(|imap| &imap.accounts).filter(|(name, _)| !ours.accounts.contains_key(*name));
    let placed = ours.accounts.iter().map(|it| ("hooks.imap.accounts", it));
    let placed = placed.chain(theirs.map(|it| ("plugins.entries.imap.config.accounts", it)));
    let on = placed.filter(|(_, (_, account))| account.enabled != Some(false));
    on.map(|(place, (name, account))| (name, KeyPath::dotted(place).child(name), account)).collect()
}

/// Keeps one watcher for each usable account, and replaces it when the account changes.
pub async fn follow_config(app: Arc<App>) {
    let (mut changes, mut watchers) = (app.settings_changes(), HashMap::<String, (Account, DropGuard)>::new());
    loop {
        let settings = changes.borrow_and_update().clone();
        let mut wanted = accounts(&settings);
        wanted.retain(|(_, path, account)| account.check(&settings, path).is_ok());
        watchers.retain(|name, (watched, _)| {
            wanted.iter().any(|(other, _, account)| *other == name && *account == watched)
        });
        for (name, _, account) in wanted {
            watchers.entry(name.clone()).or_insert_with(|| {
                let (stop, watch) =
                    (CancellationToken::new(), watcher::run(app.clone(), name.clone(), account.clone()));
                let guard = stop.clone().drop_guard();
                app.spawn(async move {
                    stop.run_until_cancelled(watch).await;
                });
                (account.clone(), guard)
            });
        }
        drop(settings);
        if changes.changed().await.is_err() {
            return;
        }
    }
}
