//! A connected account. Every action goes through here, so each has a deadline and each 429 is obeyed.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use openclaw_channels::{Action, Capabilities, Channel, Done, Error, ErrorKind, Markup, Outgoing};

use super::AccountId;
use crate::clock::{self, Millis};
use crate::redact;
use crate::store::{self, Store};

const FILE_DEADLINE: Duration = Duration::from_secs(300);
/// What flood control may hold each line of an IRC message back by.
const PACED_LINE: Duration = Duration::from_secs(3);
const LONGEST_QUIET: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone)]
pub struct Link {
    pub(super) account: AccountId,
    pub(super) channel: Arc<dyn Channel>,
    pub(super) store: Store,
    pub(super) quiet_until: Arc<AtomicI64>,
    /// How long the platform may stay silent.
    pub(super) patience: Duration,
}

impl Link {
    pub fn capabilities(&self) -> Capabilities {
        self.channel.capabilities()
    }

    /// What is left of a rate limit.
    pub fn quiet_for(&self) -> Duration {
        clock::until(self.quiet_until.load(Ordering::Relaxed))
    }

    /// `None` if no answer came in time, so that the action may or may not have happened.
    /// Text whose formatting is rejected goes again at once, plain.
    pub async fn attempt(&self, action: Action) -> Option<Result<Done, Error>> {
        let plain = without_formatting(&action);
        match (self.attempt_once(action).await?, plain) {
            (Err(Error { kind: ErrorKind::Formatting, message }), Some(plain)) => {
                tracing::warn!("{}: sending plain text, as its formatting was rejected: {message}", self.account);
                self.attempt_once(plain).await
            }
            (outcome, _) => Some(outcome),
        }
    }

    async fn attempt_once(&self, action: Action) -> Option<Result<Done, Error>> {
        let quiet = self.quiet_for();
        if !quiet.is_zero() {
            return Some(Err(Error::rate_limited(quiet)));
        }
        let outcome = tokio::time::timeout(self.deadline(&action), self.channel.perform(action)).await.ok()?;
        if let Err(Error { kind: ErrorKind::RateLimited { wait_ms }, .. }) = outcome {
            self.keep_quiet(clock::after(clock::now(), Duration::from_millis(wait_ms).min(LONGEST_QUIET))).await;
        }
        Some(outcome.map_err(|error| Error::new(error.kind, redact::text(&error.message))))
    }

    /// For what may safely be repeated.
    pub async fn perform(&self, action: Action) -> Result<Done, Error> {
        self.attempt(action).await.unwrap_or_else(|| Err(Error::passing("the platform did not answer in time")))
    }

    async fn keep_quiet(&self, until: Millis) {
        self.quiet_until.fetch_max(until, Ordering::Relaxed);
        let account = self.account.clone();
        self.store.persist(move |tx| store::chats::keep_quiet(tx, &account, until)).await;
        tracing::info!("{} is rate limited until {}", self.account, clock::rfc3339(until));
    }

    fn deadline(&self, action: &Action) -> Duration {
        match action {
            Action::Upload { .. } | Action::Download { .. } => FILE_DEADLINE,
            Action::Send(Outgoing { text, .. }) if self.capabilities().markup == Markup::Irc => {
                self.patience + PACED_LINE * text.plain.lines().map(|_| 1).sum::<u32>()
            }
            _ => self.patience,
        }
    }
}

fn without_formatting(action: &Action) -> Option<Action> {
    let mut action = matches!(action, Action::Send(_) | Action::Edit { .. }).then(|| action.clone())?;
    if let Action::Send(Outgoing { text, .. }) | Action::Edit { text, .. } = &mut action {
        text.formatted.take()?;
    }
    Some(action)
}
