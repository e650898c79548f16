//! Reading about processes. One can vanish at any moment, and then simply has no children and no size.

use std::fs;

use nix::unistd::Pid;

/// The children of each of the process's threads.
pub(super) fn children(pid: Pid) -> Vec<Pid> {
    let mut children = vec![];
    for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
        let list = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        children.extend(list.split_whitespace().filter_map(|pid| pid.parse().ok()).map(Pid::from_raw));
    }
    children
}

/// One of a process's files that have a label at the start of each line.
pub(super) struct Table(String);

impl Table {
    pub fn read(pid: Pid, file: &str) -> Self {
        // A process chooses its own name, which need not be text.
        Self(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into_owned())
    }

    /// The number in the given column after `label`.
    pub fn number(&self, label: &str, column: usize) -> Option<u64> {
        self.0.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().nth(column)?.parse().ok()
    }

    /// The sum of two sizes that are given in kB, as bytes.
    pub fn bytes(&self, first: &str, second: &str) -> Option<u64> {
        Some((self.number(first, 0)? + self.number(second, 0)?) * 1024)
    }
}
