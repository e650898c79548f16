//! One connection to one mailbox, kept up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use async_imap::extensions::idle::IdleResponse;
use async_imap::types::UnsolicitedResponse;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use futures_util::TryStreamExt;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use super::account::WatchMode;
use super::{Account, letter};
use crate::app::App;
use crate::inbox::{Envelope, Origin, TurnOptions};
use crate::schedule::{Purpose, Recipient, WakeMode, Work, work};
use crate::store::hooks::Cursor;
use crate::store::{self, Tx};
use crate::{chats, redact};

type Session = async_imap::Session<Either<TlsStream<TcpStream>, TcpStream>>;

const DEADLINE: Duration = Duration::from_secs(60);
/// RFC 2177 allows 29 minutes, but routers forget a quiet connection sooner. This also finds one that died in a sleep.
const RENEW_IDLE: Duration = Duration::from_secs(5 * 60);
const POLL_SECONDS: u32 = 60;
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);
/// Providers lock an account that keeps failing to sign in.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(30 * 60);
/// The text comes before the attachments, which are not read.
const MAX_FETCHED_BYTES: usize = 1 << 20;
const MAX_FETCH_ATTEMPTS: u32 = 3;
const PROMPT: &str = "The mail above has just arrived. Deal with it as your standing instructions say, and reply with what the \
person needs to know of it, or NO_REPLY.";

struct Watcher {
    app: Arc<App>,
    /// `imap:NAME`.
    name: String,
    account: Account,
    /// The mail that was last asked for, and how often.
    fetching: (u32, u32),
}

#[derive(Debug)]
struct SignInRefused;

impl std::fmt::Display for SignInRefused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the server refused `user` and `password` (Gmail and iCloud need an app password)")
    }
}

pub async fn run(app: Arc<App>, name: String, account: Account) {
    let mut watcher = Watcher { app, name: format!("imap:{name}"), account, fetching: (0, 0) };
    let (mut failures, mut refusals) = (0, 0);
    loop {
        let started = Instant::now();
        let Err(error) = watcher.watch().await;
        let problem = redact::text(&format!("{error:#}")).into_owned();
        tracing::warn!("{}: {problem}", watcher.name);
        watcher.note(format!("failed: {problem}"));
        failures = if started.elapsed() > DEADLINE * 2 { 0 } else { failures + 1 };
        refusals = if error.is::<SignInRefused>() { refusals + 1 } else { 0 };
        if refusals == 3 {
            let (app, text) = (watcher.app.clone(), format!("Mail for {} is not being read: {problem}", watcher.name));
            watcher.app.store.persist(move |tx| chats::tell_owners(&app, tx, text)).await;
        }
        let pause = Duration::from_millis(500 << failures.min(10)).min(LONGEST_PAUSE);
        tokio::time::sleep(if refusals >= 3 { PAUSE_AFTER_REFUSAL } else { pause }).await;
    }
}

async fn in_time<T, E: Into<anyhow::Error>>(step: impl Future<Output = Result<T, E>>) -> Result<T> {
    tokio::time::timeout(DEADLINE, step).await.context("the server did not answer in time")?.map_err(Into::into)
}

impl Watcher {
    fn note(&self, state: String) {
        self.app.hooks.health.lock().insert(self.name.clone(), state);
    }

    async fn watch(&mut self) -> Result<std::convert::Infallible> {
        let mut session = in_time(self.sign_in()).await?;
        let can_idle =
            in_time(session.capabilities()).await?.has_str("IDLE") && self.account.watch.mode == WatchMode::Auto;
        let mut cursor = self.open(&mut session).await?;
        self.note("watching".into());
        loop {
            let mut new: Vec<_> = in_time(session.uid_search(format!("UID {}:*", cursor.last_uid.saturating_add(1))))
                .await?
                .into_iter()
                .collect();
            // `N:*` always holds the newest mail, even one below N.
            new.retain(|uid| *uid > cursor.last_uid);
            new.sort_unstable();
            for uid in new {
                cursor.last_uid = uid;
                self.take(&mut session, cursor).await?;
            }
            // What arrived during those commands was announced then, and will not be again.
            let announced = std::iter::from_fn(|| session.unsolicited_responses.try_recv().ok());
            if announced.filter(|news| matches!(news, UnsolicitedResponse::Exists(_))).count() > 0 {
                continue;
            }
            if can_idle {
                session = idle(session).await?;
            } else {
                let seconds = self.account.watch.poll_seconds.map_or(POLL_SECONDS, u32::from);
                tokio::time::sleep(Duration::from_secs(seconds.into())).await;
                in_time(session.noop()).await?;
            }
        }
    }

    async fn sign_in(&self) -> Result<Session> {
        let (host, port) = (self.account.host(), self.account.port());
        let plain = TcpStream::connect((host, port)).await.with_context(|| format!("cannot reach {host}:{port}"))?;
        let stream = if self.account.is_secure() {
            let secured =
                TlsConnector::from(Arc::new(self.trust()?)).connect(ServerName::try_from(host.to_owned())?, plain);
            Either::Left(secured.await.context("TLS failed; a private authority goes in `caFile`")?)
        } else {
            Either::Right(plain)
        };
        let mut client = async_imap::Client::new(stream);
        client.read_response().await?.context("the server closed the connection")?;
        client.login(&self.account.user, self.account.password()).await.map_err(|(error, _)| match error {
            async_imap::error::Error::No(_) => anyhow::Error::from(error).context(SignInRefused),
            error => error.into(),
        })
    }

    fn trust(&self) -> Result<ClientConfig> {
        let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let builder = builder.with_safe_default_protocol_versions()?;
        let Some(file) = &self.account.ca_file else {
            return Ok(builder.with_platform_verifier()?.with_no_client_auth());
        };
        let mut roots = RootCertStore::empty();
        for certificate in
            CertificateDer::pem_file_iter(self.app.settings().home.resolve(file)).context("cannot read `caFile`")?
        {
            roots.add(certificate?)?;
        }
        Ok(builder.with_root_certificates(roots).with_no_client_auth())
    }

    /// What is there at the first look, or after the server has numbered its mails anew, is old.
    async fn open(&self, session: &mut Session) -> Result<Cursor> {
        let mailbox =
            in_time(session.examine(modified_utf7(self.account.mailbox()))).await.context("cannot open the mailbox")?;
        let (validity, next) =
            mailbox.uid_validity.zip(mailbox.uid_next).context("the server gave no UIDVALIDITY or UIDNEXT")?;
        let (name, key) = (self.name.clone(), self.cursor_key());
        let find = move |tx: &Tx| {
            match store::hooks::cursor(tx, &key)? {
                Some(cursor) if cursor.validity == validity => return Ok(cursor),
                Some(_) => {
                    tracing::warn!("{name}: the server has numbered its mails anew, so only later ones are read")
                }
                None => {}
            }
            let cursor = Cursor { validity, last_uid: next.saturating_sub(1) };
            store::hooks::save_cursor(tx, &key, cursor).map(|()| cursor)
        };
        self.app.store.run(find).await
    }

    fn cursor_key(&self) -> String {
        format!("{}: {}", self.name, self.account.place())
    }

    /// Starts the turn for the mail at `cursor`, if it is to have one, and moves the stored cursor there.
    async fn take(&mut self, session: &mut Session, cursor: Cursor) -> Result<()> {
        work::wait_for_room(&self.app, "mail").await?;
        let uid = cursor.last_uid;
        self.fetching = (uid, if self.fetching.0 == uid { self.fetching.1 + 1 } else { 1 });
        let fetch = async {
            let query = format!("BODY.PEEK[]<0.{MAX_FETCHED_BYTES}>");
            session.uid_fetch(uid.to_string(), query).await?.try_collect::<Vec<_>>().await
        };
        let fetched = in_time(fetch).await?;
        let letter = match fetched.iter().filter(|mail| mail.uid == Some(uid)).find_map(|mail| mail.body()) {
            Some(raw) => letter::read(&self.account, raw),
            // A lost connection looks the same. If the mail was deleted, the next search will not find it.
            None if self.fetching.1 < MAX_FETCH_ATTEMPTS => bail!("the server did not hand over mail {uid}"),
            None => Err("the server does not hand it over".into()),
        };
        let letter = letter.inspect_err(|why| tracing::info!("{}: passing over mail {uid}: {why}", self.name));
        let turn = letter.ok().map(|letter| self.turn(cursor, letter)).transpose()?;
        let (app, key) = (self.app.clone(), self.cursor_key());
        let accept = move |tx: &Tx| {
            turn.map_or(Ok(()), |(work, envelope)| work::begin(&app, tx, &work, envelope, WakeMode::Now))?;
            store::hooks::save_cursor(tx, &key, cursor)
        };
        self.app.store.run(accept).await
    }

    fn turn(&self, Cursor { validity, last_uid }: Cursor, letter: Value) -> Result<(Work, Envelope)> {
        let (account, name) = (self.account.clone(), format!("hook:{}", self.name));
        let session = self
            .app
            .settings()
            .session_key(Some(&format!("{name}:{validity}:{last_uid}")), account.agent_id.as_deref())?;
        let run_id = format!("mail:{}:{validity}:{last_uid}", hex::encode(&Sha256::digest(self.cursor_key())[..8]));
        let to = Recipient::chat(account.deliver != Some(false), account.channel, account.to, account.account_id);
        let origin = Origin::config().delegate(name, None, account.tools_allow).into();
        let envelope = Envelope {
            context: Map::from_iter([("mail".into(), letter)]),
            timeout_ms: account.timeout_seconds.map(|seconds| u64::from(seconds.get()) * 1000),
            options: TurnOptions { model: account.model, thinking: account.thinking, ..TurnOptions::default() },
            ..Envelope::new(origin, account.prompt.unwrap_or_else(|| PROMPT.into()))
        };
        Ok((Work { run_id, session, is_throwaway: true, purpose: Purpose::Event(to) }, envelope))
    }
}

/// Returns when the server has news, or it is time to look anyway.
async fn idle(session: Session) -> Result<Session> {
    let announced = session.unsolicited_responses.clone();
    let mut idle = session.idle();
    in_time(idle.init()).await?;
    if announced.is_empty() {
        let (news, _keeps_waiting) = idle.wait();
        if let Ok(news) = tokio::time::timeout(RENEW_IDLE, news).await
            && news? == IdleResponse::ManualInterrupt
        {
            bail!("the server closed the connection");
        }
    }
    in_time(idle.done()).await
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
        format!("&{}-", STANDARD_NO_PAD.encode(bytes).replace('/', ","))
    };
    letters.chunk_by(|one, next| is_plain(one) == is_plain(next)).map(encode).collect()
}
