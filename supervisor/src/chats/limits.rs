//! Keeps one sender, or two bots, from running up a bill.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::AccountId;
use crate::inbox::Route;

const MINUTE: Duration = Duration::from_secs(60);
const MAX_TRACKED: usize = 4096;
const MAX_BOT_TURNS: u32 = 5;

#[derive(Default)]
pub struct Limits {
    /// When each sender's minute began, and their messages in it.
    senders: HashMap<(AccountId, String), (Instant, u32)>,
    /// Turns that bots have started since a person last spoke.
    bot_turns: HashMap<Route, u32>,
}

#[derive(Debug, PartialEq)]
pub enum Rate {
    Within,
    /// The first message too many, which is the one to answer.
    JustOver,
    Over,
}

impl Limits {
    pub fn count(&mut self, account: &AccountId, sender: &str, per_minute: u32, now: Instant) -> Rate {
        let key = (account.clone(), sender.to_owned());
        if self.senders.len() >= MAX_TRACKED && !self.senders.contains_key(&key) {
            self.senders.retain(|_, (began, _)| now - *began < MINUTE);
            if self.senders.len() >= MAX_TRACKED {
                return Rate::Over;
            }
        }
        let (began, count) = self.senders.entry(key).or_insert((now, 0));
        if now - *began >= MINUTE {
            (*began, *count) = (now, 0);
        }
        *count = count.saturating_add(1);
        match count.saturating_sub(per_minute) {
            0 => Rate::Within,
            1 => Rate::JustOver,
            _ => Rate::Over,
        }
    }

    pub fn person_spoke(&mut self, route: &Route) {
        self.bot_turns.remove(route);
    }

    pub fn bot_may_start_turn(&mut self, route: &Route) -> bool {
        if self.bot_turns.len() >= MAX_TRACKED && !self.bot_turns.contains_key(route) {
            return false;
        }
        let turns = self.bot_turns.entry(route.clone()).or_default();
        *turns = turns.saturating_add(1);
        *turns <= MAX_BOT_TURNS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sender_has_a_minute_of_their_own() {
        let (mut limits, now) = (Limits::default(), Instant::now());
        let account = AccountId { channel: "irc".into(), account: "default".into() };
        let rates = [(); 4].map(|()| limits.count(&account, "a", 2, now));
        assert_eq!(rates, [Rate::Within, Rate::Within, Rate::JustOver, Rate::Over]);
        assert_eq!(limits.count(&account, "b", 2, now), Rate::Within);
        assert_eq!(limits.count(&account, "a", 2, now + MINUTE), Rate::Within);
    }
}
