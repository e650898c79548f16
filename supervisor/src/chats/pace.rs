//! How long to wait before a channel is started again.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use openclaw_channels::ErrorKind;

const HOUR: Duration = Duration::from_secs(3600);
const STALE_RESTARTS_AN_HOUR: usize = 10;
/// A link that lasted this long was no part of a run of failures.
pub const STEADY: Duration = Duration::from_secs(60);

/// Of a link that came up.
#[derive(Clone, Copy)]
pub struct Lifetime {
    pub connected_at: Instant,
    pub alive_at: Instant,
}

pub struct Pace {
    ping: Duration,
    /// In a row.
    pub failures: u32,
    stale_restarts: VecDeque<Instant>,
}

impl Pace {
    pub fn new(ping: Duration) -> Self {
        Self { ping, failures: 0, stale_restarts: VecDeque::new() }
    }

    /// `kind` is `None` for a channel that went silent.
    pub fn after(&mut self, kind: Option<ErrorKind>, lifetime: Option<Lifetime>, now: Instant) -> Duration {
        if lifetime.is_some_and(|link| now - link.connected_at >= STEADY) {
            self.failures = 0;
        }
        let backoff = Duration::from_secs(1 << self.failures.min(10));
        self.failures = self.failures.saturating_add(1);
        // An adapter that notices a dead link before we do reports it as a failure of the network.
        let was_silent = lifetime.is_some_and(|link| now - link.alive_at > self.ping);
        match kind.filter(|kind| !(was_silent && matches!(kind, ErrorKind::Passing | ErrorKind::Unconfirmed))) {
            // An outage may end at any moment, and someone is waiting.
            Some(
                ErrorKind::Passing
                | ErrorKind::Unconfirmed
                | ErrorKind::Conflict
                | ErrorKind::Formatting
                | ErrorKind::RateLimited { .. },
            ) => backoff.min(STEADY),
            // These need a person, and platforms punish those who keep knocking.
            Some(ErrorKind::Revoked | ErrorKind::MissingIntent | ErrorKind::Permanent) => backoff.min(HOUR / 10),
            None => {
                let full = self.stale_restarts.len() == STALE_RESTARTS_AN_HOUR;
                let oldest = if full { self.stale_restarts.pop_front() } else { None };
                let ration = oldest.map_or(Duration::ZERO, |oldest| (oldest + HOUR).saturating_duration_since(now));
                let wait = backoff.min(STEADY).max(ration);
                self.stale_restarts.push_back(now + wait);
                wait
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PING: Duration = Duration::from_secs(30);

    #[test]
    fn failures_back_off_and_a_steady_link_starts_over() {
        let (mut pace, start) = (Pace::new(PING), Instant::now());
        let now = start + STEADY;
        let mut fail = |lifetime| pace.after(Some(ErrorKind::Conflict), lifetime, now).as_secs();
        assert_eq!([(); 8].map(|()| fail(None)), [1, 2, 4, 8, 16, 32, 60, 60]);
        assert_eq!(fail(Some(Lifetime { connected_at: start, alive_at: now })), 1);
    }

    /// When links that each end in `kind`, after so long a silence, are started again.
    fn restarts(kind: Option<ErrorKind>, silence: Duration) -> [Instant; 35] {
        let (mut pace, mut now) = (Pace::new(PING), Instant::now());
        [(); 35].map(|()| {
            let lifetime = Lifetime { connected_at: now, alive_at: now + STEADY };
            now += STEADY + silence;
            now += pace.after(kind, Some(lifetime), now);
            now
        })
    }

    #[test]
    fn a_stale_channel_restarts_at_most_ten_times_in_any_hour_whoever_notices() {
        for kind in [None, Some(ErrorKind::Passing), Some(ErrorKind::Unconfirmed)] {
            let restarts = restarts(kind, 2 * PING);
            assert!(restarts.windows(11).all(|eleven| eleven[10] - eleven[0] >= HOUR), "{kind:?}");
            assert!(restarts[9] - restarts[0] < HOUR / 2);
        }
    }

    #[test]
    fn a_lively_link_that_is_closed_is_not_rationed() {
        let restarts = restarts(Some(ErrorKind::Passing), PING / 2);
        assert!(restarts[34] - restarts[0] < HOUR);
    }
}
