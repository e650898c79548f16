//! Puts folders into an archive while agents are at work in them.
//!
//! Everything is opened beneath its own folder's handle, so a link that is swapped in cannot lead to the user's files.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use cap_std::fs::{Dir, File, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use nix::fcntl::OFlag;
use tar::{Builder, EntryType, Header};
use tempfile::SpooledTempFile;

use super::{Progress, database};

/// A Mac could not unpack a much longer one.
const MAX_PATH_BYTES: usize = 800;
const MAX_DEPTH: usize = 100;
const IN_MEMORY_BYTES: usize = 4 << 20;
const ATTEMPTS: u32 = 8;
const PAUSE: Duration = Duration::from_millis(20);
/// SQLite's, which mean something only together with their database.
const JOURNALS: [&str; 2] = ["-wal", "-journal"];

pub enum Treatment {
    Copy,
    Snapshot,
    Skip,
}

pub struct Copier<'a, W: Write> {
    pub archive: Builder<W>,
    pub scratch: &'a Path,
    /// By the name in the archive.
    pub treatment: &'a dyn Fn(&Path) -> Treatment,
    pub progress: Progress<'a>,
    pub files: u64,
    pub warnings: Vec<String>,
}

/// Where something is, and what the archive calls it.
pub struct Place {
    pub source: PathBuf,
    pub name: PathBuf,
}

type Held = (&'static str, Metadata, SpooledTempFile);

impl<W: Write> Copier<'_, W> {
    /// `place.source` is a real path.
    pub fn root(&mut self, place: &Place) -> Result<()> {
        let (parent, entry) = place.source.parent().zip(place.source.file_name()).context("cannot back up /")?;
        let open = |path: &Path| Dir::open_ambient_dir(path, cap_std::ambient_authority());
        let unreadable = || format!("cannot read {}", place.source.display());
        match place.source.is_dir() {
            true => self.folder(&open(&place.source).with_context(unreadable)?, place),
            false => self.entry(&open(parent).with_context(unreadable)?, entry, place),
        }
    }

    pub fn bytes(&mut self, name: &Path, size: u64, content: impl Read) -> Result<()> {
        let mut header = header(EntryType::Regular, 0o600, crate::clock::now() / 1000, size);
        Ok(self.archive.append_data(&mut header, name, content)?)
    }

    pub fn snapshot(&mut self, place: &Place) -> Result<()> {
        let file = self.copy_database(place)?;
        self.add_database(place, file)
    }

    /// A damaged one must not cost the whole backup.
    fn index(&mut self, place: &Place) -> Result<()> {
        match self.copy_database(place) {
            Ok(file) => self.add_database(place, file),
            Err(error) => {
                self.warn(place, &format!("is left out, and will be rebuilt: {error:#}"));
                Ok(())
            }
        }
    }

    fn copy_database(&self, place: &Place) -> Result<std::fs::File> {
        let copy = self.scratch.join("snapshot");
        let file = database::snapshot(&place.source, &copy).and_then(|_| Ok(std::fs::File::open(&copy)?));
        let removed = std::fs::remove_file(copy);
        file.and_then(|file| Ok(removed.map(|()| file)?))
    }

    fn add_database(&mut self, place: &Place, file: std::fs::File) -> Result<()> {
        self.files += 1;
        self.bytes(&place.name, file.metadata()?.len(), file)
    }

    fn folder(&mut self, folder: &Dir, place: &Place) -> Result<()> {
        let listed = folder.entries().and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let Some(entries) = self.readable::<BTreeSet<OsString>>(place, listed)? else { return Ok(()) };
        let found = folder.dir_metadata()?;
        // Its owner has to be able to fill it again.
        let mut header = header(EntryType::Directory, found.mode() | 0o700, found.mtime(), 0);
        self.archive.append_data(&mut header, &place.name, io::empty())?;
        for entry in entries.iter().filter(|entry| !is_companion(folder, entry)) {
            self.entry(folder, entry, &Place { source: place.source.join(entry), name: place.name.join(entry) })?;
        }
        Ok(())
    }

    fn entry(&mut self, folder: &Dir, entry: &OsStr, place: &Place) -> Result<()> {
        match (self.treatment)(&place.name) {
            Treatment::Skip => return Ok(()),
            Treatment::Snapshot => return self.index(place),
            Treatment::Copy => {}
        }
        if place.name.as_os_str().len() > MAX_PATH_BYTES || place.name.iter().count() > MAX_DEPTH {
            self.warn(place, "is left out, as it lies too deep");
            return Ok(());
        }
        let Some(found) = self.readable(place, folder.symlink_metadata(entry))? else { return Ok(()) };
        if found.is_dir() {
            let inner = self.readable(place, folder.open_dir(entry))?;
            inner.map_or(Ok(()), |inner| self.folder(&inner, place))
        } else if found.is_symlink() {
            let Some(target) = self.readable(place, folder.read_link_contents(entry))? else { return Ok(()) };
            let mut header = header(EntryType::Symlink, 0o777, found.mtime(), 0);
            Ok(self.archive.append_link(&mut header, &place.name, target)?)
        } else if found.is_file() {
            self.file(folder, entry, place)
        } else {
            Ok(())
        }
    }

    /// Read until it has held still for one reading, with its journals if it is someone's database.
    fn file(&mut self, folder: &Dir, entry: &OsStr, place: &Place) -> Result<()> {
        let mut attempt = 1;
        let held = loop {
            let Some((held, is_steady)) = self.readable(place, self.hold(folder, entry))? else { return Ok(()) };
            if is_steady {
                break held;
            }
            if attempt == ATTEMPTS {
                self.warn(place, "kept changing while it was read, so its copy may mix two versions");
                break held;
            }
            std::thread::sleep(PAUSE * attempt);
            attempt += 1;
        };
        for (ending, found, mut content) in held {
            let mut header = header(EntryType::Regular, found.mode(), found.mtime(), content.stream_position()?);
            content.rewind()?;
            self.archive.append_data(&mut header, with_ending(place.name.as_os_str(), ending), content)?;
            self.files += 1;
        }
        (self.progress)(self.files);
        Ok(())
    }

    fn hold(&self, folder: &Dir, entry: &OsStr) -> io::Result<(Vec<Held>, bool)> {
        let version = |ending| {
            let found = folder.symlink_metadata(with_ending(entry, ending)).ok().filter(Metadata::is_file)?;
            Some((ending, found.ino(), found.len(), found.ctime(), found.ctime_nsec()))
        };
        let versions = || [""].into_iter().chain(JOURNALS).filter_map(version).collect::<Vec<_>>();
        let (before, mut held) = (versions(), Vec::new());
        for (ending, ..) in &before {
            let file = match open(folder, &with_ending(entry, ending)) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                opened => opened?,
            };
            let (found, mut content) = (file.metadata()?, SpooledTempFile::new_in(IN_MEMORY_BYTES, self.scratch));
            io::copy(&mut file.take(found.len()), &mut content)?;
            held.push((*ending, found, content));
        }
        Ok((held, versions() == before))
    }

    /// What an agent can bring about does not fail the backup, but a faulty or full disk does.
    fn readable<T>(&mut self, place: &Place, read: io::Result<T>) -> Result<Option<T>> {
        let error = match read {
            Ok(value) => return Ok(Some(value)),
            Err(error) => error,
        };
        let is_link = error.raw_os_error() == Some(nix::errno::Errno::ELOOP as i32);
        match error.kind() {
            ErrorKind::NotFound => {}
            kind if is_link || matches!(kind, ErrorKind::PermissionDenied | ErrorKind::NotADirectory) => {
                self.warn(place, &format!("is left out: {error}"));
            }
            _ => return Err(error).with_context(|| format!("cannot copy {}", place.source.display())),
        }
        Ok(None)
    }

    fn warn(&mut self, place: &Place, remark: &str) {
        self.warnings.push(format!("{} {remark}", place.source.display()));
    }
}

/// A journal goes with its database, and the index of one is rebuilt.
fn is_companion(folder: &Dir, entry: &OsStr) -> bool {
    let is_file = |name: &str| folder.symlink_metadata(name).is_ok_and(|found| found.is_file());
    let Some(name) = entry.to_str() else { return false };
    let is_index = name.strip_suffix("-shm").is_some_and(|owner| is_file(owner) && is_file(&format!("{owner}-wal")));
    let owner = JOURNALS.iter().find_map(|ending| name.strip_suffix(ending));
    (is_index || owner.is_some_and(|owner| is_file(owner) && !is_companion(folder, owner.as_ref()))) && is_file(name)
}

/// Neither a link nor a FIFO that has taken the file's place can hold this up.
fn open(folder: &Dir, name: &OsStr) -> io::Result<File> {
    folder.open_with(name, OpenOptions::new().read(true).custom_flags((OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK).bits()))
}

fn with_ending(name: &OsStr, ending: &str) -> OsString {
    [name, ending.as_ref()].into_iter().collect()
}

fn header(kind: EntryType, mode: u32, modified: i64, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode & 0o777);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(modified.try_into().unwrap_or(0));
    header.set_size(size);
    header
}
