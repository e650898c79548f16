//! A skill's or a plugin's files in memory. Whatever they came from, each has a plain relative path, and none is a link.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use openclaw_node::read_bytes_beneath;

use crate::random;

pub const MAX_BYTES: usize = 64 << 20;
const MAX_ENTRIES: usize = 10_000;
const MAX_DEPTH: usize = 16;
const LEFT_OUT: [&str; 3] = [".git", "__MACOSX", ".DS_Store"];

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub content: Vec<u8>,
    pub is_program: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Bundle(pub BTreeMap<PathBuf, File>);

/// What an archive or a folder holds, which may be more than one skill.
#[derive(Default)]
pub struct Contents {
    files: Bundle,
    /// Each with its target, as seen from the top.
    links: Vec<(PathBuf, PathBuf)>,
    bytes: usize,
    entries: usize,
}

impl Contents {
    /// A zip, a tar or a gzipped tar.
    pub fn of_archive(archive: &[u8]) -> Result<Self> {
        let mut contents = Self::default();
        match archive {
            [b'P', b'K', 3 | 5, 4 | 6, ..] => contents.add_zip(archive)?,
            // Headers count too, as the reader holds a long one in memory.
            [0x1f, 0x8b, ..] => {
                contents.add_tar(flate2::read::MultiGzDecoder::new(archive).take(2 * MAX_BYTES as u64))?
            }
            _ if archive.get(257..262) == Some(b"ustar") => contents.add_tar(archive)?,
            _ => bail!("it is not a zip, tar or tar.gz archive"),
        }
        Ok(contents)
    }

    /// Reads `folder` without leaving `fence`, a folder at or above it.
    pub fn of_folder(fence: &Path, folder: &Path) -> Result<Self> {
        let (mut contents, mut open) = (Self::default(), vec![PathBuf::new()]);
        while let Some(inside) = open.pop() {
            let place = folder.join(&inside);
            for entry in fs::read_dir(&place).with_context(|| format!("cannot read {}", place.display()))? {
                let entry = entry?;
                let Some(name) = contents.admit(&inside.join(entry.file_name()))? else { continue };
                let found = entry.metadata()?;
                if found.is_dir() {
                    open.push(name);
                } else if found.is_symlink() {
                    contents.add_link(name, &fs::read_link(entry.path())?);
                } else {
                    let content = read_bytes_beneath(fence, entry.path(), MAX_BYTES + 1 - contents.bytes);
                    let content = content.with_context(|| format!("cannot read {}", entry.path().display()))?;
                    contents.add(name, found.permissions().mode(), &*content.unwrap_or_default())?;
                }
            }
        }
        Ok(contents)
    }

    fn add_zip(&mut self, archive: &[u8]) -> Result<()> {
        let mut archive = zip::ZipArchive::new(Cursor::new(archive))?;
        for at in 0..archive.len() {
            let entry = archive.by_index(at)?;
            let written = entry.name()?.replace('\\', "/");
            let Some(name) = self.admit(written.as_ref())?.filter(|_| !entry.is_dir()) else { continue };
            if entry.is_symlink() {
                self.add_link(name, std::io::read_to_string(entry.take(4096))?.as_ref());
            } else {
                self.add(name, entry.unix_mode().unwrap_or_default(), entry)?;
            }
        }
        Ok(())
    }

    fn add_tar(&mut self, archive: impl Read) -> Result<()> {
        use tar::EntryType::{Continuous, Directory, GNUSparse, Link, Regular, Symlink, XGlobalHeader};
        for entry in tar::Archive::new(archive).entries()? {
            let entry = entry?;
            let Some(name) = self.admit(&entry.path()?)? else { continue };
            let target = entry.link_name()?.unwrap_or_default().into_owned();
            match entry.header().entry_type() {
                Directory | XGlobalHeader => {}
                Regular | Continuous | GNUSparse => self.add(name, entry.header().mode()?, entry)?,
                Symlink => self.add_link(name, &target),
                Link => self.links.push((name, target)),
                _ => bail!("{} is not a regular file", name.display()),
            }
        }
        Ok(())
    }

    /// The plain form of an entry's path, or `None` if it is of no interest.
    fn admit(&mut self, path: &Path) -> Result<Option<PathBuf>> {
        self.entries += 1;
        ensure!(self.entries <= MAX_ENTRIES, "it is over the limit of {MAX_ENTRIES} files");
        let name: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
        let is_plain = name.components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(is_plain, "{} leads outside its folder", path.display());
        ensure!(name.iter().count() <= MAX_DEPTH, "{} is more than {MAX_DEPTH} folders deep", path.display());
        let is_litter = name.iter().any(|part| LEFT_OUT.iter().any(|it| part.eq_ignore_ascii_case(it)));
        Ok((!is_litter).then_some(name))
    }

    fn add(&mut self, name: PathBuf, mode: u32, source: impl Read) -> Result<()> {
        let mut content = Vec::new();
        self.bytes += source.take((MAX_BYTES + 1 - self.bytes) as u64).read_to_end(&mut content)?;
        ensure!(self.bytes <= MAX_BYTES, "unpacked, it is over the limit of {} MiB", MAX_BYTES >> 20);
        self.files.0.insert(name, File { content, is_program: mode & 0o100 != 0 });
        Ok(())
    }

    fn add_link(&mut self, name: PathBuf, target: &Path) {
        let target = name.parent().unwrap_or(&name).join(target);
        self.links.push((name, target));
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.0.keys()
    }

    pub fn without_stray_links(mut self) -> Self {
        self.links.retain(|(_, target)| self.files.find(target).is_some());
        self
    }

    /// What lies under `folder`. A link to another of these files becomes a copy, and any other link is an error.
    pub fn into_bundle(mut self, folder: &Path) -> Result<Bundle> {
        for (name, target) in std::mem::take(&mut self.links).into_iter().filter(|(name, _)| name.starts_with(folder)) {
            let file = self.files.find(&target).cloned();
            let file = file.with_context(|| format!("{} is a link, and not to one of its files", name.display()))?;
            self.add(name, if file.is_program { 0o755 } else { 0 }, &*file.content)?;
        }
        let inside = |(name, file): (PathBuf, File)| Some((name.strip_prefix(folder).ok()?.to_owned(), file));
        Ok(Bundle(self.files.0.into_iter().filter_map(inside).collect()))
    }
}

impl Bundle {
    /// The file that a link's target names.
    fn find(&self, target: &Path) -> Option<&File> {
        let plain = target.components().try_fold(PathBuf::new(), |mut path, part| match part {
            Component::Normal(part) => Some(path.join(part)),
            Component::CurDir => Some(path),
            Component::ParentDir => path.pop().then_some(path),
            Component::RootDir | Component::Prefix(_) => None,
        });
        self.0.get(&plain?)
    }

    /// Becomes the folder `shelf/name` under `fence`, in place of any that is there. No link leads it out of `fence`,
    /// and no half of it is ever there.
    pub fn write(&self, fence: &Path, shelf: &Path, name: &str) -> Result<()> {
        let top = Dir::open_ambient_dir(fence, ambient_authority())?;
        top.create_dir_all(shelf)?;
        let shelf = top.open_dir(shelf)?;
        let (new, old) = (format!(".new-{}", random::short_id()), format!(".old-{}", random::short_id()));
        let place = || -> std::io::Result<()> {
            shelf.create_dir(&new)?;
            let folder = shelf.open_dir(&new)?;
            for (path, File { content, is_program }) in &self.0 {
                folder.create_dir_all(path.parent().unwrap_or(Path::new("")))?;
                let mut options = OpenOptions::new();
                options.write(true).create_new(true).mode(if *is_program { 0o755 } else { 0o644 });
                folder.open_with(path, &options)?.write_all(content)?;
            }
            if shelf.symlink_metadata(name).is_ok() {
                shelf.rename(name, &shelf, &old)?;
            }
            shelf.rename(&new, &shelf, name).inspect_err(|_| drop(shelf.rename(&old, &shelf, name)))
        };
        let placed = place();
        let _ = shelf.remove_dir_all(if placed.is_ok() { &old } else { &new });
        Ok(placed?)
    }
}
