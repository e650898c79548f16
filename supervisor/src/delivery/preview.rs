//! Shows a running turn: typing, and one message that is edited in place. Nothing here is retried or waited for.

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

/// A quick answer comes whole, and platforms allow about one edit a second.
const EDIT_EVERY: Duration = Duration::from_millis(1200);
/// Telegram shows typing for five seconds.
const TYPE_EVERY: Duration = Duration::from_secs(4);
/// An edit notifies nobody, so after this long the reply is a message of its own.
const ATTENTION_SPAN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Preview {
    turn: Option<InboxId>,
    looked_at: Option<Instant>,
    typed_at: Option<Instant>,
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
    pub async fn refresh(&mut self, app: &App, route: &Route, news: &watch::Receiver<News>) -> Option<Duration> {
        let draft = news.borrow().draft.clone()?;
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
            match link.attempt(action).await {
                Some(Ok(Done::Sent { message })) => {
                    (self.message, self.shown) = (Some((message, Instant::now())), parts)
                }
                Some(Ok(_)) => self.shown = parts,
                Some(Err(error)) if matches!(error.kind, ErrorKind::RateLimited { .. }) => {}
                Some(Err(_)) | None => self.given_up = true,
            }
            self.looked_at = Some(Instant::now());
        }
        Some(EDIT_EVERY)
    }

    /// Something else is about to be sent. Returns the message to write it over, if it is the reply of this `turn`.
    pub async fn give_way(&mut self, app: &App, route: &Route, turn: Option<InboxId>) -> Option<String> {
        self.interrupted_at = Some(Instant::now());
        let (message, sent_at) = self.message.take().filter(|_| turn == self.turn)?;
        if sent_at.elapsed() < ATTENTION_SPAN {
            return Some(message);
        }
        let link = app.chats.link(&route.account())?;
        let text = render(app, route, link.capabilities(), "⚙ Finished.").pop()?;
        let _ = link.perform(Action::Edit { chat: route.chat.clone(), message, text }).await;
        None
    }
}

/// As much of the start as fits one message, which is what the reply's first message will be.
fn compose(app: &App, route: &Route, capabilities: Capabilities, (text, tool): &(String, String)) -> Option<Text> {
    let first = |markdown: &str| render(app, route, capabilities, markdown).into_iter().next();
    let mut both = render(app, route, capabilities, &format!("{text}\n\n{tool}"));
    if both.len() == 1 { both.pop() } else { first(tool).or_else(|| first(text)) }
}
