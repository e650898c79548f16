//! Who else on this machine can read or change the state folder and the files that hold secrets or rules.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;

use super::{Finding, quoted};

const OTHERS: u32 = 0o077;
const OTHERS_ENTER: u32 = 0o011;

/// Those of `files` that are not there are passed over.
pub fn check(state: &Path, files: &[PathBuf], fix: bool) -> Vec<Finding> {
    let paths: BTreeSet<_> = files.iter().map(PathBuf::as_path).chain([state]).collect();
    let findings: Vec<_> = paths.into_iter().filter_map(|path| examine(path, fix)).collect();
    match (findings.is_empty(), state.exists()) {
        (false, _) => findings,
        (true, true) => vec![Finding::ok(format!("{} and the files that hold secrets are private.", state.display()))],
        (true, false) => vec![Finding::info(format!("{} is made at the first start.", state.display()))],
    }
}

fn examine(path: &Path, fix: bool) -> Option<Finding> {
    let (name, word, user) = (path.display(), quoted(path), geteuid().as_raw());
    let take_over = format!("Run doctor as its owner, or: sudo chown -R {user} {word}");
    let found = match path.metadata() {
        Ok(found) => found,
        Err(error) if error.kind() == ErrorKind::NotFound => return None,
        Err(error) => return Some(Finding::error(format!("{name} cannot be examined: {error}."), take_over)),
    };
    // Root may own what an administrator or an orchestrator hands us.
    if ![user, 0].contains(&found.uid()) {
        return Some(Finding::error(format!("{name} belongs to another user, {}.", found.uid()), take_over));
    }
    let mode = found.mode() & 0o777;
    if mode & OTHERS == 0 || !(found.is_file() || found.is_dir()) {
        return None;
    }
    let private = mode & !OTHERS;
    if fix {
        return Some(match fs::set_permissions(path, Permissions::from_mode(private)) {
            Ok(()) => Finding::ok(format!("{name} had mode {mode:o}, and now has {private:o}.")),
            Err(error) => Finding::error(format!("{name} has mode {mode:o}, and keeps it: {error}."), take_over),
        });
    }
    let fix = format!("Run doctor --fix, or: chmod {private:o} {word}");
    Some(match is_behind_a_closed_folder(path) {
        true => Finding::warning(format!("{name} has mode {mode:o}; only a folder above it keeps others out."), fix),
        false => Finding::error(format!("{name} has mode {mode:o}, which opens it to other users."), fix),
    })
}

fn is_behind_a_closed_folder(path: &Path) -> bool {
    let is_closed = |folder: &Path| folder.metadata().is_ok_and(|found| found.mode() & OTHERS_ENTER == 0);
    path.canonicalize().is_ok_and(|real| real.ancestors().skip(1).any(is_closed))
}
