//! What a platform lets an account do just now: its rate limits, and the pace of previews that keeps clear of them.

use std::collections::HashMap;
use std::time::Duration;

use openclaw_channels::{Action, ChatKind};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::AccountId;
use crate::clock::{self, Millis};
use crate::store::{self, Store};

const LONGEST_QUIET: Duration = Duration::from_secs(24 * 3600);

/// What one rate limit covers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lane(&'static str);

impl Lane {
    /// Every action.
    pub const ALL: Self = Self("all");
    pub const LISTENING: Self = Self("listening");
    const EDITS: Self = Self("edits");

    /// Slack and Discord count each method by itself, so a refused preview there need not hold up a card.
    fn of(channel: &str, action: &Action) -> Self {
        match action {
            _ if !matches!(channel, "slack" | "discord") => Self::ALL,
            Action::Edit { .. } => Self::EDITS,
            Action::Typing { .. } => Self("typing"),
            Action::History { .. } => Self("history"),
            Action::React { .. } => Self("reactions"),
            Action::SetCommands { .. } => Self("menu"),
            Action::Send(_) | Action::Upload { .. } | Action::Download { .. } | Action::OpenDirect { .. } => Self::ALL,
        }
    }
}

/// It outlives the account's connections, and its rate limits outlive the process.
pub struct Allowance {
    account: AccountId,
    store: Store,
    quiet_until: Mutex<HashMap<String, Millis>>,
    previews: Mutex<PreviewBudget>,
}

impl Allowance {
    pub async fn load(store: Store, account: AccountId) -> Self {
        let id = account.clone();
        let quiet_until = store.persist(move |tx| store::chats::quiet(tx, &id)).await.into_iter().collect();
        Self { account, store, quiet_until: Mutex::new(quiet_until), previews: Mutex::default() }
    }

    pub fn lane(&self, action: &Action) -> Lane {
        Lane::of(&self.account.channel, action)
    }

    /// What is left of a rate limit.
    pub fn quiet_for(&self, Lane(lane): Lane) -> Duration {
        self.quiet_until.lock().get(lane).map_or(Duration::ZERO, |until| clock::until(*until))
    }

    pub fn edits_are_limited(&self) -> bool {
        !self.quiet_for(Lane::EDITS).is_zero()
    }

    pub async fn keep_quiet(&self, Lane(lane): Lane, wait_ms: u64) {
        let until = clock::after(clock::now(), Duration::from_millis(wait_ms).min(LONGEST_QUIET));
        self.quiet_until.lock().entry(lane.into()).and_modify(|known| *known = until.max(*known)).or_insert(until);
        let account = self.account.clone();
        self.store.persist(move |tx| store::chats::keep_quiet(tx, &account, lane, until)).await;
        tracing::info!("{} is rate limited until {} ({lane})", self.account, clock::rfc3339(until));
    }

    /// Books the time of a chat's next preview. Chats take turns, so a busy one starves no other.
    pub fn book_preview(&self, kind: ChatKind) -> Instant {
        self.previews.lock().book(&self.account.channel, kind, Instant::now())
    }
}

#[derive(Default)]
struct PreviewBudget {
    free_at: Option<Instant>,
}

impl PreviewBudget {
    /// Telegram allows 20 messages a minute in a group and Slack 50 edits, and replies and cards need their share.
    fn book(&mut self, channel: &str, kind: ChatKind, now: Instant) -> Instant {
        let cost = match (channel, kind) {
            (_, ChatKind::Group | ChatKind::Channel) => 4000,
            ("slack", ChatKind::Direct) => 2000,
            (_, ChatKind::Direct) => 1200,
        };
        let slot = self.free_at.map_or(now, |free_at| free_at.max(now));
        self.free_at = Some(slot + Duration::from_millis(cost));
        slot
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_edit_silences_sends_only_where_the_limit_is_the_accounts() {
        let (chat, send) = (openclaw_channels::Chat::default(), Action::Send(Default::default()));
        let lesser = [
            Action::Edit { chat: chat.clone(), message: "1".into(), text: Default::default() },
            Action::Typing { chat: chat.clone() },
            Action::History { chat, limit: 1 },
        ];
        for (channel, is_shared) in [("slack", false), ("discord", false), ("telegram", true), ("matrix", true)] {
            assert_eq!(Lane::of(channel, &send), Lane::ALL);
            assert!(lesser.iter().all(|action| (Lane::of(channel, action) == Lane::ALL) == is_shared), "{channel}");
        }
    }

    #[test]
    fn however_many_chats_ask_previews_leave_room_under_the_platforms_limit() {
        let in_a_minute = |channel, kind| {
            let (mut budget, now) = (PreviewBudget::default(), Instant::now());
            (0..100).filter(|_| budget.book(channel, kind, now) < now + Duration::from_secs(60)).count()
        };
        assert_eq!(in_a_minute("telegram", ChatKind::Direct), 50);
        assert_eq!(in_a_minute("telegram", ChatKind::Group), 15);
        assert_eq!(in_a_minute("slack", ChatKind::Direct), 30);
    }
}
