//! Shows a running turn: typing, and one message that is edited in place. Nothing else waits for it.

use std::sync::Arc;
use std::time::Duration;

use openclaw_channels::config::ReplyToMode;
use openclaw_channels::{Action, Capabilities, Done, ErrorKind, Outgoing, Text};
use tokio::sync::watch;
use tokio::time::Instant;

use super::{News, render};
use crate::app::App;
use crate::inbox::Route;
use crate::random;
use crate::store::inbox::InboxId;

/// A quick answer comes whole. After that the account's budget sets the pace.
const EDIT_EVERY: Duration = Duration::from_millis(1200);
/// Telegram shows typing for five seconds.
const TYPE_EVERY: Duration = Duration::from_secs(4);
/// An edit notifies nobody, so after this long the reply is a message of its own.
const ATTENTION_SPAN: Duration = Duration::from_secs(60);
/// How long, and how often, a closing edit is tried.
const CLOSE_WITHIN: Duration = Duration::from_secs(600);
const CLOSE_EVERY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Preview {
    turn: Option<InboxId>,
    looked_at: Option<Instant>,
    typed_at: Option<Instant>,
    /// When the account's budget allows the next change.
    booked_for: Option<Instant>,
    /// The message, and when it was sent. It is always the bot's last in the chat.
    message: Option<(String, Instant)>,
    /// The text and the tool line, as last shown.
    shown: (String, String),
    /// When something else was last sent, such as a card. Nothing is shown until the turn moves on.
    interrupted_at: Option<Instant>,
    /// A message may be out that cannot be edited, and a further one would only repeat it.
    given_up: bool,
}

impl Preview {
    /// Returns when to look again, or `None` if no turn is running.
    pub async fn refresh(
        &mut self,
        app: &Arc<App>,
        route: &Route,
        news: &watch::Receiver<News>,
        mail: u64,
    ) -> Option<Duration> {
        let draft = match &*news.borrow() {
            // It may be the reply, which has first claim to the message.
            news if news.mail != mail => return Some(Duration::ZERO),
            news => news.draft.clone(),
        };
        if self.turn != draft.as_ref().map(|draft| draft.turn) {
            self.close(app, route, "⚙ Ended.");
        }
        let draft = draft?;
        if self.turn != Some(draft.turn) {
            *self = Self { turn: Some(draft.turn), looked_at: Some(Instant::now()), ..Self::default() };
        }
        let settings = app.settings();
        let link = app.chats.link(&route.account()).filter(|link| link.quiet_for().is_zero());
        let Some((link, account)) = link.zip(settings.chats.accounts.get(&route.account())) else {
            return Some(EDIT_EVERY);
        };
        let (capabilities, chat) = (link.capabilities(), route.chat.clone());

        let parts = draft.parts(&account.settings);
        let standing_by = self.interrupted_at > draft.moved_at;
        if capabilities.typing && !standing_by && self.typed_at.is_none_or(|at| at.elapsed() >= TYPE_EVERY) {
            self.typed_at = Some(Instant::now());
            let (link, chat) = (link.clone(), chat.clone());
            app.spawn(async move { drop(link.perform(Action::Typing { chat }).await) });
        }
        let early = self.looked_at.map_or(Duration::ZERO, |at| EDIT_EVERY.saturating_sub(at.elapsed()));
        if !early.is_zero() {
            return Some(early);
        }
        if capabilities.edits && !self.given_up && !standing_by && parts != self.shown {
            let action = match (compose(app, route, capabilities, &parts), self.message.clone()) {
                (None, _) => return Some(EDIT_EVERY),
                (Some(text), Some((message, _))) => Action::Edit { chat, message, text },
                (Some(text), None) => {
                    let reply_to = (account.settings.reply_to_mode != ReplyToMode::Off).then_some(draft.asked_in);
                    Action::Send(Outgoing { chat, text, reply_to, buttons: Vec::new(), key: random::short_id() })
                }
            };
            let slot = *self.booked_for.get_or_insert_with(|| link.allowance.book_preview(route.chat.kind));
            if slot > Instant::now() {
                return Some(EDIT_EVERY.min(slot - Instant::now()));
            }
            self.booked_for = None;
            match link.perform(action).await {
                Ok(Done::Sent { message }) => (self.message, self.shown) = (Some((message, Instant::now())), parts),
                Ok(_) => self.shown = parts,
                Err(error) if matches!(error.kind, ErrorKind::RateLimited { .. }) => {}
                Err(_) => self.given_up = true,
            }
            self.looked_at = Some(Instant::now());
        }
        Some(EDIT_EVERY)
    }

    /// Something else is about to be sent. Returns the message to write it over, if it is the reply of this `turn`.
    pub fn give_way(&mut self, app: &Arc<App>, route: &Route, turn: Option<InboxId>) -> Option<String> {
        self.interrupted_at = Some(Instant::now());
        if turn != self.turn {
            self.close(app, route, "⚙ See below.");
            return None;
        }
        let may_edit = !app.chats.link(&route.account()).is_some_and(|link| link.allowance.edits_are_limited());
        let fresh = self.message.take_if(|(_, sent_at)| may_edit && sent_at.elapsed() < ATTENTION_SPAN);
        // Otherwise the reply would repeat it.
        self.shown.0.clear();
        self.close(app, route, "⚙ Finished.");
        fresh.map(|(message, _)| message)
    }

    /// Puts `last_line` in the place of the tool call, which would seem to run for ever.
    fn close(&mut self, app: &Arc<App>, route: &Route, last_line: &str) {
        let Some((message, _)) = self.message.take() else { return };
        let (task_app, route, parts) = (app.clone(), route.clone(), (self.shown.0.clone(), last_line.to_owned()));
        let edit = async move {
            loop {
                let link = task_app.chats.connected(&route.account()).await;
                let Some(text) = compose(&task_app, &route, link.capabilities(), &parts) else { return };
                let edit = Action::Edit { chat: route.chat.clone(), message: message.clone(), text };
                match link.perform(edit).await.map_err(|error| error.kind) {
                    Err(ErrorKind::RateLimited { .. } | ErrorKind::Passing | ErrorKind::Unconfirmed) => {
                        tokio::time::sleep(CLOSE_EVERY).await;
                    }
                    _ => return,
                }
            }
        };
        app.spawn(async move { drop(tokio::time::timeout(CLOSE_WITHIN, edit).await) });
    }
}

/// As much of the start as fits one message, which is what the reply's first message will be.
fn compose(app: &App, route: &Route, capabilities: Capabilities, (text, tool): &(String, String)) -> Option<Text> {
    let first = |markdown: &str| render(app, route, capabilities, markdown).into_iter().next();
    let mut both = render(app, route, capabilities, &format!("{text}\n\n{tool}"));
    if both.len() == 1 { both.pop() } else { first(tool).or_else(|| first(text)) }
}
