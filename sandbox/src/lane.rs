//! The lock that keeps two process trees out of one lane, across restarts of the daemon.
//!
//! A keeper holds the lock while its tree lives. The file is empty unless a tree was started whose end nobody saw.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::error::{Error, Step};

/// Waits until no tree holds the lane's lock file, and returns whether the last one's end was confirmed.
///
/// A lane that was never used counts as confirmed. The file is created if need be; its folder must exist.
pub async fn wait_for_lane(lock: &Path, deadline: Duration) -> Result<bool, Error> {
    Ok(acquire(lock, deadline).await?.1)
}

pub(crate) async fn acquire(path: &Path, deadline: Duration) -> Result<(File, bool), Error> {
    let step = format!("lock {}", path.display());
    let file = File::options().create(true).truncate(false).write(true).mode(0o600).open(path).step(&step)?;
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => break,
            Err(TryLockError::Error(error)) => return Err(error).step(&step),
            Err(TryLockError::WouldBlock) if start.elapsed() >= deadline => return Err(Error::LaneBusy(path.into())),
            Err(TryLockError::WouldBlock) => sleep(Duration::from_millis(10)).await,
        }
    }
    let confirmed = file.metadata().step(&step)?.len() == 0;
    Ok((file, confirmed))
}

pub(crate) fn mark_running(lock: &File) -> io::Result<()> {
    lock.write_all_at(b"running\n", 0)
}

pub(crate) fn mark_ended(lock: &File) {
    // If this fails the next daemon reads "unconfirmed", which errs on the safe side.
    let _ = lock.set_len(0);
}
