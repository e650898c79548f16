//! WhatsApp's messages as the supervisor's.

use openclaw_channels::{Chat, ChatKind, Error, Message, Quote, Sender, people::addressed};
use whatsapp_rust::{
    Jid, Server,
    prelude::{InboundMessage, MessageExt, MessageInfo, wa},
    wacore::types::message::{EditAttribute, MessageCategory},
};

use crate::{
    identity::{self, Me},
    library::Library,
    media, outgoing,
    recent::{MAX_QUOTED_CHARS, Seen},
    session::Session,
};

impl<L: Library> Session<L> {
    /// `None` for what is nobody's word to the bot.
    pub async fn read(&self, InboundMessage { message, info, .. }: &InboundMessage) -> Result<Option<Message>, Error> {
        let (me, content) = (self.me()?, message.get_base_message());
        let (typed, attachment) = (text(content), media::attachment(content));
        // An edit or a deletion would run again what was said, and a peer message is one device's word to another.
        let is_new = info.edit == EditAttribute::Empty && info.category != MessageCategory::Peer;
        if !is_new || typed.is_empty() && attachment.is_none() {
            return Ok(None);
        }
        let Some((chat, sender)) = self.origin(info, &me).await? else { return Ok(None) };
        self.recent.add(Seen {
            chat: chat.id.clone(),
            id: info.id.clone(),
            from: info.source.chat.clone(),
            sender: info.source.sender.to_non_ad(),
            text: typed.chars().take(MAX_QUOTED_CHARS).collect(),
            expiration: content.get_ephemeral_expiration().filter(|seconds| *seconds > 0),
            is_read: false,
        });

        let context = context(content);
        let mentions = context.iter().flat_map(|it| &it.mentioned_jid).filter_map(|jid| jid.parse::<Jid>().ok());
        let mention = mentions.into_iter().find(|jid| me.is(jid) && !self.config.is_personal());
        let text = match &mention {
            // Somebody else's words must not count as this sender's command or approval.
            _ if context.is_some_and(|it| it.is_forwarded == Some(true)) => format!("[Forwarded]\n{typed}"),
            // In the text, a mention is `@` and the digits of whichever identity the chat uses.
            Some(own) if typed.trim_start().starts_with('@') => {
                addressed(typed.trim_start(), &[own.user.to_string()]).1.into()
            }
            _ => typed,
        };
        Ok(Some(Message {
            id: info.id.clone(),
            chat,
            sender: Sender { name: info.push_name.clone(), ..sender },
            text,
            mentioned: mention.is_some(),
            quote: context.and_then(|context| quote(context, &me)),
            attachments: attachment.into_iter().collect(),
            sent_at: Some(info.timestamp.timestamp_millis()),
            ..Message::default()
        }))
    }

    async fn origin(&self, info: &MessageInfo, me: &Me) -> Result<Option<(Chat, Sender)>, Error> {
        let source = &info.source;
        let direct = |sender: Sender| (Chat { kind: ChatKind::Direct, id: sender.id.clone(), thread: None }, sender);
        if source.is_from_me || me.is(&source.sender) {
            // The library compares digits alone, so it takes a linked id with our number's digits for us.
            let is_note_to_self = me.is(&source.sender) && me.is(&source.chat) && !outgoing::is_own_id(&info.id, me);
            let own = Sender { id: me.number.clone(), aliases: me.lid.iter().cloned().collect(), ..Sender::default() };
            return Ok((is_note_to_self && self.config.hears_self_chat()).then(|| direct(own)));
        }
        let is_group = source.chat.server == Server::Group;
        // Statuses, broadcast lists and channels.
        if !is_group && identity::id(&source.chat).is_none() {
            return Ok(None);
        }
        let sender = identity::sender(&self.library, &source.sender, source.sender_alt.as_ref()).await?;
        Ok(sender.map(|sender| match is_group {
            true => (Chat { kind: ChatKind::Group, id: source.chat.to_string(), thread: None }, sender),
            false => direct(sender),
        }))
    }
}

fn text(content: &wa::Message) -> String {
    if let Some(place) = content.location_message.as_option() {
        let point = place.degrees_latitude.zip(place.degrees_longitude).map(|(north, east)| format!("{north}, {east}"));
        let parts = [point, place.name.clone(), place.address.clone()].into_iter().flatten();
        return format!("[Location] {}", parts.collect::<Vec<_>>().join("\n"));
    }
    if let Some(contact) = content.contact_message.as_option() {
        return format!("[Contact]\n{}", contact.vcard.as_deref().unwrap_or_default());
    }
    content.text_content().or(content.get_caption()).unwrap_or_default().into()
}

fn context(content: &wa::Message) -> Option<&wa::ContextInfo> {
    macro_rules! first_of {
        ($($kind:ident),*) => { None$(.or(content.$kind.as_option().and_then(|it| it.context_info.as_option())))* };
    }
    first_of!(
        extended_text_message,
        image_message,
        video_message,
        ptv_message,
        audio_message,
        document_message,
        sticker_message,
        location_message,
        contact_message
    )
}

/// All of it is the sender's claim.
fn quote(context: &wa::ContextInfo, me: &Me) -> Option<Quote> {
    let id = context.stanza_id.clone()?;
    let author = context.participant.as_ref().and_then(|jid| jid.parse::<Jid>().ok());
    Some(Quote {
        // What the account's owner wrote on the phone is not the bot's.
        from_self: author.as_ref().is_some_and(|author| me.is(author)) && outgoing::is_own_id(&id, me),
        author: author.as_ref().and_then(identity::id).unwrap_or_default(),
        text: context.quoted_message.as_option().map(|it| text(it.get_base_message())).unwrap_or_default(),
        id,
    })
}

#[cfg(test)]
mod tests;
