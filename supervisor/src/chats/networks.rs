//! Ids on IRC, where `account:alice` is somebody else on each network.
//!
//! Outside its own account an id is known in full: as it is on the default account's host, and as `HOST/ID` elsewhere.

use openclaw_channels::Sender;
use openclaw_channels::config::Account;

use super::{AccountId, ChatSettings};

const IRC: &str = "irc";

/// The host that a full id names, if any, and the id as that network knows it.
pub fn split<'a>(channel: &str, id: &'a str) -> (Option<&'a str>, &'a str) {
    // An account's name or a hostmask may hold a slash too.
    let is_host = |host: &str| channel == IRC && !host.contains('!') && !host.to_lowercase().contains("account:");
    id.split_once('/').filter(|(host, _)| is_host(host)).map_or((None, id), |(host, id)| (Some(host), id))
}

fn host(account: &Account) -> Option<&str> {
    account.setup.config["host"].as_str().filter(|_| account.channel == IRC)
}

impl ChatSettings {
    pub fn full_id(&self, account: &AccountId, id: &str) -> String {
        self.id_at(self.accounts.get(account).and_then(host), split(&account.channel, id).1)
    }

    pub(super) fn full_sender(&self, account: &AccountId, sender: &Sender) -> Sender {
        let aliases = sender.aliases.iter().map(|alias| self.full_id(account, alias)).collect();
        Sender { id: self.full_id(account, &sender.id), aliases, ..sender.clone() }
    }

    /// While the default account is off, no host is the default's.
    pub(super) fn id_at(&self, at: Option<&str>, id: &str) -> String {
        let home = self.accounts.values().filter(|account| account.is_default).find_map(host);
        match at.filter(|at| !home.is_some_and(|home| home.eq_ignore_ascii_case(at))) {
            Some(at) => format!("{}/{id}", at.to_ascii_lowercase()),
            None => id.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn a_slash_in_an_id_names_no_host() {
        assert_eq!(split("irc", "irc.oftc.net/al!al@user/al"), (Some("irc.oftc.net"), "al!al@user/al"));
        for (channel, id) in [("irc", "al!al@user/al"), ("irc", "account:a/account:b"), ("pager", "a/b")] {
            assert_eq!(split(channel, id), (None, id));
        }
    }
}
