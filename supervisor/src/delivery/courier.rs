//! One task for each chat that is owed something. Everything goes through it, so the order holds.

use std::sync::Arc;
use std::time::Duration;

use openclaw_channels::format::literal;
use openclaw_channels::{Action, Button, Capabilities, Done, Error, ErrorKind, File, Outgoing, Text};
use tokio::sync::watch;
use tokio::time::sleep;

use super::preview::Preview;
use super::{News, Parcel, render, render_card};
use crate::app::App;
use crate::chats::{Link, cards};
use crate::clock;
use crate::inbox::Route;
use crate::media::speech;
use crate::store::outbox::{self, Queued};
use crate::store::{self, Tx};

/// By then a reply would only puzzle.
const STALE_AFTER: Duration = Duration::from_secs(24 * 3600);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A message that may have arrived is sent once more, and then counts as sent.
const MAX_UNCONFIRMED: u32 = 2;

pub async fn run(app: Arc<App>, route: Route, mut news: watch::Receiver<News>) {
    let mut preview = Preview::default();
    let mut handled = None;
    loop {
        let mail = news.borrow_and_update().mail;
        if handled != Some(mail) {
            let chat = route.clone();
            match app.store.persist(move |tx| outbox::next(tx, &chat)).await {
                Some(queued) => Courier { app: &app, route: &route, queued, showing: None }.deliver(&mut preview).await,
                None => handled = Some(mail),
            }
        } else if let Some(pause) = preview.refresh(&app, &route, &news, mail).await {
            let _ = tokio::time::timeout(pause, news.wait_for(|news| news.mail != mail)).await;
        } else {
            let mut couriers = app.deliveries.couriers.lock();
            if !news.has_changed().unwrap_or(false) {
                couriers.remove(&route);
                return;
            }
        }
    }
}

struct Courier<'a> {
    app: &'a Arc<App>,
    route: &'a Route,
    queued: Queued,
    /// The approval whose card is whole once the message at hand is out.
    showing: Option<String>,
}

/// The id of the last message if it is known, or why it is no use trying again.
type Sent = Result<Option<String>, Error>;

impl Courier<'_> {
    async fn deliver(mut self, preview: &mut Preview) {
        let left = clock::until(clock::after(self.queued.created_at, STALE_AFTER));
        let sent = if left.is_zero() { None } else { tokio::time::timeout(left, self.send(preview)).await.ok() };
        let sent = sent.unwrap_or_else(|| Err(Error::permanent("it could not be delivered within 24 hours")));
        if let Err(error) = &sent {
            tracing::warn!("{}: giving up a message to {:?}: {error}", self.route.account(), self.route.chat.id);
        }
        let (app, route, Queued { id, parcel, .. }) = (self.app.clone(), self.route.clone(), self.queued);
        let finish = move |tx: &Tx| {
            outbox::remove(tx, id)?;
            if let (Parcel::Card { approval } | Parcel::CardForPerson { approval }, Err(_)) = (&parcel, &sent) {
                cards::lost(&app, tx, approval, &route)?;
            }
            let sent = sent.map_err(|error| error.message);
            crate::hooks::sent(&app, tx, &route, id, &parcel, &sent)?;
            tx.after_commit(move || app.deliveries.receipts.publish(&id, &sent));
            Ok(())
        };
        self.app.store.persist(finish).await;
    }

    async fn send(&mut self, preview: &mut Preview) -> Sent {
        let capabilities = self.link().await.capabilities();
        match self.queued.parcel.clone() {
            Parcel::Text { markdown, reply_to, every_part_replies, turn } => {
                let replaced = preview.give_way(self.app, self.route, turn);
                self.queued.replaces = self.queued.replaces.take().or(replaced);
                let parts = render(self.app, self.route, capabilities, &markdown);
                self.send_parts(parts, reply_to, every_part_replies, Vec::new()).await
            }
            Parcel::File { name, mime } => {
                preview.give_way(self.app, self.route, None);
                self.upload(capabilities, name, mime).await
            }
            Parcel::FileForPerson { name, mime } => {
                let route = &self.direct_chat().await?;
                let mut there = Courier { app: self.app, route, queued: self.queued.clone(), showing: None };
                there.upload(capabilities, name, mime).await
            }
            Parcel::Card { approval } => {
                let started = self.queued.part > 0 || self.queued.unconfirmed > 0;
                let (id, route) = (approval.clone(), self.route.clone());
                let show = move |tx: &Tx| cards::show(tx, &id, &route, capabilities, started);
                let Some(card) = self.app.store.persist(show).await else { return Ok(None) };
                preview.give_way(self.app, self.route, None);
                let parts = render_card(self.app, self.route, capabilities, &card.markdown);
                let Some(message) = self.send_parts(parts, None, false, card.buttons).await? else { return Ok(None) };
                let (route, id) = (self.route.clone(), message.clone());
                self.app.store.persist(move |tx| store::cards::set_message(tx, &approval, &route, &id)).await;
                for emoji in card.reactions {
                    let (chat, message) = (self.route.chat.clone(), message.clone());
                    // The card names them too, so one that is missing costs a tap.
                    let _ = self.link().await.perform(Action::React { chat, message, emoji: emoji.into() }).await;
                }
                Ok(Some(message))
            }
            Parcel::Outcome { approval } => {
                let Some((message, text)) = self.outcome(approval, capabilities).await else { return Ok(None) };
                self.queued.replaces = message;
                self.send_parts(vec![text], None, false, Vec::new()).await
            }
            Parcel::StrayOutcome { approval, message } => {
                let outcome = self.outcome(approval, capabilities).await.filter(|_| capabilities.edits);
                let Some((_, text)) = outcome else { return Ok(None) };
                self.insist(Action::Edit { chat: self.route.chat.clone(), message, text }).await.map(|_| None)
            }
            Parcel::CardForPerson { approval } => {
                let (app, from, to) = (self.app.clone(), self.route.clone(), self.direct_chat().await?);
                self.app.store.persist(move |tx| cards::forward(&app, tx, &approval, &from, &to)).await;
                Ok(None)
            }
            Parcel::TextForPerson { markdown } => {
                let route = &self.direct_chat().await?;
                let parts = render(self.app, route, capabilities, &markdown);
                let mut there = Courier { app: self.app, route, queued: self.queued.clone(), showing: None };
                there.send_parts(parts, None, false, Vec::new()).await
            }
        }
    }

    /// If the file cannot go, the chat is told so, since a reply may speak of it.
    async fn upload(&mut self, capabilities: Capabilities, name: String, mime: String) -> Sent {
        let id = self.queued.id;
        let bytes = self.app.store.run(move |tx| outbox::file(tx, id)).await.map_err(Error::permanent)?;
        let (chat, key) = (self.route.chat.clone(), self.queued.key.clone());
        let file = File { name: name.clone(), mime, bytes };
        let file = speech::in_format(self.app, file, capabilities.voice_format).await;
        let upload = Action::Upload { chat, file, key };
        let sent = match capabilities.media {
            true => self.send_once(upload).await,
            false => Err(Error::permanent(format_args!("{} carries no files", self.route.channel))),
        };
        if let Err(error) = &sent {
            let notice = literal(&format!("Could not send {name}: {}.", error.message));
            let parts = render(self.app, self.route, capabilities, &notice);
            let _ = self.send_parts(parts, None, false, Vec::new()).await;
        }
        sent
    }

    /// The chat of the person whose id stands in the route.
    async fn direct_chat(&mut self) -> Result<Route, Error> {
        match self.insist(Action::OpenDirect { user: self.route.chat.id.clone() }).await? {
            Done::Chat { chat } => Ok(self.route.account().route(chat)),
            _ => Err(Error::permanent("the channel named no chat")),
        }
    }

    /// The card's message if it can be edited, and what it should say now.
    async fn outcome(&self, approval: String, capabilities: Capabilities) -> Option<(Option<String>, Text)> {
        let route = self.route.clone();
        let closing = self.app.store.persist(move |tx| cards::closing(tx, &approval, &route, capabilities));
        let (message, markdown) = closing.await?;
        Some((message, render_card(self.app, self.route, capabilities, &markdown).into_iter().next()?))
    }

    /// Goes on after the parts that are out already. The buttons go under the last.
    async fn send_parts(
        &mut self,
        parts: Vec<Text>,
        reply_to: Option<String>,
        all: bool,
        buttons: Vec<Button>,
    ) -> Sent {
        let (count, mut last) = (parts.len(), None);
        for (index, text) in parts.into_iter().enumerate().skip(self.queued.part as usize) {
            let chat = self.route.chat.clone();
            if let Parcel::Card { approval } = &self.queued.parcel {
                self.showing = (index + 1 == count).then(|| approval.clone());
            }
            last = self.replace(&text).await;
            if last.is_none() {
                let reply_to = reply_to.clone().filter(|_| all || index == 0);
                let buttons = if index + 1 == count { buttons.clone() } else { Vec::new() };
                let key = format!("{}{index:x}", self.queued.key);
                last = self.send_once(Action::Send(Outgoing { chat, text, reply_to, buttons, key })).await?;
            }
            // The next attempt saves this, and after the last part the row is removed.
            (self.queued.part, self.queued.unconfirmed, self.queued.replaces) = (self.queued.part + 1, 0, None);
        }
        Ok(last)
    }

    /// `None` if there is no message to write over, or it is gone.
    async fn replace(&mut self, text: &Text) -> Option<String> {
        let message = self.queued.replaces.clone()?;
        self.save().await;
        let edit = Action::Edit { chat: self.route.chat.clone(), message: message.clone(), text: text.clone() };
        let edited = self.insist(edit).await;
        self.queued.replaces = None;
        edited.is_ok().then_some(message)
    }

    /// For what shows twice if it is done twice. Each attempt is on disk before it is made.
    async fn send_once(&mut self, action: Action) -> Sent {
        let mut failures = 0;
        loop {
            let link = self.link().await;
            if self.queued.unconfirmed >= MAX_UNCONFIRMED && !link.capabilities().idempotent_sends {
                tracing::warn!(
                    "{}: it is unknown whether a message to {:?} arrived",
                    self.route.account(),
                    self.route.chat.id
                );
                return Ok(None);
            }
            self.queued.unconfirmed += 1;
            self.save().await;
            match link.perform(action.clone()).await {
                Ok(Done::Sent { message }) => return Ok(Some(message)),
                Ok(_) => return Ok(None),
                Err(error) => {
                    if error.kind != ErrorKind::Unconfirmed {
                        self.queued.unconfirmed -= 1;
                        self.save().await;
                    }
                    self.pause_after(error, &mut failures).await?;
                }
            }
        }
    }

    /// For what may safely be repeated.
    async fn insist(&self, action: Action) -> Result<Done, Error> {
        let mut failures = 0;
        loop {
            match self.link().await.perform(action.clone()).await {
                Ok(done) => return Ok(done),
                Err(error) => self.pause_after(error, &mut failures).await?,
            }
        }
    }

    /// Hands `error` back if no further attempt can do better.
    async fn pause_after(&self, error: Error, failures: &mut u32) -> Result<(), Error> {
        match error.kind {
            ErrorKind::Permanent | ErrorKind::Formatting | ErrorKind::MissingIntent => return Err(error),
            // The link keeps the limit. This only keeps the asking from becoming a busy loop.
            ErrorKind::RateLimited { .. } => sleep(Duration::from_millis(200)).await,
            ErrorKind::Passing | ErrorKind::Unconfirmed | ErrorKind::Revoked | ErrorKind::Conflict => {
                if *failures == 0 {
                    tracing::warn!("{}: cannot send yet, and will keep trying: {error}", self.route.account());
                }
                sleep(Duration::from_millis(500 << (*failures).min(8)).min(LONGEST_PAUSE)).await;
                *failures += 1;
            }
        }
        Ok(())
    }

    /// Waits until the account is connected and may send.
    async fn link(&self) -> Link {
        loop {
            let link = self.app.chats.connected(&self.route.account()).await;
            match link.quiet_for() {
                Duration::ZERO => return link,
                quiet => sleep(quiet).await,
            }
        }
    }

    /// A card counts as shown exactly while an attempt at its last message may have arrived.
    async fn save(&self) {
        let Queued { id, part, unconfirmed, .. } = self.queued;
        let (replaces, showing, route) = (self.queued.replaces.clone(), self.showing.clone(), self.route.clone());
        let save = move |tx: &Tx| {
            outbox::save_progress(tx, id, part, unconfirmed, replaces.as_deref())?;
            showing.iter().try_for_each(|approval| store::cards::set_shown(tx, approval, &route, unconfirmed > 0))
        };
        self.app.store.persist(save).await;
    }
}
