//! What `doctor` is made of on both programs: the report, and the checks that need only this machine.
//!
//! A check reads, and tries things in a scratch folder. Only `--fix` changes anything.

pub mod clock;
pub mod modes;
pub mod programs;
mod report;
mod self_test;
mod trial;

use std::fs::{File, TryLockError};
use std::path::Path;

pub use report::{Check, Finding, Options, Report, Severity};
pub use trial::{Site, Trial};

/// Whether a daemon holds the lock of its state folder. A lock file that is not there is not made.
pub fn is_locked(lock: &Path) -> bool {
    File::open(lock).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// A path as one word of a command that a fix suggests.
pub fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = text.chars().all(|letter| letter.is_ascii_alphanumeric() || "/._-+@".contains(letter));
    if is_plain { text.into_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
