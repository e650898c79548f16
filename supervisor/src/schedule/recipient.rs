//! Where the result of unattended work goes.

use openclaw_channels::config::Id;
use serde::{Deserialize, Deserializer, Serialize};

use crate::chats::{self, Address, Target};
use crate::config::Settings;
use crate::inbox::Origin;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    None,
    #[default]
    Announce,
    Webhook,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Recipient {
    pub mode: Mode,
    pub channel: Option<String>,
    /// A chat, a person or a URL.
    #[serde(deserialize_with = "id_as_text")]
    pub to: Option<String>,
    #[serde(deserialize_with = "id_as_text")]
    pub account_id: Option<String>,
    #[serde(deserialize_with = "id_as_text")]
    pub thread_id: Option<String>,
}

impl Recipient {
    pub fn nobody() -> Self {
        Self { mode: Mode::None, ..Self::default() }
    }

    /// A chat, as the config of a hook or a heartbeat names it.
    pub fn chat(wanted: bool, channel: Option<String>, to: Option<String>, account_id: Option<String>) -> Self {
        if wanted { Self { channel, to, account_id, ..Self::default() } } else { Self::nobody() }
    }

    /// With no `to`, it is the chat that `origin` spoke in, or else the first owner's. `None` if there is no such chat.
    pub fn address(&self, settings: &Settings, origin: &Origin) -> Result<Option<Address>, String> {
        if self.mode != Mode::Announce {
            return Ok(None);
        }
        let channel = self.channel.as_ref().map(|channel| channel.trim().to_ascii_lowercase());
        let channel = channel.filter(|channel| !["", "last", "owner"].contains(&channel.as_str()));
        let fits = |id: &chats::AccountId| {
            channel.as_ref().is_none_or(|channel| *channel == id.channel)
                && self.account_id.as_ref().is_none_or(|account| *account == id.account)
        };
        let home = origin.principal().route().filter(|route| fits(&route.account()));
        let is_home = |route: &&crate::inbox::Route| self.to.as_ref().is_none_or(|to| *to == route.chat.id);
        if let Some(mut route) = home.filter(is_home).cloned() {
            route.chat.thread = self.thread_id.clone().or(route.chat.thread);
            return Ok(Some(Address::Chat(route)));
        }
        let Some(to) = self.to.clone() else {
            let owner = chats::owner_addresses(settings).into_iter().find(|address| match address {
                Address::Chat(route) => fits(&route.account()),
                Address::Person(account, _) => fits(account),
            });
            return match (owner, &channel) {
                (None, Some(channel)) => {
                    Err(format!("commands.ownerAllowFrom names nobody on {channel}, so give `to`"))
                }
                (owner, _) => Ok(owner),
            };
        };

        let mut channels: Vec<_> = settings.chats.accounts.keys().map(|id| &id.channel).collect();
        channels.dedup();
        let prefixed = channels.iter().find(|channel| to.starts_with(&format!("{channel}:"))).copied();
        let only = channels.first().filter(|_| channels.len() == 1).copied();
        let channel = channel.as_ref().or(prefixed).or(home.map(|route| &route.channel)).or(only);
        let channel = channel.ok_or("`to` needs a `channel`")?.clone();
        let account_id =
            self.account_id.clone().or(home.filter(|it| it.channel == channel).map(|it| it.account.clone()));
        let (account_id, thread_id) = (account_id.map(Id), self.thread_id.clone().map(Id));
        settings.chats.resolve(&Target { channel, to: Id(to), account_id, thread_id }).map(Some)
    }
}

/// For an id that may be written as a number.
pub fn id_as_text<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<Id>::deserialize(from)?.map(|Id(id)| id.trim().to_owned()).filter(|id| !id.is_empty()))
}
