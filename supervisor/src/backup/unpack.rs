//! Reads an archive, and trusts nothing in it until all of it has been read.

use std::fs::{File, Permissions};
use std::io::{self, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::GzDecoder;
use tar::Archive;

use super::manifest::{self, DATABASE, FOREIGN, JOURNALS, Manifest, STATE, belongs};
use super::{Progress, database};

const DAMAGED: &str = "it is damaged or cut short";

/// Reads all of it, and unpacks only its database, into `room`.
pub fn verify(archive: &Path, room: &Path, progress: Progress) -> Result<(Manifest, u64)> {
    let scratch = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in(room);
    let scratch = scratch.with_context(|| format!("cannot write in {}", room.display()))?;
    unpack(archive, scratch.path(), |name| name == Path::new(DATABASE), progress)
}

/// Returns how many files it holds.
pub fn unpack(archive: &Path, into: &Path, wanted: fn(&Path) -> bool, progress: Progress) -> Result<(Manifest, u64)> {
    let file = File::open(archive).with_context(|| format!("cannot read {}", archive.display()))?;
    read(file, into, wanted, progress).with_context(|| format!("cannot use {}", archive.display()))
}

fn read(file: File, into: &Path, wanted: fn(&Path) -> bool, progress: Progress) -> Result<(Manifest, u64)> {
    let mut archive = Archive::new(GzDecoder::new(BufReader::new(file)));
    let mut entries = archive.entries()?;
    let first = entries.next().and_then(Result::ok);
    let first = first.filter(|entry| entry.path().is_ok_and(|name| name == Path::new(manifest::NAME)));
    let (manifest, mut files, mut has_state) = (Manifest::read(first.context(FOREIGN)?)?, 0, false);
    for entry in entries {
        let mut entry = entry.context(DAMAGED)?;
        let (name, kind) = (entry.path().context(DAMAGED)?.into_owned(), entry.header().entry_type());
        ensure!(belongs(&name, kind), "it holds {name:?}, which no backup does");
        // Through a link, an entry would get a name that was never checked.
        let is_behind_link =
            name.ancestors().skip(1).any(|above| above != Path::new("") && into.join(above).is_symlink());
        ensure!(!is_behind_link, "cannot unpack {name:?}, which lies behind a link");
        has_state |= name == Path::new(STATE);
        files += u64::from(kind.is_file());
        match wanted(&name).then(|| entry.unpack_in(into)) {
            Some(Err(error)) => bail!("cannot unpack {name:?}, so it is damaged or the disk is full: {}", cause(error)),
            Some(Ok(_)) | None => progress(files),
        }
    }
    // The checksum comes after the last entry.
    io::copy(&mut archive.into_inner(), &mut io::sink()).context(DAMAGED)?;
    ensure!(has_state, DAMAGED);
    // A Mac's disk takes `State.db` for `state.db`, so the names alone do not settle this.
    let has_journal = JOURNALS.iter().any(|journal| into.join(journal).symlink_metadata().is_ok());
    ensure!(!has_journal && !into.join(DATABASE).is_symlink(), "it holds a file that passes for its database");
    if into.join(DATABASE).exists() {
        database::check(&into.join(DATABASE))?;
    }
    Ok((manifest, files))
}

fn cause(error: io::Error) -> String {
    anyhow::Error::from(error).root_cause().to_string()
}
