//! Looks for processes that a test started.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::eventually;

pub struct Process {
    pub id: u32,
    pub parent: u32,
    pub command: String,
}

/// A number of seconds that no other process has in its arguments, for `sleep`.
pub fn marker() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("600.{:07}{:04}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Every live process.
pub fn all() -> Vec<Process> {
    let listing = Command::new("ps").args(["-A", "-ww", "-o", "pid=,ppid=,stat=,args="]).output().unwrap().stdout;
    let read = |line: &str| {
        let mut fields = line.split_whitespace();
        let (id, parent, state) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?, fields.next()?);
        (!state.starts_with('Z')).then(|| Process { id, parent, command: fields.collect::<Vec<_>>().join(" ") })
    };
    String::from_utf8_lossy(&listing).lines().filter_map(read).collect()
}

pub fn descendants(ancestor: u32) -> Vec<Process> {
    let (mut rest, mut found, mut parents) = (all(), Vec::new(), vec![ancestor]);
    while let Some(parent) = parents.pop() {
        for child in rest.extract_if(.., |process| process.parent == parent) {
            parents.push(child.id);
            found.push(child);
        }
    }
    found
}

pub fn sleepers(marker: &str) -> usize {
    all().iter().filter(|process| process.command == format!("sleep {marker}")).count()
}

pub async fn wait_for_sleepers(marker: &str, count: usize) {
    eventually(&format!("{count} of sleep {marker}"), async || (sleepers(marker) == count).then_some(())).await;
}

pub async fn wait_until_gone(processes: &[Process]) {
    let gone = async || all().iter().all(|live| processes.iter().all(|old| old.id != live.id)).then_some(());
    eventually("every descendant to end", gone).await;
}
