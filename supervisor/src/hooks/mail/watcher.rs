//! One connection to one mailbox, kept up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use openclaw_channels::mail::Mailbox;
use openclaw_channels::{Error, ErrorKind};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::account::WatchMode;
use super::{Account, letter};
use crate::app::App;
use crate::inbox::{Envelope, Origin, TurnOptions};
use crate::schedule::{Purpose, Recipient, WakeMode, Work, work};
use crate::store::hooks::Cursor;
use crate::store::{self, Tx};
use crate::{chats, redact};

/// A connection that lasted this long was no failure.
const STEADY: Duration = Duration::from_secs(120);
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

pub async fn run(app: Arc<App>, name: String, account: Account) {
    let mut watcher = Watcher { app, name: format!("imap:{name}"), account, fetching: (0, 0) };
    let (mut failures, mut refusals) = (0, 0);
    loop {
        let started = Instant::now();
        let Err(error) = watcher.watch().await;
        let problem = redact::text(&format!("{error:#}")).into_owned();
        tracing::warn!("{}: {problem}", watcher.name);
        watcher.note(format!("failed: {problem}"));
        failures = if started.elapsed() > STEADY { 0 } else { failures + 1 };
        let is_refusal = error.downcast_ref::<Error>().is_some_and(|error| error.kind == ErrorKind::Revoked);
        refusals = if is_refusal { refusals + 1 } else { 0 };
        if refusals == 3 {
            let (app, text) = (watcher.app.clone(), format!("Mail for {} is not being read: {problem}", watcher.name));
            watcher.app.store.persist(move |tx| chats::tell_owners(&app, tx, text)).await;
        }
        let pause = Duration::from_millis(500 << failures.min(10)).min(LONGEST_PAUSE);
        tokio::time::sleep(if refusals >= 3 { PAUSE_AFTER_REFUSAL } else { pause }).await;
    }
}

impl Watcher {
    fn note(&self, state: String) {
        self.app.hooks.health.lock().insert(self.name.clone(), state);
    }

    async fn watch(&mut self) -> Result<std::convert::Infallible> {
        let server = self.account.server(&self.app.settings());
        let mut mailbox = Mailbox::open(&server, self.account.mailbox()).await?;
        mailbox.can_idle &= self.account.watch.mode == WatchMode::Auto;
        let poll = Duration::from_secs(self.account.watch.poll_seconds.map_or(POLL_SECONDS, u32::from).into());
        let longest = if mailbox.can_idle { RENEW_IDLE } else { poll };
        let mut cursor = self.resume(Cursor { validity: mailbox.end.validity, last_uid: mailbox.end.last_uid }).await?;
        self.note("watching".into());
        loop {
            for uid in mailbox.after(cursor.last_uid).await? {
                cursor.last_uid = uid;
                self.take(&mut mailbox, cursor).await?;
            }
            mailbox = mailbox.wait(longest).await?;
        }
    }

    /// What is there at the first look, or after the server has numbered its mails anew, is old.
    async fn resume(&self, end: Cursor) -> Result<Cursor> {
        let (name, key) = (self.name.clone(), self.cursor_key());
        let find = move |tx: &Tx| {
            match store::hooks::cursor(tx, &key)? {
                Some(cursor) if cursor.validity == end.validity => return Ok(cursor),
                Some(_) => {
                    tracing::warn!("{name}: the server has numbered its mails anew, so only later ones are read")
                }
                None => {}
            }
            store::hooks::save_cursor(tx, &key, end).map(|()| end)
        };
        self.app.store.run(find).await
    }

    fn cursor_key(&self) -> String {
        format!("{}: {}", self.name, self.account.place())
    }

    /// Starts the turn for the mail at `cursor`, if it is to have one, and moves the stored cursor there.
    async fn take(&mut self, mailbox: &mut Mailbox, cursor: Cursor) -> Result<()> {
        work::wait_for_room(&self.app, "mail").await?;
        let uid = cursor.last_uid;
        self.fetching = (uid, if self.fetching.0 == uid { self.fetching.1 + 1 } else { 1 });
        let letter = match mailbox.fetch(uid, MAX_FETCHED_BYTES).await? {
            Some(raw) => letter::read(&self.account, &raw),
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
