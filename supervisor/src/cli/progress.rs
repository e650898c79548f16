//! A line on the terminal that shows that long work is going on.

use std::io::{IsTerminal, Write, stderr};
use std::time::Duration;

use tokio::time::{Instant, MissedTickBehavior, interval_at};

/// Quick work shows nothing.
const GRACE: Duration = Duration::from_millis(400);
const FRAME: Duration = Duration::from_millis(120);
const WHEEL: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const ERASE_LINE: &str = "\r\x1b[K";

/// `work` should print nothing itself.
pub async fn during<T>(label: &str, work: impl Future<Output = T>) -> T {
    if !stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|kind| kind == "dumb") {
        return work.await;
    }
    let (started, mut drawn) = (Instant::now(), 0);
    let mut frames = interval_at(started + GRACE, FRAME);
    frames.set_missed_tick_behavior(MissedTickBehavior::Skip);
    tokio::pin!(work);
    let outcome = loop {
        tokio::select! {
            outcome = &mut work => break outcome,
            _ = frames.tick() => {
                let _ = write!(stderr(), "{ERASE_LINE}{} {label} ({}s)", WHEEL[drawn % WHEEL.len()], started.elapsed().as_secs());
                drawn += 1;
            }
        }
    };
    if drawn > 0 {
        let _ = write!(stderr(), "{ERASE_LINE}");
    }
    outcome
}
