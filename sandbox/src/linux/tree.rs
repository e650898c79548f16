//! The keeper's hold on its descendants. As a subreaper it becomes the parent of every orphan among them.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpid};

use super::procfs::{Table, children};
use crate::keeper::{Usage, Wake};

const MOST_THREADS_MEASURED: u64 = 100_000;

pub(crate) struct Tree {
    signals: SignalFd,
}

impl Tree {
    pub fn new() -> io::Result<Self> {
        prctl::set_child_subreaper(true)?;
        let signals = SigSet::from(Signal::SIGCHLD) | Signal::SIGTERM;
        Ok(Self { signals: SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)? })
    }

    /// The kernel keeps the list for us.
    pub fn adopt(&mut self, _: Pid) {}

    /// Whether there are descendants that `waitpid` does not know of.
    pub fn has_orphans(&mut self) -> bool {
        false
    }

    /// The processes that are safe to signal: our own children, whose numbers stay theirs until we reap them.
    pub fn members(&mut self) -> Vec<Pid> {
        children(getpid())
    }

    pub fn wait(&mut self, lifeline: Option<BorrowedFd>, timeout: Option<Duration>) -> Wake {
        let watched = [self.signals.as_fd()].into_iter().chain(lifeline);
        let mut watched: Vec<_> = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        // An interruption is only an early wake.
        let _ = ppoll(&mut watched, timeout.map(Into::into), None);
        let mut wake = Wake { lifeline: watched.get(1).and_then(PollFd::any).unwrap_or(false), terminate: false };
        // Each of the two signals is pending at most once.
        for _ in 0..2 {
            wake.terminate |=
                matches!(self.signals.read_signal(), Ok(Some(info)) if info.ssi_signo == libc::SIGTERM as u32);
        }
        wake
    }

    /// What the tree uses. Counting stops once it is over `limit`.
    pub fn usage(&self, limit: Usage) -> Usage {
        usage_below(getpid(), limit)
    }
}

pub(crate) fn memory_below(keeper: Pid) -> u64 {
    usage_below(keeper, Usage { threads: MOST_THREADS_MEASURED, memory: u64::MAX }).memory
}

fn usage_below(keeper: Pid, limit: Usage) -> Usage {
    let (mut usage, mut sizes) = (Usage::default(), vec![]);
    let mut unseen = children(keeper);
    while usage.threads <= limit.threads
        && let Some(pid) = unseen.pop()
    {
        let status = Table::read(pid, "status");
        let resident = status.bytes("RssAnon:", "RssShmem:").unwrap_or(0);
        usage.threads += status.number("Threads:", 0).unwrap_or(0);
        usage.memory += resident;
        sizes.push((pid, resident));
        unseen.extend(children(pid));
    }
    if usage.memory > limit.memory {
        // Pages shared since a fork were counted once for each process. The fair figure is slow to get.
        let share = |(pid, resident): (Pid, u64)| {
            Table::read(pid, "smaps_rollup").bytes("Pss_Anon:", "Pss_Shmem:").unwrap_or(resident)
        };
        usage.memory = sizes.into_iter().map(share).sum();
    }
    usage
}
