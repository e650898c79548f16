//! What the bot sends.

use std::time::Duration;

use openclaw_channels::{Chat, ChatKind, Done, Error, Outgoing};
use sha2::{Digest, Sha256};
use whatsapp_rust::{
    Jid,
    prelude::{MessageField, wa},
};

use crate::{
    identity::{self, Me},
    library::Library,
    refusal::{self, failed},
    session::Session,
};

const TIME_TO_ACK: Duration = Duration::from_secs(60);
/// How WhatsApp's web client starts its ids, which have 18 more hexadecimal digits.
const ID_START: &str = "3EB0";
const KEY_DIGITS: usize = 12;
const CHECK_DIGITS: usize = 6;
/// In the chat with oneself, both sides look alike.
const SELF_CHAT_MARK: &str = "🤖 ";

impl<L: Library> Session<L> {
    pub async fn send(&self, Outgoing { chat, text, reply_to, key, .. }: Outgoing) -> Result<Done, Error> {
        let to = identity::address(&chat)?;
        let mark = if self.me()?.is(&to) { SELF_CHAT_MARK } else { "" };
        let text = Some(format!("{mark}{}", text.formatted.unwrap_or(text.plain)));
        let message = match self.context(&chat, reply_to.as_deref()) {
            None => wa::Message { conversation: text, ..Default::default() },
            Some(context) => {
                let context_info = MessageField::some(context);
                let extended = wa::message::ExtendedTextMessage { text, context_info, ..Default::default() };
                wa::Message { extended_text_message: MessageField::some(extended), ..Default::default() }
            }
        };
        self.post(to, message, &key).await
    }

    /// What a message quotes, and when it disappears in a chat whose messages do.
    pub fn context(&self, chat: &Chat, reply_to: Option<&str>) -> Option<wa::ContextInfo> {
        let mut context = wa::ContextInfo { expiration: self.recent.expiration(&chat.id), ..Default::default() };
        if let Some(quoted) = reply_to.and_then(|id| self.recent.find(&chat.id, id)) {
            (context.stanza_id, context.participant) = (Some(quoted.id), Some(quoted.sender.to_string()));
            context.quoted_message =
                MessageField::some(wa::Message { conversation: Some(quoted.text), ..Default::default() });
        }
        (context.expiration.is_some() || context.stanza_id.is_some()).then_some(context)
    }

    /// It counts as sent once WhatsApp's server says that it has it.
    pub async fn post(&self, to: Jid, message: wa::Message, key: &str) -> Result<Done, Error> {
        let id = message_id(key, &self.me()?);
        let ack = self.acks.expect(&id);
        self.library.send(to, message, &id).await.map_err(failed)?;
        match tokio::time::timeout(TIME_TO_ACK, ack).await {
            Ok(Ok(None)) => Ok(Done::Sent { message: id }),
            Ok(Ok(Some(code))) => Err(refusal::by_code(code.parse().unwrap_or_default(), None)),
            _ => Err(Error::unconfirmed("WhatsApp did not acknowledge the message")),
        }
    }

    /// The bot types only for a sender who was admitted, so nothing is marked as read in a stranger's chat.
    pub async fn typing(&self, chat: &Chat) -> Result<Done, Error> {
        let failed = |error| failed(error).repeatable();
        if self.config.sends_read_receipts()
            && let Some(seen) = self.recent.take_unread(&chat.id)
            && !self.me()?.is(&seen.sender)
        {
            let sender = (chat.kind != ChatKind::Direct).then_some(&seen.sender);
            self.library.mark_read(&seen.from, sender, &seen.id).await.map_err(failed)?;
        }
        self.library.typing(&identity::address(chat)?).await.map_err(failed)?;
        Ok(Done::Ok)
    }

    /// The chat has the id under which that person's messages arrive.
    pub async fn open_direct(&self, user: &str) -> Result<Done, Error> {
        let sender = identity::sender(&self.library, &identity::person(user)?, None).await?;
        let id = sender.ok_or_else(|| Error::permanent("that is no WhatsApp user"))?.id;
        Ok(Done::Chat { chat: Chat { kind: ChatKind::Direct, id, thread: None } })
    }
}

/// The same for every attempt, and a phone shows an id once.
pub fn message_id(key: &str, me: &Me) -> String {
    with_check(&format!("{ID_START}{}", &digest(key)[..KEY_DIGITS]), me)
}

/// Tells the bot's messages from those that the account's owner wrote, with nothing to remember. Anyone can forge it.
pub fn is_own_id(id: &str, me: &Me) -> bool {
    id.get(..ID_START.len() + KEY_DIGITS).is_some_and(|start| with_check(start, me) == id)
}

fn with_check(start: &str, me: &Me) -> String {
    format!("{start}{}", &digest(&format!("{start}{}", me.number))[..CHECK_DIGITS])
}

fn digest(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02X}")).collect()
}
