//! Whether a mail counts, and the message that it holds.

use aws_lc_rs::digest::{SHA256, digest};
use mail_parser::{HeaderValue, Message as Mail, MessageParser, MimeHeaders};

use super::{
    Email, LIST,
    outgoing::{OURS, UNTHREADED},
    threads::Thread,
    words,
};
use crate::{
    Attachment, Chat, ChatKind, Event, Message, Quote, Sender,
    mail::{passed_dmarc, sole_sender, unnested},
    people::{addressed, mail_address},
    web::forwarded,
};

const LONGEST_TEXT: usize = 256 << 10;
const LONGEST_ID: usize = 250;

impl Email {
    /// The error says why the mail starts nothing, and quotes no content.
    pub(super) fn read(&self, raw: &[u8], cursor: &str) -> Result<(Event, Option<Thread>), String> {
        let flat = unnested(raw)?;
        let mail = MessageParser::default().parse(&flat).ok_or("it cannot be read as a mail")?;
        let from = self.proven_sender(&mail)?;
        let (kind, chat) = self.chat(&mail, &from)?;
        let own_id = mail.message_id().filter(|id| is_id(id)).map(String::from);
        let id = own_id.unwrap_or_else(|| format!("{}@invalid", hex::encode(&digest(&SHA256, raw).as_ref()[..16])));
        let answers = ids(mail.in_reply_to()).into_iter().next();
        let earlier: Vec<_> = ids(mail.references()).into_iter().chain(answers.clone()).collect();
        let subject: String = mail.subject().unwrap_or_default().trim().chars().take(200).collect();

        let body = mail.body_text(0).unwrap_or_default();
        let body = &body[..body.floor_char_boundary(LONGEST_TEXT)];
        let is_forward = ["fwd:", "fw:"].iter().any(|mark| subject.to_lowercase().starts_with(mark));
        let text = if is_forward { body.trim().into() } else { words::own(body, !earlier.is_empty()) };
        let name = [self.address.split('@').next().unwrap_or_default().to_owned()];
        let (mentioned, text) = if kind == ChatKind::Group { addressed(&text, &name) } else { (false, &*text) };
        let text = match text {
            _ if is_forward => forwarded(&format!("{subject}\n\n{text}")),
            _ if !earlier.is_empty() || text.starts_with(['/', '!']) => text.into(),
            _ => format!("{subject}\n\n{text}").trim().into(),
        };

        let is_plain = earlier.iter().any(|id| id.contains(UNTHREADED)) || earlier.is_empty() && subject.is_empty();
        let first = earlier.first().unwrap_or(&id).clone();
        let thread = (!is_plain).then(|| Thread { chat: chat.clone(), first, newest: id.clone(), subject });
        let files = mail.attachments().enumerate().map(|(index, part)| Attachment {
            handle: format!("{cursor}/{index}"),
            name: part.attachment_name().unwrap_or("attachment").into(),
            mime: part.content_type().and_then(|it| Some(format!("{}/{}", it.ctype(), it.subtype()?))),
            size: Some(part.contents().len() as u64),
        });
        let name = mail.from().and_then(|from| from.first()?.name()).unwrap_or(&from).into();
        let message = Message {
            id,
            chat: Chat { kind, id: chat, thread: thread.as_ref().map(Thread::id) },
            sender: Sender { name, id: from, ..Sender::default() },
            text,
            mentioned,
            quote: answers.map(|id| Quote { from_self: id.contains(OURS), id, ..Quote::default() }),
            attachments: files.collect(),
            sent_at: mail.date().map(|date| date.to_timestamp() * 1000),
            ..Message::default()
        };
        Ok((Event::Message(Box::new(message)), thread))
    }

    /// A sender without proof has no identity at all, so no list can name them, and no reply goes to a forged address.
    fn proven_sender(&self, mail: &Mail) -> Result<String, String> {
        let from = sole_sender(mail).and_then(|from| mail_address(&from)).ok_or("it does not have one plain sender")?;
        let is_automatic = raw(mail, "Auto-Submitted").is_some_and(|value| !value.starts_with("no"))
            || raw(mail, "Precedence").is_some_and(|value| ["bulk", "junk", "auto_reply"].contains(&&*value))
            || raw(mail, "Return-Path").is_some_and(|value| value == "<>");
        if from == self.address || is_automatic {
            return Err("it is our own, or was sent by a machine".into());
        }
        let witnesses: Vec<_> = self.witnesses.iter().map(String::as_str).collect();
        if !passed_dmarc(mail, &witnesses, from.split_once('@').map_or("", |(_, domain)| domain)) {
            return Err(format!("no server in senderAuth.trustedAuthservIds vouches for {from:?}"));
        }
        Ok(from)
    }

    /// A genuine mail to somebody else still passes DMARC when they send it on to us, so it must name us or its list.
    fn chat(&self, mail: &Mail, from: &str) -> Result<(ChatKind, String), &'static str> {
        if ["To", "Cc", "Subject", "Message-ID"].into_iter().any(|name| mail.header_values(name).count() > 1) {
            return Err("it repeats a header that a signature covers only once");
        }
        // Not `Cc`: where the mail had none, one can be added without breaking its signature.
        let names = |wanted: &str| {
            let recipients = mail.to().into_iter().flat_map(|list| list.iter());
            recipients.filter_map(|it| it.address()).any(|address| address.eq_ignore_ascii_case(wanted))
        };
        let list =
            raw(mail, "List-Post").and_then(|it| mail_address(it.split_once("<mailto:")?.1.split(['>', '?']).next()?));
        match list.filter(|list| names(list)) {
            Some(list) => Ok((ChatKind::Group, format!("{LIST}{list}"))),
            None if names(&self.address) => Ok((ChatKind::Direct, from.into())),
            None => Err("its To does not name this address"),
        }
    }
}

fn raw(mail: &Mail, name: &str) -> Option<String> {
    let header = mail.headers().iter().find(|header| header.name().eq_ignore_ascii_case(name))?;
    let value = mail.raw_message().get(header.offset_start as usize..header.offset_end as usize)?;
    Some(String::from_utf8_lossy(value).trim().to_ascii_lowercase())
}

fn ids(header: &HeaderValue) -> Vec<String> {
    header.as_text_list().into_iter().flatten().filter(|id| is_id(id)).map(|id| id.to_string()).collect()
}

/// Whether it can go back into a header as it is.
pub fn is_id(id: &str) -> bool {
    (1..=LONGEST_ID).contains(&id.len()) && id.bytes().all(|it| it.is_ascii_graphic() && !b"<>".contains(&it))
}
