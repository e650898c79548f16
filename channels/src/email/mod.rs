//! Email: mail is read over IMAP and sent over SMTP. Each thread is a conversation, and a mailing list is a group.

mod config;
mod dialogue;
mod incoming;
mod outgoing;
mod smtp;
mod threads;
mod words;

use std::{path::PathBuf, sync::Arc, time::Duration};

use mail_parser::MessageParser;

use crate::{
    Action, Adapter, Attachment, Capabilities, Channel, Chat, ChatKind, Done, Error, Inbox, Limit, Markup, Unit,
    async_trait,
    mail::{Mailbox, Position, Server, unnested},
    people::mail_address,
    web::downloaded,
};

pub const ADAPTER: Adapter = Adapter {
    target: |id| if id.starts_with(LIST) { ChatKind::Group } else { ChatKind::Direct },
    schema: openclaw_schema::of::<config::Config>,
    credentials: &["address", "user", "password"],
    ..Adapter::new("email", config::build, |entry| mail_address(entry).ok_or("expected one whole address".into()))
};

/// Starts the id of a mailing list, whose address looks like a person's.
const LIST: &str = "list:";
/// Room for the largest attachment, in Base64.
const LARGEST_MAIL: usize = 32 << 20;

struct Email {
    address: String,
    imap: Server,
    smtp: Server,
    mailbox: String,
    /// The servers whose word on a sender counts.
    witnesses: Vec<String>,
    threads: PathBuf,
    ping: Duration,
}

#[async_trait]
impl Channel for Email {
    fn capabilities(&self) -> Capabilities {
        let (limit, markup) = (Limit { length: 200_000, unit: Unit::Chars }, Markup::TelegramHtml);
        Capabilities { threads: true, media: true, markup, limit, ..Capabilities::default() }
    }

    async fn listen(&self, cursor: Option<String>, inbox: Arc<dyn Inbox>) -> Error {
        let Err(error) = self.watch(cursor.unwrap_or_default(), &*inbox).await;
        error
    }

    async fn identify(&self) -> Option<Result<String, Error>> {
        Some(Mailbox::open(&self.imap, &self.mailbox).await.map(|_| self.address.clone()))
    }

    async fn perform(&self, action: Action) -> Result<Done, Error> {
        match action {
            Action::Send(it) => self.send(&it.chat, &it.key, it.reply_to, outgoing::Content::Text(it.text)).await,
            Action::Upload { chat, file, key } => self.send(&chat, &key, None, outgoing::Content::File(file)).await,
            Action::Download { attachment, limit } => self.download(attachment, limit).await,
            Action::OpenDirect { user } => {
                Ok(Done::Chat { chat: Chat { kind: ChatKind::Direct, id: user, thread: None } })
            }
            _ => Err(Error::permanent("email cannot do that")),
        }
    }
}

impl Email {
    async fn watch(&self, cursor: String, inbox: &dyn Inbox) -> Result<std::convert::Infallible, Error> {
        // A wrong password for sending shows in `status` now, and not only in replies that never come.
        smtp::check(&self.smtp).await?;
        let mut mailbox = Mailbox::open(&self.imap, &self.mailbox).await?;
        // What is there at the first look, or after the server has numbered its mails anew, is old.
        let place = self.place(mailbox.end);
        let mut last = cursor.strip_prefix(&place).and_then(|uid| uid.parse().ok()).unwrap_or(mailbox.end.last_uid);
        inbox.advance(format!("{place}{last}")).await?;
        loop {
            let new = mailbox.after(last).await?;
            inbox.alive();
            for uid in new {
                let cursor = format!("{place}{uid}");
                let raw = mailbox.fetch(uid, LARGEST_MAIL).await?;
                if raw.is_none() {
                    // This fails if it was the connection that went, and not the mail.
                    mailbox = Mailbox::open(&self.imap, &self.mailbox).await?;
                    if mailbox.after(last).await?.contains(&uid) || self.place(mailbox.end) != place {
                        return Err(Error::passing(format_args!("the server did not hand over mail {uid}")));
                    }
                }
                match self.read(&raw.unwrap_or_default(), &cursor) {
                    Ok((event, thread)) => {
                        threads::remember(&self.threads, thread).await?;
                        inbox.deliver(event, Some(cursor)).await?;
                    }
                    Err(why) => {
                        tracing::info!("{}: passing over mail {uid}: {why}", self.address);
                        inbox.advance(cursor).await?;
                    }
                }
                last = uid;
                inbox.alive();
            }
            mailbox = mailbox.wait(self.ping).await?;
        }
    }

    /// A cursor is this and a mail's number. An attachment's handle is a cursor, `/` and its own number.
    fn place(&self, position: Position) -> String {
        format!("{} at {}/{}/{}/", self.imap.user, self.imap.host, self.mailbox, position.validity)
    }

    async fn download(&self, attachment: Attachment, limit: u64) -> Result<Done, Error> {
        let gone = || Error::permanent("its mail is no longer in the mailbox");
        let mut mailbox = Mailbox::open(&self.imap, &self.mailbox).await?;
        let numbers = attachment.handle.strip_prefix(&self.place(mailbox.end)).and_then(|rest| rest.split_once('/'));
        let (uid, index) =
            numbers.and_then(|(uid, index)| uid.parse().ok().zip(index.parse().ok())).ok_or_else(gone)?;
        let raw = mailbox.fetch(uid, LARGEST_MAIL).await?.ok_or_else(gone)?;
        if raw.len() >= LARGEST_MAIL {
            return Err(Error::permanent("its mail is larger than the limit of 32 MiB"));
        }
        let flat = unnested(&raw).map_err(Error::permanent)?;
        let mail = MessageParser::default().parse(&flat).ok_or_else(gone)?;
        let bytes = mail.attachments().nth(index).ok_or_else(gone)?.contents();
        if bytes.len() as u64 > limit {
            return Err(Error::permanent(format_args!("it is larger than the limit of {limit} bytes")));
        }
        Ok(downloaded(attachment, bytes.into()))
    }
}
