//! The lock that keeps a second daemon out of a state folder.

use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(20);

/// Locks `file`, and blocks briefly if it is held. A daemon that is killed while it starts a child leaves its lock, and
/// its port, with that child until the child's `exec`.
pub fn lock_patiently(file: &File) -> Result<(), TryLockError> {
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if start.elapsed() < PATIENCE => std::thread::sleep(PAUSE),
            outcome => return outcome,
        }
    }
}
