//! A machine's programs and files, as the policy sees them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use openclaw_node::Folders;
use openclaw_node::service::wire::{self, Lookup};
use openclaw_policies::Resolver;

use super::Place;

/// One answer can lead to the next question, as `cd` does.
const MAX_ROUNDS: usize = 256;

pub struct View<'a> {
    pub folders: &'a Folders,
    pub resolver: &'a dyn Resolver,
}

/// Gives what a node has said so far, and notes what it has yet to be asked.
struct Notes<'a> {
    known: &'a BTreeMap<Lookup, Option<PathBuf>>,
    missing: RefCell<BTreeSet<Lookup>>,
    writable: &'a [PathBuf],
}

impl Notes<'_> {
    fn get(&self, lookup: Lookup) -> Option<PathBuf> {
        self.known.get(&lookup).cloned().unwrap_or_else(|| {
            self.missing.borrow_mut().insert(lookup);
            None
        })
    }
}

impl Resolver for Notes<'_> {
    fn find_program(&self, name: &str) -> Option<PathBuf> {
        self.get(Lookup::Program(name.to_owned()))
    }

    fn canonical(&self, path: &Path) -> Option<PathBuf> {
        path.to_str().and_then(|_| self.get(Lookup::Canonical(path.to_owned())))
    }

    fn is_agent_writable(&self, path: &Path) -> bool {
        self.writable.iter().any(|root| path.starts_with(root))
    }
}

impl View<'_> {
    /// For a machine of which nothing can be learned.
    pub fn blind<T>(question: impl FnOnce(&View) -> T) -> T {
        let notes = Notes { known: &BTreeMap::new(), missing: RefCell::default(), writable: &[] };
        question(&View { folders: &Folders::default(), resolver: &notes })
    }
}

impl Place {
    /// For a node, `question` is put again until every look-up that it makes has had its answer.
    pub async fn consult<T>(&self, question: impl Fn(&View) -> T) -> Result<T> {
        let remote = match self {
            Self::Here(cell) => return Ok(question(&View { folders: &cell.folders(), resolver: cell.resolver() })),
            Self::Node(remote) => remote,
        };
        let (folders, mut known) = (&remote.opened.folders, BTreeMap::new());
        for _ in 0..MAX_ROUNDS {
            let missing = {
                let notes = Notes { known: &known, missing: RefCell::default(), writable: &folders.writable };
                let answer = question(&View { folders, resolver: &notes });
                if notes.missing.borrow().is_empty() {
                    return Ok(answer);
                }
                notes.missing.into_inner()
            };
            known.extend(remote.ask::<Vec<(Lookup, Option<PathBuf>)>>(wire::LOOK, missing).await?);
        }
        bail!("this takes too many look-ups on the node to judge; split it up")
    }
}
