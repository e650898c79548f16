//! The config's chat accounts, with their owners and the places that approvals go to.

use std::collections::BTreeMap;

use openclaw_channels::config::{self, Account, Id, Senders};
use openclaw_channels::{ChatKind, Sender};
use openclaw_policies::tools::ToolLayer;

use super::target::{Address, Target, sender_id};
use super::{AccountId, networks};
use crate::config::Settings;
use crate::inbox::Origin;

#[derive(Default)]
pub struct ChatSettings {
    pub accounts: BTreeMap<AccountId, Account>,
    /// Accounts that stay off because a secret could not be had, and why.
    pub unusable: Vec<(AccountId, String)>,
}

impl ChatSettings {
    pub fn new(accounts: Vec<Account>, unusable: Vec<(AccountId, String)>) -> Self {
        Self { accounts: accounts.into_iter().map(|account| (id_of(&account), account)).collect(), unusable }
    }

    /// The `tools` of the group that a message came from.
    pub fn group_tools(&self, origin: &Origin) -> Option<ToolLayer> {
        let Origin::Chat { route, guild, .. } = origin else { return None };
        let groups =
            &self.accounts.get(&route.account()).filter(|_| route.chat.kind != ChatKind::Direct)?.settings.groups;
        // It was checked when the config was loaded.
        serde_json::from_value(groups.rule(&route.chat, guild.as_ref())?.tools?).ok()
    }

    /// The error says what to write instead.
    pub fn resolve(&self, target: &Target) -> Result<Address, String> {
        let named = |id: &AccountId, account: &Account| {
            id.channel.eq_ignore_ascii_case(&target.channel)
                && target.account_id.as_ref().map_or(account.is_default, |Id(wanted)| *wanted == id.account)
        };
        let Some((id, _)) = self.accounts.iter().find(|(id, account)| named(id, account)) else {
            let known: Vec<_> = self.accounts.keys().map(AccountId::to_string).collect();
            return Err(match known.join(", ").as_str() {
                "" => "no such channel is on; set it up under `channels`".to_owned(),
                known => format!("no such channel and account is on; these are: {known}"),
            });
        };
        target.on(id)
    }
}

fn id_of(account: &Account) -> AccountId {
    AccountId { channel: account.channel.clone(), account: account.setup.account.clone() }
}

/// `commands.ownerAllowFrom`, as full ids on one channel.
pub fn owners(settings: &Settings, channel: &str) -> Senders {
    let list = &settings.config.commands.owner_allow_from;
    // By its place in the list, as the same id may also stand there with a channel before it.
    let is_bare = |entry: &str| list.ids_on("").any(|bare| std::ptr::eq(bare, entry));
    let owner = |entry: &str| {
        let (host, written) = networks::split(channel, entry);
        let id = sender_id(channel, written).ok()?;
        // Bare digits are some platform's user id. As a phone number they would be a stranger's.
        let is_guess = id.starts_with('+') && !written.starts_with('+') && is_bare(entry);
        (!is_guess).then(|| settings.chats.id_at(host, &id))
    };
    Senders(list.ids_on(channel).filter_map(owner).collect())
}

/// Each owner's direct chat, from one account of a channel: its default if that can.
pub fn owner_addresses(settings: &Settings) -> Vec<Address> {
    let mut accounts: Vec<_> = settings.chats.accounts.iter().collect();
    accounts.retain(|(_, account)| account.settings.dm_policy != config::DmPolicy::Disabled);
    accounts.sort_by_key(|(_, account)| !account.is_default);
    let (mut addresses, mut people) = (Vec::new(), std::collections::HashSet::new());
    for (id, _) in accounts {
        for owner in owners(settings, &id.channel).0 {
            let person = networks::split(&id.channel, &owner).1.to_owned();
            if person != "*" && settings.chats.full_id(id, &owner) == owner && people.insert((&id.channel, owner)) {
                addresses.push(Address::Person(id.clone(), person));
            }
        }
    }
    addresses
}

/// The full ids of the owners who can be on the account, and of those whom it lists. Nobody if it takes no answers.
pub fn approvers(settings: &Settings, account: &Account) -> Senders {
    let approvals = &account.settings.exec_approvals;
    let full_id = |id: &String| settings.chats.full_id(&id_of(account), id);
    let mut ids = owners(settings, &account.channel).0;
    ids.retain(|id| full_id(id) == *id);
    ids.extend(approvals.approvers.0.iter().map(full_id));
    ids.retain(|id| approvals.enabled && networks::split(&account.channel, id).1 != "*");
    Senders(ids)
}

/// What a sender is, whatever chat they speak in. A bot is neither, since any text can steer it.
#[derive(Clone, Copy, Default)]
pub struct Standing {
    pub is_owner: bool,
    pub may_approve: bool,
}

impl Standing {
    pub fn of(settings: &Settings, account: &Account, sender: &Sender) -> Self {
        let sender = &settings.chats.full_sender(&id_of(account), sender);
        Self {
            is_owner: !sender.is_bot && owners(settings, &account.channel).names(sender),
            may_approve: !sender.is_bot && approvers(settings, account).names(sender),
        }
    }
}

impl Settings {
    /// The most bytes that a file may have on an account, and the setting that says so.
    pub fn file_limit(&self, account: &AccountId) -> (u64, &'static str) {
        let general = self.config.limits.attachment_bytes.get() as u64;
        let own = self.chats.accounts.get(account).and_then(|account| account.settings.media_max_bytes);
        own.filter(|own| *own < general).map_or((general, "limits.attachmentBytes"), |own| (own, "mediaMaxMb"))
    }
}
