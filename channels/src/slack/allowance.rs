//! The time that look-ups may take before acknowledgements. Those are due in three seconds and wait in one line, so
//! a deadline for each look-up would not bound the wait of the last.

use std::time::Duration;

use tokio::{sync::Mutex, time::Instant};

use crate::{Error, web::within};

const ALLOWED: Duration = Duration::from_secs(1);
const PERIOD: Duration = Duration::from_secs(5);

/// When the period began, and how much is left of what it allows.
pub struct Allowance(Mutex<(Instant, Duration)>);

impl Default for Allowance {
    fn default() -> Self {
        Self(Mutex::new((Instant::now(), ALLOWED)))
    }
}

impl Allowance {
    /// Work that is ready at once, such as a look into a cache, always succeeds.
    pub async fn spend<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let mut state = self.0.lock().await;
        let now = Instant::now();
        if now - state.0 >= PERIOD {
            *state = (now, ALLOWED);
        }
        let outcome = within(state.1, work).await;
        state.1 = state.1.saturating_sub(now.elapsed());
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_line_of_stalled_look_ups_shares_one_second() {
        let (allowance, start) = (Allowance::default(), Instant::now());
        for _ in 0..20 {
            allowance.spend::<()>(std::future::pending()).await.unwrap_err();
        }
        assert_eq!(start.elapsed().as_secs(), 1);
        allowance.spend(async { Ok(()) }).await.unwrap();
        tokio::time::sleep(PERIOD).await;
        let slow = async {
            tokio::time::sleep(ALLOWED / 2).await;
            Ok(())
        };
        allowance.spend(slow).await.unwrap();
    }
}
