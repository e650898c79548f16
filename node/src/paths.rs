//! Small questions about paths.

use std::fs;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};
pub(crate) use openclaw_sandbox::follow;

/// Takes `~` to mean `home`, and a relative path to start at `base`.
pub(crate) fn absolute(path: &Path, home: &Path, base: &Path) -> PathBuf {
    path.strip_prefix("~").map_or_else(|_| base.join(path), |rest| home.join(rest)).components().collect()
}

pub(crate) fn within(path: &Path, roots: &[PathBuf]) -> bool {
    roots.iter().any(|root| path.starts_with(root))
}

pub(crate) fn is_program(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}

pub(crate) fn find_program(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    folders.iter().map(|folder| folder.join(name)).find(|candidate| is_program(candidate))
}

/// The entries of a folder; none if it cannot be listed.
pub(crate) fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
