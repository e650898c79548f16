//! The keeper's hold on its descendants. kqueue says that a process forked but not whom, so we then list its children.
//! One that has lost its parent and left the group by then is missed.

use std::collections::BTreeSet;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use libc::{c_int, c_void};
use nix::sys::event::{EvFlags, EventFilter, FilterFlag, KEvent, Kqueue};
use nix::sys::time::TimeSpec;
use nix::unistd::Pid;

use crate::keeper::{Usage, Wake};

pub(crate) struct Tree {
    queue: Kqueue,
    group: Option<Pid>,
    alive: BTreeSet<Pid>,
}

impl Tree {
    pub fn new() -> io::Result<Self> {
        let tree = Self { queue: Kqueue::new()?, group: None, alive: BTreeSet::new() };
        for signal in [libc::SIGCHLD, libc::SIGTERM] {
            tree.watch(signal, EventFilter::EVFILT_SIGNAL, EvFlags::EV_CLEAR, FilterFlag::empty())?;
        }
        Ok(tree)
    }

    pub fn adopt(&mut self, leader: Pid) {
        self.group = Some(leader);
        self.follow(vec![leader]);
    }

    /// Whether there are descendants that `waitpid` does not know of.
    pub fn has_orphans(&mut self) -> bool {
        !self.members().is_empty()
    }

    /// The descendants that we know to be alive.
    pub fn members(&mut self) -> Vec<Pid> {
        // Hear of deaths first, so that no number is signalled after it has passed to a stranger.
        self.wait(None, Some(Duration::ZERO));
        self.follow(vec![]);
        self.alive.iter().copied().collect()
    }

    pub fn wait(&mut self, lifeline: Option<BorrowedFd>, timeout: Option<Duration>) -> Wake {
        let mut wake = Wake::default();
        if let Some(lifeline) = lifeline {
            let watched =
                self.watch(lifeline.as_raw_fd(), EventFilter::EVFILT_READ, EvFlags::EV_ONESHOT, FilterFlag::empty());
            if watched.is_err() {
                // We would not hear of the daemon's death.
                return Wake { terminate: true, ..wake };
            }
        }
        let mut events = [KEvent::new(0, EventFilter::EVFILT_READ, EvFlags::empty(), FilterFlag::empty(), 0, 0); 256];
        let timeout = timeout.map(|timeout| *TimeSpec::from(timeout).as_ref());
        // An interruption is only an early wake.
        let count = self.queue.kevent(&[], &mut events, timeout).unwrap_or(0);
        for event in &events[..count] {
            let pid = Pid::from_raw(event.ident() as c_int);
            match event.filter() {
                Ok(EventFilter::EVFILT_READ) => wake.lifeline = true,
                Ok(EventFilter::EVFILT_SIGNAL) => wake.terminate |= event.ident() == libc::SIGTERM as usize,
                _ if event.fflags().contains(FilterFlag::NOTE_EXIT) => _ = self.alive.remove(&pid),
                _ => self.follow(list(libc::proc_listchildpids, pid)),
            }
        }
        wake
    }

    pub fn usage(&self, _limit: Usage) -> Usage {
        self.alive.iter().filter_map(|&pid| usage(pid)).fold(Usage::default(), |sum, one| Usage {
            threads: sum.threads + one.threads,
            memory: sum.memory + one.memory,
        })
    }

    /// Starts following `found`, the members of the leader's group, and all their descendants.
    fn follow(&mut self, mut found: Vec<Pid>) {
        found.extend(self.group.into_iter().flat_map(|group| list(libc::proc_listpgrppids, group)));
        let notes = FilterFlag::NOTE_FORK | FilterFlag::NOTE_EXIT;
        while let Some(pid) = found.pop() {
            // Watching fails for a process that has exited.
            if !self.alive.contains(&pid)
                && self.watch(pid.as_raw(), EventFilter::EVFILT_PROC, EvFlags::EV_CLEAR, notes).is_ok()
            {
                self.alive.insert(pid);
                found.extend(list(libc::proc_listchildpids, pid));
            }
        }
    }

    fn watch(&self, what: c_int, filter: EventFilter, flags: EvFlags, notes: FilterFlag) -> nix::Result<()> {
        let change = KEvent::new(what as usize, filter, EvFlags::EV_ADD | flags, notes, 0, 0);
        self.queue.kevent(&[change], &mut [], None).map(drop)
    }
}

/// Leaves out processes that have lost their parent.
pub(crate) fn memory_below(keeper: Pid) -> u64 {
    let (mut memory, mut unseen) = (0, list(libc::proc_listchildpids, keeper));
    while let Some(pid) = unseen.pop() {
        memory += usage(pid).map_or(0, |usage| usage.memory);
        unseen.extend(list(libc::proc_listchildpids, pid));
    }
    memory
}

fn list(lister: unsafe extern "C" fn(libc::pid_t, *mut c_void, c_int) -> c_int, of: Pid) -> Vec<Pid> {
    let mut pids: Vec<libc::pid_t> = vec![0; 8192];
    // SAFETY: both listers write at most the given number of bytes.
    unsafe { lister(of.as_raw(), pids.as_mut_ptr().cast(), size_of_val(pids.as_slice()) as c_int) };
    pids.into_iter().take_while(|&pid| pid > 0).map(Pid::from_raw).collect()
}

fn usage(pid: Pid) -> Option<Usage> {
    let (mut task, mut used) =
        (MaybeUninit::<libc::proc_taskinfo>::zeroed(), MaybeUninit::<libc::rusage_info_v0>::zeroed());
    let size = size_of_val(&task) as c_int;
    // SAFETY: each call fills in the structure that its flavour names. Both hold only integers, so zeroes are valid.
    let (task, used) = unsafe {
        if libc::proc_pidinfo(pid.as_raw(), libc::PROC_PIDTASKINFO, 0, task.as_mut_ptr().cast(), size) != size
            || libc::proc_pid_rusage(pid.as_raw(), libc::RUSAGE_INFO_V0, used.as_mut_ptr().cast()) != 0
        {
            return None;
        }
        (task.assume_init(), used.assume_init())
    };
    Some(Usage { threads: task.pti_threadnum.unsigned_abs().into(), memory: used.ri_phys_footprint })
}
