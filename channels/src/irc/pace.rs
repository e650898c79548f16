//! Flood control as servers count it: a burst of lines, then one for each interval.

use std::time::Duration;

use tokio::time::Instant;

use super::config::Flood;

pub struct Pace {
    flood: Flood,
    /// When everything written so far will be paid for.
    paid: Instant,
}

impl Pace {
    pub fn new(flood: Flood) -> Self {
        Self { flood, paid: Instant::now() }
    }

    /// When `lines` may be written together. More than a burst may once nothing is owed.
    pub fn ready(&self, lines: usize) -> Instant {
        let spare = self.cost(usize::from(self.flood.burst).saturating_sub(lines));
        self.paid.checked_sub(spare).unwrap_or(self.paid)
    }

    pub fn charge(&mut self, lines: usize) {
        self.paid = self.paid.max(Instant::now()) + self.cost(lines);
    }

    fn cost(&self, lines: usize) -> Duration {
        Duration::from_millis(u64::from(self.flood.interval_ms) * lines as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_free_and_the_rest_waits() {
        let start = Instant::now() + Duration::from_secs(3600);
        let mut pace = Pace { flood: Flood { burst: 4, interval_ms: 1000 }, paid: start };
        pace.charge(3);
        assert_eq!([1, 2, 4, 9].map(|lines| (pace.ready(lines) - start).as_secs()), [0, 1, 3, 3]);
    }
}
