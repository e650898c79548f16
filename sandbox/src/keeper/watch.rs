//! Holds a tree to its limits on processes and memory, by measuring it.

use std::time::{Duration, Instant};

use crate::os::Tree;
use crate::profile::{Limit, Limits, bytes};

const BUSY: Duration = Duration::from_millis(250);
const IDLE: Duration = Duration::from_secs(2);
/// Growth below this between two looks is the noise of an idle program.
const GROWTH: u64 = 8 << 20;

pub(crate) const LIMITS_IN_WORDS: &str =
    "A tree that goes over its limit on processes or memory is ended within about two seconds.";

#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub threads: u64,
    pub memory: u64,
}

pub(super) struct Watch {
    limits: Option<Limits>,
    last: Usage,
    interval: Duration,
    due: Instant,
}

impl Watch {
    pub fn new(limits: Option<Limits>) -> Self {
        let limits = limits.filter(|limits| limits.processes.is_some() || limits.memory_mb.is_some());
        Self { limits, last: Usage::default(), interval: BUSY, due: Instant::now() + BUSY }
    }

    pub fn due_in(&self) -> Option<Duration> {
        self.limits.map(|_| self.due.saturating_duration_since(Instant::now()))
    }

    /// Measures the tree if it is time to, and returns the limit that it is over.
    pub fn check(&mut self, tree: &Tree) -> Option<Limit> {
        let limits = self.limits.filter(|_| Instant::now() >= self.due)?;
        let max_threads = limits.processes.map_or(u64::MAX, |count| count.get().into());
        let max_memory = limits.memory_mb.map_or(u64::MAX, bytes);
        let usage = tree.usage(Usage { threads: max_threads, memory: max_memory });
        if usage.threads > max_threads {
            return limits.processes.map(Limit::Processes);
        }
        if usage.memory > max_memory {
            return limits.memory_mb.map(Limit::MemoryMb);
        }
        let growing = usage.threads > self.last.threads || usage.memory > self.last.memory + GROWTH;
        self.interval = if growing { BUSY } else { IDLE.min(self.interval * 2) };
        (self.last, self.due) = (usage, Instant::now() + self.interval);
        None
    }
}
