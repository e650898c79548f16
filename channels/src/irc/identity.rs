//! Who someone is. Anyone can take a nick, so a nick alone never says.

use std::fmt;

use super::line::{self, Line};

/// Only ASCII letters are folded: some servers take `[` and `{` for one letter, and others for two people.
#[derive(Clone, Debug, PartialEq)]
pub enum Identity {
    Account(String),
    Hostmask(String),
}

impl Identity {
    pub fn parse(entry: &str) -> Result<Self, String> {
        let exact = !entry.contains(|c: char| c.is_control() || " *?".contains(c));
        let folded = entry.to_ascii_lowercase();
        let identity = match folded.strip_prefix("account:") {
            Some(account) => Self::account(account),
            None => Self::hostmask(&folded),
        };
        identity.filter(|_| exact).ok_or_else(|| {
            format!("expected \"account:NAME\" or a whole \"nick!user@host\", since anyone could be {entry:?} on IRC")
        })
    }

    /// Every identity of the person that `line` is from, the strongest first. A server has none.
    pub fn of_sender(line: &Line) -> Vec<Self> {
        let Some(hostmask) = Self::hostmask(&line.source) else { return Vec::new() };
        line.tag("account").and_then(Self::account).into_iter().chain([hostmask]).collect()
    }

    /// The same for whoever holds `nick`. Without account tags no message carries an account, so none counts here.
    pub fn from_whois(nick: &str, replies: &[Line], account_tags: bool) -> Vec<Self> {
        let reply = |code| replies.iter().find(|line| line.command == code && line.param(1).eq_ignore_ascii_case(nick));
        let account = reply("330").filter(|_| account_tags).and_then(|line| Self::account(line.param(2)));
        let hostmask = reply("311").map(|line| format!("{nick}!{}@{}", line.param(2), line.param(3)));
        account.into_iter().chain(hostmask.as_deref().and_then(Self::hostmask)).collect()
    }

    pub fn likely_nick(&self) -> &str {
        match self {
            Self::Account(name) => name,
            Self::Hostmask(mask) => mask.split('!').next().unwrap_or_default(),
        }
    }

    fn account(name: &str) -> Option<Self> {
        (!name.is_empty() && name != "*").then(|| Self::Account(name.to_ascii_lowercase()))
    }

    fn hostmask(mask: &str) -> Option<Self> {
        let (nick, address) = mask.split_once('!')?;
        let (user, host) = address.split_once('@')?;
        (line::is_nick(nick) && !user.is_empty() && !host.is_empty()).then(|| Self::Hostmask(mask.to_ascii_lowercase()))
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Account(name) => write!(f, "account:{name}"),
            Self::Hostmask(mask) => f.write_str(mask),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_an_account_or_a_whole_hostmask() {
        let id = |entry| Identity::parse(entry).map(|identity| identity.to_string());
        assert_eq!(id("account:Alice").unwrap(), "account:alice");
        assert_eq!(id("Al[1]!~al@User/Alice").unwrap(), "al[1]!~al@user/alice");
        assert_eq!(id("al!al@2001:db8::1").unwrap(), "al!al@2001:db8::1");
        for weak in
            ["alice", "alice!", "alice@host", "alice!*@*", "*!al@host", "account:", "account:*", "a!b@c\r\nQUIT"]
        {
            assert!(id(weak).unwrap_err().contains("account:NAME"), "{weak}");
        }
    }
}
