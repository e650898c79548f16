//! The daemon as second subreaper: ends the processes that fall to it when a keeper dies.
//!
//! They must be told from the daemon's other children, which belong to tokio or to someone else. So each keeper lowers
//! its hard `RLIMIT_LOCKS`. Linux has not enforced that limit since 2.4, every descendant inherits it, and none can
//! raise it without a capability.

use std::sync::{Mutex, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, getpid};

use super::procfs::{Table, children};
use crate::child::keepers;
use crate::keeper::{SWEEP, lower_limit, target};

/// Just below this process's own limit, so that a daemon can itself run under a keeper.
fn mark_below_us() -> nix::Result<u64> {
    Ok(getrlimit(Resource::RLIMIT_LOCKS)?.1.min(i32::MAX as u64).saturating_sub(1))
}

pub(super) fn mark() -> nix::Result<()> {
    lower_limit(Resource::RLIMIT_LOCKS, mark_below_us()?)
}

/// Kills and reaps strays, and returns whether none is left.
pub(crate) fn sweep_strays(_leader: Option<Pid>) -> bool {
    // One sweep at a time, or one might signal a number that another has just reaped.
    static SWEEPING: Mutex<()> = Mutex::new(());
    let _alone = SWEEPING.lock().unwrap_or_else(PoisonError::into_inner);
    let (Ok(true), Ok(mark)) = (prctl::get_child_subreaper(), mark_below_us()) else { return false };
    let marked = |pid: &Pid| Table::read(*pid, "limits").number("Max file locks", 1).is_some_and(|hard| hard <= mark);

    let deadline = Instant::now() + SWEEP;
    // The kernel's list can skip an entry while it changes, so one empty look is not enough.
    let mut empty_looks = 0;
    while empty_looks < 2 {
        // A keeper is on the list before it gets the plan on which it marks itself, so look at the list last.
        let mut strays: Vec<_> = children(getpid()).into_iter().filter(marked).collect();
        strays.retain(|pid| !keepers().contains(pid));
        empty_looks = if strays.is_empty() { empty_looks + 1 } else { 0 };
        if empty_looks == 0 && Instant::now() > deadline {
            return false;
        }
        for stray in strays {
            let _ = (kill(target(stray, false), Signal::SIGKILL), kill(stray, Signal::SIGKILL));
            let _ = waitpid(stray, Some(WaitPidFlag::WNOHANG));
        }
        sleep(Duration::from_millis(2));
    }
    true
}
