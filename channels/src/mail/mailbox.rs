//! One IMAP connection to one mailbox, which is only read.

use std::{fmt::Display, time::Duration};

use async_imap::{extensions::idle::IdleResponse, types::UnsolicitedResponse};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use futures_util::TryStreamExt;
use secrecy::ExposeSecret;
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use super::Server;
use crate::{Error, ErrorKind, tls};

const DEADLINE: Duration = Duration::from_secs(60);

type Session = async_imap::Session<Either<TlsStream<TcpStream>, TcpStream>>;

/// A mail's number, which holds for as long as the mailbox has this `validity`.
#[derive(Clone, Copy)]
pub struct Position {
    pub validity: u32,
    pub last_uid: u32,
}

pub struct Mailbox {
    session: Session,
    pub can_idle: bool,
    /// Where it ended when it was opened.
    pub end: Position,
}

impl Mailbox {
    /// A refused password is [`ErrorKind::Revoked`].
    pub async fn open(server: &Server, name: &str) -> Result<Self, Error> {
        let mut session = timeout(DEADLINE, sign_in(server)).await.map_err(|_| late())??;
        let can_idle = in_time(session.capabilities()).await?.has_str("IDLE");
        let opened = in_time(session.examine(modified_utf7(name))).await;
        let opened = opened.map_err(|error| Error::passing(format_args!("cannot open the mailbox: {error}")))?;
        let numbers = opened.uid_validity.zip(opened.uid_next);
        let (validity, next) = numbers.ok_or_else(|| Error::passing("the server gave no UIDVALIDITY or UIDNEXT"))?;
        Ok(Self { session, can_idle, end: Position { validity, last_uid: next.saturating_sub(1) } })
    }

    /// The numbers of the mails after `last_uid`, in order.
    pub async fn after(&mut self, last_uid: u32) -> Result<Vec<u32>, Error> {
        let found = in_time(self.session.uid_search(format!("UID {}:*", last_uid.saturating_add(1)))).await?;
        // `N:*` always holds the newest mail, even one below N.
        let mut new: Vec<_> = found.into_iter().filter(|uid| *uid > last_uid).collect();
        new.sort_unstable();
        Ok(new)
    }

    /// Its first `most` bytes. `None` if it was deleted, but a lost connection looks the same.
    pub async fn fetch(&mut self, uid: u32, most: usize) -> Result<Option<Vec<u8>>, Error> {
        let query = format!("BODY.PEEK[]<0.{most}>");
        let fetch = async { self.session.uid_fetch(uid.to_string(), query).await?.try_collect::<Vec<_>>().await };
        let fetched = in_time(fetch).await?;
        Ok(fetched.iter().filter(|mail| mail.uid == Some(uid)).find_map(|mail| mail.body()).map(Vec::from))
    }

    /// Returns when the server has news, or after `longest`.
    pub async fn wait(mut self, longest: Duration) -> Result<Self, Error> {
        // What arrived during earlier commands was announced then, and will not be again.
        let announced = self.session.unsolicited_responses.clone();
        let news = std::iter::from_fn(|| announced.try_recv().ok());
        if news.filter(|news| matches!(news, UnsolicitedResponse::Exists(_))).count() > 0 {
            return Ok(self);
        }
        if !self.can_idle {
            tokio::time::sleep(longest).await;
            return in_time(self.session.noop()).await.map(|()| self);
        }
        let mut idle = self.session.idle();
        in_time(idle.init()).await?;
        if announced.is_empty() {
            let (news, _keeps_waiting) = idle.wait();
            if let Ok(news) = timeout(longest, news).await
                && news.map_err(Error::passing)? == IdleResponse::ManualInterrupt
            {
                return Err(closed());
            }
        }
        Ok(Self { session: in_time(idle.done()).await?, can_idle: true, end: self.end })
    }
}

async fn sign_in(server: &Server) -> Result<Session, Error> {
    let tcp = server.connect().await?;
    let mut client = async_imap::Client::new(match server.is_secure {
        true => Either::Left(tls::secure(tcp, &server.host, server.ca_file.as_deref()).await?),
        false => Either::Right(tcp),
    });
    client.read_response().await.map_err(Error::passing)?.ok_or_else(closed)?;
    client.login(&server.user, server.password.expose_secret()).await.map_err(|(error, _)| match error {
        async_imap::error::Error::No(_) => {
            let refusal = "the server refused `user` and `password` (Gmail and iCloud need an app password)";
            Error::new(ErrorKind::Revoked, format_args!("{refusal}: {error}"))
        }
        error => Error::passing(error),
    })
}

async fn in_time<T, E: Display>(step: impl Future<Output = Result<T, E>>) -> Result<T, Error> {
    timeout(DEADLINE, step).await.map_err(|_| late())?.map_err(Error::passing)
}

fn late() -> Error {
    Error::passing("the server did not answer in time")
}

fn closed() -> Error {
    Error::passing("the server closed the connection")
}

/// How IMAP writes a mailbox's name (RFC 3501, 5.1.3).
fn modified_utf7(name: &str) -> String {
    let (letters, is_plain) = (name.chars().collect::<Vec<_>>(), |letter: &char| (' '..='~').contains(letter));
    let encode = |run: &[char]| {
        let text: String = run.iter().collect();
        if run.iter().all(is_plain) {
            return text.replace('&', "&-");
        }
        let bytes: Vec<_> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        format!("&{}-", BASE64_STANDARD_NO_PAD.encode(bytes).replace('/', ","))
    };
    letters.chunk_by(|one, next| is_plain(one) == is_plain(next)).map(encode).collect()
}
