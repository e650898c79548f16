//! Where documents come from: Markdown in folders that an agent may control, and transcripts.

mod watch;

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use chrono::{NaiveDate, Utc};
use serde::{Deserialize, Serialize};
pub(crate) use watch::{Changes, Watch};

const MAX_FILE_BYTES: usize = 8 << 20;
const MAX_FILES: usize = 20_000;
const MAX_ENTRIES: usize = 200_000;
const MAX_DEPTH: usize = 16;
/// A file that changed this recently could change again and keep its times.
const COARSEST_CLOCK_SECONDS: u64 = 2;

/// Reads at most so many bytes of the regular file at the second path, which lies beneath the first, and refuses one
/// that is a way out of there.
pub type ReadFile = fn(&Path, &Path, usize) -> io::Result<Option<String>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Memory,
    Sessions,
}

/// A file, or a folder of Markdown files.
#[derive(Clone, Debug, PartialEq)]
pub struct Root {
    pub path: PathBuf,
    /// What results call it.
    pub name: String,
    /// The folder at or above `path` that no link may lead out of.
    pub fence: PathBuf,
    pub pattern: Option<glob::Pattern>,
    /// Somebody named it, so its absence is worth telling.
    pub is_expected: bool,
}

/// A document, as far as is known without reading it.
#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    pub path: String,
    /// Changes whenever the text does. An empty one is never up to date.
    pub stamp: String,
    /// Of a document that ages.
    pub date: Option<NaiveDate>,
}

#[async_trait]
pub trait Transcripts: Send + Sync {
    async fn list(&self) -> Result<Vec<Listed>, String>;
    async fn read(&self, listed: &Listed) -> Result<String, String>;
}

pub(crate) struct File {
    pub listed: Listed,
    fence: PathBuf,
    inside: PathBuf,
}

impl File {
    /// The same, however the file was saved.
    pub fn read(&self, read: ReadFile) -> io::Result<String> {
        let text = read(&self.fence, &self.inside, MAX_FILE_BYTES)?.ok_or(io::ErrorKind::NotFound)?;
        Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\0', ""))
    }
}

#[derive(Default)]
pub(crate) struct Walk {
    pub files: Vec<File>,
    /// What is left out, and why.
    pub skipped: BTreeMap<String, String>,
    /// Files and folders looked at.
    pub entries: usize,
    seen: HashSet<(u64, u64)>,
}

impl Walk {
    pub fn of(roots: &[Root]) -> Self {
        let mut walk = Self::default();
        for root in roots {
            match root.real() {
                Ok(real) if real.is_dir() => walk.folder(root, Path::new("")),
                Ok(_) => walk.file(root, &root.path, root.name.clone()),
                Err(error) if error.kind() != io::ErrorKind::NotFound => walk.skip(root.name.clone(), error),
                Err(_) if root.is_expected => walk.skip(root.name.clone(), "there is no such file or folder"),
                Err(_) => {}
            }
        }
        walk
    }

    fn folder(&mut self, root: &Root, inside: &Path) {
        let name = |inside: &Path| Path::new(&root.name).join(inside).to_string_lossy().into_owned();
        let mut entries: Vec<_> = match fs::read_dir(root.path.join(inside)) {
            Ok(entries) => entries.flatten().take(MAX_ENTRIES).collect(),
            Err(error) => return self.skip(name(inside), error),
        };
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            self.entries += 1;
            if self.entries > MAX_ENTRIES || self.files.len() >= MAX_FILES {
                let limits = format!("the rest is past the limit of {MAX_FILES} notes among {MAX_ENTRIES} files");
                return self.skip(root.name.clone(), limits);
            }
            let (own_name, Ok(kind)) = (entry.file_name(), entry.file_type()) else { continue };
            if own_name.as_encoded_bytes().starts_with(b".") || own_name == "node_modules" {
                continue;
            }
            let inside = inside.join(own_name);
            if kind.is_dir() && inside.components().count() > MAX_DEPTH {
                self.skip(name(&inside), format!("it is more than {MAX_DEPTH} folders deep"));
            } else if kind.is_dir() {
                self.folder(root, &inside);
            } else if root.takes(&inside) {
                self.file(root, &entry.path(), name(&inside));
            } else if kind.is_symlink() && entry.path().is_dir() {
                self.skip(name(&inside), "it is a link to a folder; name the folder itself in extraPaths");
            }
        }
    }

    fn file(&mut self, root: &Root, path: &Path, name: String) {
        let (Ok(found), Ok(inside)) = (path.metadata(), path.strip_prefix(&root.fence)) else { return };
        if found.len() > MAX_FILE_BYTES as u64 {
            self.skip(name, format!("it is over the limit of {} MiB", MAX_FILE_BYTES >> 20));
        } else if self.seen.insert((found.dev(), found.ino())) {
            let date = path.file_name().and_then(|name| name.to_str()?.get(..10)?.parse().ok());
            let listed = Listed { path: name, stamp: stamp(&found), date };
            self.files.push(File { listed, fence: root.fence.clone(), inside: inside.to_owned() });
        }
    }

    fn skip(&mut self, name: String, why: impl ToString) {
        self.skipped.insert(name, why.to_string());
    }
}

impl Root {
    fn real(&self) -> io::Result<PathBuf> {
        let real = self.path.canonicalize()?;
        if !real.starts_with(self.fence.canonicalize()?) {
            return Err(io::Error::other("it leads outside its folder; name the real place in extraPaths"));
        }
        Ok(real)
    }

    fn takes(&self, inside: &Path) -> bool {
        let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        inside.extension().is_some_and(|ending| ["md", "markdown"].iter().any(|it| ending.eq_ignore_ascii_case(it)))
            && self.pattern.as_ref().is_none_or(|pattern| pattern.matches_path_with(inside, options))
    }
}

fn stamp(file: &Metadata) -> String {
    if Utc::now().timestamp().abs_diff(file.ctime()) <= COARSEST_CLOCK_SECONDS {
        return String::new();
    }
    format!("{} {} {}.{}", file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}
