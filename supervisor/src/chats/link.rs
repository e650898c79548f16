//! A connected account. Every action goes through here, so each has a deadline and each 429 is obeyed.

use std::sync::Arc;
use std::time::Duration;

use openclaw_channels::{Action, Capabilities, Channel, Done, Error, ErrorKind, Markup, Outgoing};

use super::AccountId;
use super::allowance::{Allowance, Lane};
use crate::redact;

const FILE_DEADLINE: Duration = Duration::from_secs(300);
/// What flood control may hold each line of an IRC message back by.
const PACED_LINE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Link {
    pub(super) account: AccountId,
    pub(super) channel: Arc<dyn Channel>,
    pub allowance: Arc<Allowance>,
    /// How long the platform may stay silent.
    pub(super) patience: Duration,
}

impl Link {
    pub fn capabilities(&self) -> Capabilities {
        self.channel.capabilities()
    }

    /// What is left of a rate limit on the whole account.
    pub fn quiet_for(&self) -> Duration {
        self.allowance.quiet_for(Lane::ALL)
    }

    /// One attempt, except that text whose formatting is rejected goes again at once, plain.
    pub async fn perform(&self, action: Action) -> Result<Done, Error> {
        let plain = without_formatting(&action);
        match (self.attempt(action).await, plain) {
            (Err(Error { kind: ErrorKind::Formatting, message }), Some(plain)) => {
                tracing::warn!("{}: sending plain text, as its formatting was rejected: {message}", self.account);
                self.attempt(plain).await
            }
            (outcome, _) => outcome,
        }
    }

    async fn attempt(&self, action: Action) -> Result<Done, Error> {
        let lane = self.allowance.lane(&action);
        let quiet = self.quiet_for().max(self.allowance.quiet_for(lane));
        if !quiet.is_zero() {
            return Err(Error::rate_limited(quiet));
        }
        let outcome = tokio::time::timeout(self.deadline(&action), self.channel.perform(action)).await;
        let outcome = outcome.map_err(|_| Error::unconfirmed("the platform did not answer in time"))?;
        if let Err(Error { kind: ErrorKind::RateLimited { wait_ms }, .. }) = outcome {
            self.allowance.keep_quiet(lane, wait_ms).await;
        }
        outcome.map_err(|error| Error::new(error.kind, redact::text(&error.message)))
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
