//! What we know of a running browser: its tabs, their references and logs, and its downloads.

use std::collections::{HashMap, VecDeque};

use anyhow::{Context, Result};

use super::clip;
use super::request::{Excerpt, Request};

pub(super) const MAX_TABS: usize = 12;
const MAX_LOG_LINES: usize = 200;
const MAX_LINE_CHARS: usize = 500;
const MAX_REFERENCES: usize = 50_000;

#[derive(Default)]
pub(super) struct Tabs {
    /// The one that was used last comes last.
    pub open: Vec<Tab>,
    /// By DevTools session: tabs, and the frames and workers that have a process or thread of their own.
    pub parts: HashMap<String, Part>,
    pub downloads: VecDeque<Download>,
    pub opened: u64,
    last_reference: u64,
}

pub(super) struct Part {
    pub tab: u64,
    /// For a tab or a frame, this is also the id of the frame.
    pub target: String,
}

#[derive(Default)]
pub(super) struct Tab {
    pub id: u64,
    pub target: String,
    pub session: String,
    /// The page has asked to go elsewhere, and the browser has not begun yet.
    pub leaving: bool,
    pub loading: bool,
    /// A call has given up on this load, so the next need not wait for it. One stalled advert can hold it for ever.
    pub is_overdue: bool,
    pub dialog: Option<serde_json::Value>,
    pub console: Log,
    pub errors: Log,
    pub requests: Log,
    pub references: HashMap<Node, u64>,
}

/// A DOM node, for as long as its document lives.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub session: String,
    pub id: i64,
    /// The `iframe` that holds it, if that is in another process.
    pub owner: Option<Box<Node>>,
}

pub(super) struct Download {
    /// Also the name of its file.
    pub guid: String,
    pub name: String,
    pub ending: Option<Result<(), String>>,
}

/// The latest lines, each under a key by which it can be found again.
#[derive(Default)]
pub(super) struct Log(VecDeque<(String, String)>);

impl Tabs {
    pub fn get(&self, id: u64) -> Option<&Tab> {
        self.open.iter().find(|tab| tab.id == id)
    }

    pub fn get_mut(&mut self, id: u64) -> Option<&mut Tab> {
        self.open.iter_mut().find(|tab| tab.id == id)
    }

    /// The tab that `request` means, which becomes the current one.
    pub fn choose(&mut self, request: &Request) -> Result<&Tab> {
        let holds = |tab: &Tab| request.locator.number().is_some_and(|number| tab.node(number).is_some());
        let index = match &request.target_id {
            Some(name) => (self.open.iter().position(|tab| tab.name() == *name))
                .with_context(|| format!("there is no tab {}; `tabs` lists them", clip(name, 40)))?,
            None => (self.open.iter().position(holds).or(self.open.len().checked_sub(1)))
                .context("no tab is open; `navigate` opens one")?,
        };
        self.open[index..].rotate_left(1);
        Ok(&self.open[self.open.len() - 1])
    }

    /// The same node gets the same number, and no number is used twice.
    pub fn reference(&mut self, tab: u64, node: Node) -> Option<u64> {
        let references = &mut self.open.iter_mut().find(|open| open.id == tab)?.references;
        if references.len() >= MAX_REFERENCES {
            references.retain(|_, number| *number + MAX_REFERENCES as u64 / 2 > self.last_reference);
        }
        Some(*references.entry(node).or_insert_with(|| {
            self.last_reference += 1;
            self.last_reference
        }))
    }
}

impl Tab {
    pub fn name(&self) -> String {
        format!("t{}", self.id)
    }

    pub fn node(&self, reference: u64) -> Option<&Node> {
        self.references.iter().find(|(_, number)| **number == reference).map(|(node, _)| node)
    }
}

impl Log {
    pub fn push(&mut self, key: &str, line: &str) {
        if self.0.len() == MAX_LOG_LINES {
            self.0.pop_front();
        }
        self.0.push_back((key.to_owned(), clip(line, MAX_LINE_CHARS)));
    }

    /// Adds to the latest line under `key`.
    pub fn conclude(&mut self, key: &str, ending: &str) {
        if let Some((key, line)) = self.0.iter_mut().rfind(|(written, _)| written == key) {
            *line = format!("{line} -> {ending}");
            key.clear();
        }
    }

    pub fn read(&mut self, excerpt: &Excerpt) -> Vec<String> {
        let rank = |text: &str| ["warn", "error"].iter().position(|level| text.starts_with(level));
        let filter = excerpt.filter.to_lowercase();
        let fits = |line: &&String| line.to_lowercase().contains(&filter) && rank(line) >= rank(&excerpt.level);
        let latest = self.0.iter().rev().map(|(_, line)| line).filter(fits).take(excerpt.limit.unwrap_or(50));
        let mut lines: Vec<_> = latest.cloned().collect();
        lines.reverse();
        if excerpt.clear {
            self.0.clear();
        }
        lines
    }
}
