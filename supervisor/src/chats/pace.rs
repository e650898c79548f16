//! How long to wait before a channel is started again.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use openclaw_channels::ErrorKind;

const HOUR: Duration = Duration::from_secs(3600);
const STALE_RESTARTS_AN_HOUR: usize = 10;
/// A link that lasted this long was no part of a run of failures.
pub const STEADY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Pace {
    /// In a row.
    pub failures: u32,
    stale_restarts: VecDeque<Instant>,
}

impl Pace {
    /// `kind` is `None` for a channel that went silent.
    pub fn after(&mut self, kind: Option<ErrorKind>, connected_for: Duration, now: Instant) -> Duration {
        if connected_for >= STEADY {
            self.failures = 0;
        }
        let backoff = Duration::from_secs(1 << self.failures.min(10));
        self.failures = self.failures.saturating_add(1);
        match kind {
            // An outage may end at any moment, and someone is waiting.
            Some(ErrorKind::Passing | ErrorKind::Unconfirmed | ErrorKind::Conflict | ErrorKind::Formatting) => {
                backoff.min(STEADY)
            }
            Some(ErrorKind::RateLimited { wait_ms }) => backoff.min(STEADY).max(Duration::from_millis(wait_ms)),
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

    #[test]
    fn failures_back_off_and_a_steady_link_starts_over() {
        let (mut pace, now) = (Pace::default(), Instant::now());
        let mut fail = |lasted| pace.after(Some(ErrorKind::Conflict), lasted, now).as_secs();
        assert_eq!([(); 8].map(|()| fail(Duration::ZERO)), [1, 2, 4, 8, 16, 32, 60, 60]);
        assert_eq!(fail(STEADY), 1);
    }

    #[test]
    fn a_stale_channel_restarts_at_most_ten_times_in_any_hour() {
        let (mut pace, mut now) = (Pace::default(), Instant::now());
        let restarts = [(); 35].map(|()| {
            now += 2 * STEADY;
            now += pace.after(None, STEADY, now);
            now
        });
        assert!(restarts.windows(11).all(|eleven| eleven[10] - eleven[0] >= HOUR));
        assert!(restarts[9] - restarts[0] < HOUR / 2);
    }
}
