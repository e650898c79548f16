//! Waiting for the wall clock. An ordinary timer stands still while the machine sleeps, and ignores a clock that is set.

use std::time::Duration;

use crate::clock::{self, Millis};

/// Where the kernel will not follow the wall clock for us, how long a wake or a step can go unnoticed.
const LOOK_EVERY: Duration = Duration::from_secs(30);

/// Returns once it is `at`, or sooner if the clock was set back.
pub async fn wait_until(at: Millis) {
    #[cfg(target_os = "linux")]
    match kernel_timer(at).await {
        Ok(()) => return,
        Err(error) => tracing::warn!("cannot set a timer on the wall clock: {error}"),
    }
    let mut left = clock::until(at);
    while !left.is_zero() {
        tokio::time::sleep(left.min(LOOK_EVERY)).await;
        let before = std::mem::replace(&mut left, clock::until(at));
        if left > before {
            return;
        }
    }
}

#[cfg(target_os = "linux")]
async fn kernel_timer(at: Millis) -> std::io::Result<()> {
    use std::os::fd::OwnedFd;

    use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags as When};
    use tokio::net::unix::pipe::Receiver;

    let timer = TimerFd::new(ClockId::CLOCK_REALTIME, TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC)?;
    // A time of zero would switch it off.
    let at = Duration::from_millis(at.max(1).unsigned_abs());
    timer.set(Expiration::OneShot(at.into()), When::TFD_TIMER_ABSTIME | When::TFD_TIMER_CANCEL_ON_SET)?;
    Receiver::from_owned_fd_unchecked(OwnedFd::from(timer))?.readable().await
}
