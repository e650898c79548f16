//! iMessage, through either of two programs that drive Messages on a Mac. Both read the same database, so they share
//! what a row of it means.

pub mod bluebubbles;
pub mod imsg;

use crate::{
    Attachment, Capabilities, Chat, ChatKind, Done, Event, Message, Quote, Sender,
    people::{addressed, mail_address, phone_number},
    web::Cache,
};

/// Marks a sender that only a carrier vouches for. Their number is easily forged, so it is another identity.
const SMS: &str = "sms:";
/// Stands in the text for each file.
const PLACEHOLDER: char = '\u{fffc}';

fn sender_id(entry: &str) -> Result<String, String> {
    let id = match entry.strip_prefix(SMS) {
        Some(number) => phone_number(number).map(|number| format!("{SMS}{number}")),
        None => handle(entry),
    };
    id.ok_or("expected a number with its country code, or the address of an Apple Account".into())
}

fn target(id: &str) -> ChatKind {
    // A bare number is the row of a group.
    let is_person = sender_id(id).is_ok() && !id.bytes().all(|it| it.is_ascii_digit());
    if is_person { ChatKind::Direct } else { ChatKind::Group }
}

fn handle(text: &str) -> Option<String> {
    mail_address(text).or_else(|| phone_number(text))
}

fn capabilities() -> Capabilities {
    Capabilities { media: true, ..Capabilities::default() }
}

/// A message as Messages keeps it.
struct Row<'a> {
    guid: &'a str,
    is_from_me: bool,
    sender: &'a str,
    /// The account's own handle that it was sent to.
    recipient: &'a str,
    /// Of the message and of its chat, where they are known.
    services: [&'a str; 2],
    group: Option<String>,
    text: &'a str,
    /// The message that it is an inline reply to.
    answers: Option<String>,
    /// What that one says, where it is known.
    answered_text: &'a str,
    attachments: Vec<Attachment>,
    sent_at: Option<i64>,
}

struct Reader {
    names: Vec<String>,
    /// The bot's messages, since a reply does not say whose it answers.
    own: Cache<()>,
}

impl Reader {
    fn new(names: Option<Vec<String>>) -> Self {
        let names = names.unwrap_or_else(|| vec!["openclaw".into()]);
        Self {
            names: names.iter().map(|name| name.trim().trim_start_matches('@').into()).collect(),
            own: Cache::default(),
        }
    }

    fn sent(&self, guid: Option<String>) -> Done {
        let message = guid.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        self.own.set(&message, ());
        Done::Sent { message }
    }

    fn event(&self, row: Row) -> Option<Event> {
        if row.is_from_me {
            self.own.set(row.guid, ());
            return None;
        }
        // In a chat with oneself, all that the bot sends comes back as if its owner had said it.
        let person = handle(row.sender).filter(|sender| handle(row.recipient).as_ref() != Some(sender))?;
        let by_carrier = |service: &&str| ["sms", "rcs"].iter().any(|name| service.eq_ignore_ascii_case(name));
        let id = if row.services.iter().any(by_carrier) { format!("{SMS}{person}") } else { person };
        let text = row.text.replace(PLACEHOLDER, "");
        if row.guid.is_empty() || text.trim().is_empty() && row.attachments.is_empty() {
            return None;
        }
        let (chat, (mentioned, text)) = match row.group {
            Some(id) => (Chat { kind: ChatKind::Group, id, thread: None }, addressed(&text, &self.names)),
            None => (Chat { kind: ChatKind::Direct, id: id.clone(), thread: None }, (false, text.as_str())),
        };
        Some(Event::Message(Box::new(Message {
            id: row.guid.into(),
            chat,
            sender: Sender { name: id.clone(), id, ..Sender::default() },
            text: text.into(),
            mentioned,
            quote: row.answers.map(|id| Quote {
                from_self: self.own.get(&id).is_some(),
                id,
                text: row.answered_text.into(),
                ..Quote::default()
            }),
            attachments: row.attachments,
            sent_at: row.sent_at,
            ..Message::default()
        })))
    }
}

/// A chat's GUID is `SERVICE;-;HANDLE`, or `SERVICE;+;NAME` for a group.
fn service_of(chat: &str) -> &str {
    chat.split(';').next().unwrap_or_default()
}
