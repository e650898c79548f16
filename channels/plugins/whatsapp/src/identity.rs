//! Who is who. WhatsApp knows a person by a phone number and by a linked id (LID), and either may come alone.
//! The digits of one say nothing of the other, so they are compared only together with their kind.

use openclaw_channels::{Chat, ChatKind, Error, Sender, people::whatsapp_user};
use whatsapp_rust::{Jid, Server};

use crate::library::Library;

/// The account that the device is linked to.
#[derive(Clone, Debug)]
pub struct Me {
    pub(crate) number: String,
    pub(crate) lid: Option<String>,
}

impl Me {
    pub fn new(number: &Jid, lid: Option<&Jid>) -> Option<Self> {
        Some(Self { number: id(number)?, lid: lid.and_then(id) })
    }

    pub(crate) fn is(&self, person: &Jid) -> bool {
        id(person).is_some_and(|id| id == self.number || Some(id) == self.lid)
    }
}

/// As an allowlist names it. `None` for what is no person: a group, a channel, one of Meta's bots.
pub fn id(person: &Jid) -> Option<String> {
    let server = match person.server {
        Server::Pn | Server::Hosted | Server::Legacy => "s.whatsapp.net",
        Server::Lid | Server::HostedLid => "lid",
        _ => return None,
    };
    whatsapp_user(&format!("{}@{server}", person.user))
}

/// The reverse of [`id`], from any spelling that a list takes.
pub fn person(id: &str) -> Result<Jid, Error> {
    let id = whatsapp_user(id).ok_or_else(|| Error::permanent("expected a phone number with its country code"))?;
    Ok(id.strip_prefix('+').map_or_else(|| Jid::lid(id.trim_end_matches("@lid")), Jid::pn))
}

pub fn address(chat: &Chat) -> Result<Jid, Error> {
    if chat.kind == ChatKind::Direct {
        return person(&chat.id);
    }
    let is_id = |id: &&str| !id.is_empty() && id.bytes().all(|it| it.is_ascii_digit() || it == b'-');
    let group = chat.id.strip_suffix("@g.us").filter(is_id);
    group.map(Jid::group).ok_or_else(|| Error::permanent("expected a group's id, such as 120363000000000000@g.us"))
}

/// By number where that is known, with the linked id as an alias. `stated` is the other identity as WhatsApp's
/// server wrote it on the envelope. Nothing inside a message counts, since its sender wrote that.
pub async fn sender(library: &impl Library, person: &Jid, stated: Option<&Jid>) -> Result<Option<Sender>, Error> {
    let Some(own) = id(person) else { return Ok(None) };
    let is_number = own.starts_with('+');
    let other = match stated.and_then(id).filter(|other| other.starts_with('+') != is_number) {
        Some(other) => Some(other),
        None => remembered(library, &own).await?,
    };
    let (id, alias) = match other {
        Some(number) if !is_number => (number, Some(own)),
        lid => (own, lid),
    };
    Ok(Some(Sender { id, aliases: alias.into_iter().collect(), ..Sender::default() }))
}

/// It must hold both ways: a number that has passed to somebody else is still listed under its old holder.
async fn remembered(library: &impl Library, own: &str) -> Result<Option<String>, Error> {
    let failed = |error| Error::passing(format_args!("cannot look up a sender: {error}"));
    let Some(other) = library.twin(&person(own)?).await.map_err(failed)? else { return Ok(None) };
    let back = library.twin(&other).await.map_err(failed)?;
    Ok(id(&other).filter(|_| back.as_ref().and_then(id).as_deref() == Some(own)))
}
