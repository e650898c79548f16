//! The confined side of the file tools: this binary, run again inside the sandbox for one operation.

use std::error::Error;
use std::fs::{self, File, OpenOptions};
use std::io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
use std::io::{self, BufReader, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::process::exit;
use std::sync::OnceLock;

use nix::fcntl::OFlag;

use super::{FileOp, MAX_FILE_BYTES, edit, lines};
use crate::paths::follow;

pub(super) const ARGUMENT: &str = "--confined-file-helper";

/// Noted at the start, since the system no longer tells once an upgrade has replaced the file.
pub(super) static BINARY: OnceLock<Option<PathBuf>> = OnceLock::new();

type Outcome = Result<String, Box<dyn Error>>;

/// Takes over the process if it was started as the helper: a [`FileOp`] on stdin, a `Result` on stdout.
pub(crate) fn enter() {
    if std::env::args_os().nth(1).is_none_or(|argument| argument != ARGUMENT) {
        BINARY.get_or_init(|| std::env::current_exe().ok());
        return;
    }
    let outcome = serde_json::from_reader(io::stdin().lock()).map_err(Box::from).and_then(perform);
    let reply = serde_json::to_vec(&outcome.map_err(|error| error.to_string())).unwrap_or_default();
    let mut stdout = io::stdout();
    exit(i32::from(stdout.write_all(&reply).and_then(|()| stdout.flush()).is_err()));
}

fn perform(op: FileOp) -> Outcome {
    match op {
        FileOp::Read { path, offset, limit } => {
            lines::read(BufReader::new(open(&path, OpenOptions::new().read(true))?), offset, limit)
        }
        FileOp::Write { path, content } => {
            write(&path, &content)?;
            Ok(format!("Wrote {} bytes to {}.", content.len(), path.display()))
        }
        FileOp::Edit { path, edits } => {
            write(&path, &edit::apply(&read_whole(&path)?, &edits)?)?;
            Ok(format!("Made {} replacement(s) in {}.", edits.len(), path.display()))
        }
        FileOp::Patch(patch) => Ok(patch.apply()?),
    }
}

pub(super) fn read_whole(path: &Path) -> io::Result<String> {
    let file = open(path, OpenOptions::new().read(true))?;
    if file.metadata()?.len() > MAX_FILE_BYTES as u64 {
        return Err(io::Error::other(format!("it is over the limit of {} MiB; use a command", MAX_FILE_BYTES >> 20)));
    }
    io::read_to_string(file)
}

fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let file = options.custom_flags(OFlag::O_NONBLOCK.bits()).open(path)?;
    match file.metadata()? {
        found if found.is_file() => Ok(file),
        found if found.is_dir() => Err(io::Error::other("it is a folder; list it with `ls`")),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}

/// Replaces the file that `path` leads to, so that a link to it stays a link.
pub(super) fn write(path: &Path, content: &str) -> io::Result<()> {
    let real = follow(path)?.real;
    let folder = real.parent().ok_or(io::ErrorKind::IsADirectory)?;
    // A rename would also replace a file that is marked read-only.
    let existing = match open(&real, OpenOptions::new().write(true)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        opened => Some(opened?),
    };
    fs::create_dir_all(folder)?;
    let mode = if existing.is_some() { 0o600 } else { 0o666 };
    let create = |path: &Path| OpenOptions::new().write(true).create_new(true).mode(mode).open(path);
    let mut fresh = match (tempfile::Builder::new().make_in(folder, create), &existing) {
        // The grant is for this one file, so there is no room beside it.
        (Err(error), Some(file)) if matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem) => {
            file.set_len(0)?;
            return fill(file, content);
        }
        (fresh, _) => fresh?,
    };
    if let Some(old) = existing.map(|file| file.metadata()).transpose()? {
        // Only possible for a group that we are in; otherwise the file takes ours, as it would in an editor.
        fchown(fresh.as_file(), None, Some(old.gid())).ok();
        fresh.as_file().set_permissions(old.permissions())?;
    }
    fill(fresh.as_file_mut(), content)?;
    fresh.persist(&real).map(drop).map_err(io::Error::from)
}

fn fill(mut file: &File, content: &str) -> io::Result<()> {
    file.write_all(content.as_bytes())?;
    file.sync_data()
}
