//! Keeps a path inside the folders that were opened, whatever has been planted in them.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use nix::fcntl::{OFlag, open, openat};
use nix::sys::stat::Mode;
use openclaw_protocol::node::NodeError;
use serde::Deserialize;
use serde_json::{Value, json};

use super::failure;
use crate::paths::{absolute, follow};

pub struct Roots {
    /// Real paths, which hold nothing that is protected. A relative path starts in the first.
    pub folders: Vec<PathBuf>,
    pub user_home: PathBuf,
}

/// What every file command takes.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Target {
    path: PathBuf,
    /// OpenClaw's gateway first asks what a command would touch, and then binds the command to that answer.
    #[serde(default)]
    pub preflight_only: bool,
    expected_canonical_path: Option<PathBuf>,
}

/// A path, as one that the kernel will resolve beneath `root` and nowhere else.
pub(super) struct Place {
    pub root: Dir,
    pub inside: PathBuf,
    pub real: PathBuf,
}

impl Roots {
    pub(super) fn find(&self, target: &Target) -> Result<Place, NodeError> {
        let Target { path, expected_canonical_path, .. } = target;
        let base = self.folders.first().map_or(Path::new("/"), PathBuf::as_path);
        // What lies outside gets one answer, whether or not it exists.
        let outside = || {
            let roots: Vec<_> = self.folders.iter().map(|root| root.to_string_lossy()).collect();
            NodeError::new("OUTSIDE_ROOTS", format!("{path:?} does not lead to a place inside {}", roots.join(", ")))
        };
        let real = follow(&absolute(path, &self.user_home, base)).map_err(|_| outside())?.real;
        // The outermost, since an inner root could be swapped for a link by whoever can write the outer one.
        let holders = self.folders.iter().filter(|root| real.starts_with(root));
        let root = holders.min_by_key(|root| root.as_os_str().len()).ok_or_else(outside)?;
        if expected_canonical_path.as_ref().is_some_and(|expected| *expected != real) {
            return Err(NodeError::new("CANONICAL_PATH_CHANGED", format!("{path:?} now leads elsewhere")));
        }
        let inside = Path::new(".").join(real.strip_prefix(root).map_err(|_| outside())?).components().collect();
        Ok(Place { root: open_real(root).map_err(failure(root))?, inside, real })
    }
}

/// Fails if a link has taken the place of a part of `folder`, as an agent could arrange for its worktree.
fn open_real(folder: &Path) -> io::Result<Dir> {
    #[cfg(target_os = "linux")]
    const PASSING: OFlag = OFlag::O_PATH;
    #[cfg(not(target_os = "linux"))]
    const PASSING: OFlag = OFlag::O_RDONLY;
    let flags = PASSING | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let top = open("/", flags, Mode::empty())?;
    let opened = folder.iter().skip(1).try_fold(top, |parent, name| openat(parent, name, flags, Mode::empty()))?;
    Ok(Dir::from_std_file(opened.into()))
}

impl Place {
    /// Opens a regular file that has no other name.
    pub fn open(&self) -> Result<(std::fs::File, Metadata), NodeError> {
        let mut options = OpenOptions::new();
        options.read(true).custom_flags((OFlag::O_NONBLOCK | OFlag::O_NOCTTY).bits());
        let file = self.root.open_with(&self.inside, &options).map_err(failure(&self.real))?;
        let metadata = file.metadata().map_err(failure(&self.real))?;
        self.check_plain(&metadata)?;
        Ok((file.into_std(), metadata))
    }

    pub fn check_plain(&self, metadata: &Metadata) -> Result<(), NodeError> {
        let (code, problem) = if metadata.is_dir() {
            ("IS_DIRECTORY", "is a folder")
        } else if !metadata.is_file() {
            ("UNSUPPORTED_FILE_TYPE", "is not a regular file")
        } else if metadata.nlink() > 1 {
            ("HARDLINK_TARGET_DENIED", "has a second hard link, which may be outside the roots")
        } else {
            return Ok(());
        };
        Err(self.refusal(code, problem))
    }

    pub fn refusal(&self, code: &str, problem: &str) -> NodeError {
        NodeError::new(code, format!("{} {problem}", self.real.display()))
    }

    pub fn shown(&self) -> String {
        self.real.to_string_lossy().into_owned()
    }
}

pub(super) fn binding(metadata: &Metadata) -> Value {
    json!({"kind": "existing", "device": metadata.dev().to_string(), "inode": metadata.ino().to_string()})
}
