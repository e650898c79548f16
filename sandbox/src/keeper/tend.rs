//! The life of a tree: wait for a reason to end it, ask it to end, then make it.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgid, getpgrp, getpid, getsid};

use super::watch::Watch;
use crate::lifeline::{self, Inbox, Order, Plan, Report};
use crate::os::Tree;
use crate::profile::Limit;

/// Between SIGTERM and SIGKILL.
pub(crate) const GRACE: Duration = Duration::from_secs(1);
/// How long to go on killing before the end is called unconfirmed.
pub(crate) const SWEEP: Duration = Duration::from_secs(2);
/// An orphan becomes ours without any signal, so an ending tree is looked at this often.
const RECHECK: Duration = Duration::from_millis(20);

/// Returns the leader's wait status, the limit that ended the tree, and whether the tree is known to be gone.
pub(super) fn tend(tree: Tree, leader: Pid, plan: &Plan, lifeline: &OwnedFd) -> (i32, Option<Limit>, bool) {
    let mut tended = Tended { tree, leader, status: None, detached: plan.detached };
    let exceeded = tended.run(Watch::new(plan.cage.as_ref().map(|cage| cage.limits)), lifeline);
    // A tree over its limit gets no time to grow further.
    let mut gone = exceeded.is_none() && tended.end(Signal::SIGTERM, GRACE);
    // When a namespace's init exits, the kernel kills the rest at once, which no fork can outrun.
    if !gone && getpid().as_raw() != 1 {
        gone = tended.end(Signal::SIGKILL, SWEEP);
    }
    (tended.status.unwrap_or(libc::SIGKILL), exceeded, gone)
}

struct Tended {
    tree: Tree,
    leader: Pid,
    status: Option<i32>,
    detached: bool,
}

impl Tended {
    /// Returns when the leader exits, the lifeline closes, we get SIGTERM or a limit is passed.
    fn run(&mut self, mut watch: Watch, lifeline: &OwnedFd) -> Option<Limit> {
        let mut inbox = Inbox::default();
        loop {
            self.reap();
            if self.status.is_some() {
                return None;
            }
            if let Some(limit) = watch.check(&self.tree) {
                return Some(limit);
            }
            let wake = self.tree.wait(Some(lifeline.as_fd()), watch.due_in());
            if wake.terminate {
                return None;
            }
            if wake.lifeline {
                let Ok((Order::Sockets, _)) = inbox.receive(lifeline) else { return None };
                let make = |family| socket(family, SockType::Stream, SockFlag::empty(), None).ok();
                let sockets: Vec<_> = [AddressFamily::Inet, AddressFamily::Inet6].into_iter().map_while(make).collect();
                let _ =
                    lifeline::send(lifeline, &Report::Sockets, &sockets.iter().map(AsFd::as_fd).collect::<Vec<_>>());
            }
        }
    }

    /// Signals the tree until it is gone or time is up. Each death hands us the next generation.
    fn end(&mut self, signal: Signal, patience: Duration) -> bool {
        let deadline = Instant::now() + patience;
        let mut asked = BTreeSet::new();
        while !self.reap() {
            for member in self.tree.members() {
                let target = target(member, self.detached);
                if signal == Signal::SIGKILL {
                    let _ = (kill(target, signal), kill(member, signal));
                } else if asked.insert(target) {
                    // Asked once, as many programs take a second SIGTERM to mean "skip the cleanup".
                    let _ = (kill(target, signal), kill(target, Signal::SIGCONT));
                }
            }
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { return false };
            self.tree.wait(None, Some(left.min(RECHECK)));
        }
        true
    }

    /// Reaps the dead, and returns whether nobody is left. Only `ECHILD` proves that: a list can miss a process.
    fn reap(&mut self) -> bool {
        // Bounded, so that a tree that keeps dying cannot keep us from the lifeline.
        for _ in 0..4096 {
            let mut status = 0;
            // SAFETY: `status` outlives the call. The wrapper in nix would lose a death by a real-time signal.
            match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
                0 => break,
                -1 => return Errno::last() == Errno::ECHILD && !self.tree.has_orphans(),
                pid if pid == self.leader.as_raw() => self.status = self.status.or(Some(status)),
                _ => {}
            }
        }
        false
    }
}

/// What to pass to `kill` for a descendant: its whole group, if that can hold nothing but descendants.
///
/// A group stays within one session. Ours holds strangers unless `own_session`; any other was made by a descendant.
pub(crate) fn target(member: Pid, own_session: bool) -> Pid {
    let private = own_session || getsid(Some(member)).is_ok_and(|session| Ok(session) != getsid(None));
    match getpgid(Some(member)) {
        Ok(group) if private && group.as_raw() > 1 && group != getpgrp() => Pid::from_raw(-group.as_raw()),
        _ => member,
    }
}

/// Waits for a namespace's init, passing SIGTERM on, and returns whether it exited well. However it ended, the kernel
/// lets it be reaped only when the namespace is empty.
pub(super) fn outlive(init: Pid) -> bool {
    let awaited = SigSet::from(Signal::SIGCHLD) | Signal::SIGTERM;
    loop {
        match waitpid(init, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::StillAlive) => {}
            status => return status == Ok(WaitStatus::Exited(init, 0)),
        }
        if awaited.wait() == Ok(Signal::SIGTERM) {
            let _ = kill(init, Signal::SIGTERM);
        }
    }
}
