//! A patch: files to add, update, move and delete, in one step.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::helper::{read_whole, write};
use super::patch_text::{Change, parse, patched};
use crate::paths::follow;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    text: String,
    /// Those that `text` names, in its order. These are what is judged and changed.
    paths: Vec<PathBuf>,
}

/// What a path holds before the patch and after it. `None` is no file.
struct Version {
    before: Option<Held>,
    after: Option<String>,
    mode: Option<fs::Permissions>,
}

enum Held {
    Text(String),
    /// Something that can only be removed, with why it cannot be read as text.
    Other(String),
}

impl Patch {
    pub fn parse(text: String) -> Result<Self, String> {
        let paths = parse(&text)?.1.into_iter().map(PathBuf::from).collect();
        Ok(Self { text, paths })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    pub(super) fn paths_mut(&mut self) -> &mut [PathBuf] {
        &mut self.paths
    }

    /// Works out every file first, so that a hunk that does not fit changes nothing.
    pub(super) fn apply(&self) -> Result<String, String> {
        let (changes, names) = parse(&self.text)?;
        if names.len() != self.paths.len() {
            return Err("its list of files does not match its text".to_owned());
        }
        let (mut files, mut report) = (BTreeMap::new(), Vec::new());
        for change in changes {
            let (Change::Add { path, .. } | Change::Delete { path } | Change::Update { path, .. }) = change;
            let letter = self.plan(&change, &mut files).map_err(|problem| format!("{}: {problem}", names[path]))?;
            let moved = if let Change::Update { to: Some(to), .. } = change { Some(to) } else { None };
            report.push(format!("{letter} {}", names[moved.unwrap_or(path)]));
        }
        check_distinct(&files)?;
        commit(&files)?;
        Ok(format!("Patched:\n{}", report.join("\n")))
    }

    fn plan<'a>(&'a self, change: &Change, files: &mut BTreeMap<&'a Path, Version>) -> Result<char, String> {
        let exists =
            |file: &Version| file.after.is_some() || matches!(file.before, Some(Held::Other(_))) && file.mode.is_some();
        let (path, text, mode, letter) = match change {
            Change::Add { path, lines } => (*path, lines.iter().flat_map(|line| [line, "\n"]).collect(), None, 'A'),
            Change::Delete { path } => {
                let file = version(files, &self.paths[*path])?;
                if !exists(file) {
                    return Err("there is no such file".to_owned());
                }
                (file.after, file.mode) = (None, None);
                return Ok('D');
            }
            Change::Update { path, to, hunks } => {
                let file = version(files, &self.paths[*path])?;
                let absent = match &file.before {
                    Some(Held::Other(why)) if exists(file) => why.clone(),
                    _ => "there is no such file".to_owned(),
                };
                let text = patched(&file.after.take().ok_or(absent)?, hunks)?;
                (to.unwrap_or(*path), text, file.mode.take(), 'M')
            }
        };
        let file = version(files, &self.paths[path])?;
        if exists(file) {
            return Err(format!("{} exists; delete it earlier in the patch to replace it", self.paths[path].display()));
        }
        (file.after, file.mode) = (Some(text), mode);
        Ok(letter)
    }
}

fn version<'a, 'f>(files: &'f mut BTreeMap<&'a Path, Version>, path: &'a Path) -> Result<&'f mut Version, String> {
    use std::collections::btree_map::Entry;
    let entry = match files.entry(path) {
        Entry::Occupied(known) => return Ok(known.into_mut()),
        Entry::Vacant(entry) => entry,
    };
    let version = match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Version { before: None, after: None, mode: None },
        Err(error) => return Err(error.to_string()),
        Ok(found) if found.is_dir() => return Err("it is a folder".to_owned()),
        Ok(found) => {
            let read = read_whole(path);
            let after = read.as_ref().ok().cloned();
            let mode = Some(path.metadata().unwrap_or(found).permissions());
            Version { before: Some(read.map_or_else(|error| Held::Other(error.to_string()), Held::Text)), after, mode }
        }
    };
    Ok(entry.insert(version))
}

/// Written under two names, a file would keep only the later change.
fn check_distinct(files: &BTreeMap<&Path, Version>) -> Result<(), String> {
    let mut written = BTreeMap::new();
    for (path, _) in files.iter().filter(|(_, file)| file.after.is_some()) {
        let real = follow(path).map_err(|error| format!("{}: {error}", path.display()))?.real;
        if let Some(other) = written.insert(real, path) {
            return Err(format!("{} and {} are the same file; use one name", other.display(), path.display()));
        }
    }
    Ok(())
}

/// A file that goes is first put aside, so that every step can be taken back.
fn commit(files: &BTreeMap<&Path, Version>) -> Result<(), String> {
    let (mut written, mut aside) = (Vec::new(), Vec::new());
    let outcome = files.iter().try_for_each(|(&path, file)| {
        let mut step = || -> io::Result<()> {
            let before = if let Some(Held::Text(text)) = &file.before { Some(text) } else { None };
            if file.before.is_some() && (file.after.is_none() || before.is_none()) {
                let place = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?.into_temp_path();
                fs::rename(path, &place)?;
                aside.push((path, place));
            }
            let Some(text) = &file.after else { return Ok(()) };
            write(path, text)?;
            written.push((path, before));
            let moved_mode = file.mode.clone().filter(|_| before.is_none());
            moved_mode.map_or(Ok(()), |mode| fs::set_permissions(path, mode))
        };
        step().map_err(|error| format!("{}: {error}", path.display()))
    });
    let Err(problem) = outcome else { return Ok(()) };
    let undone = written
        .into_iter()
        .map(|(path, before)| before.map_or_else(|| fs::remove_file(path), |text| write(path, text)));
    let restored = aside.into_iter().map(|(path, place)| fs::rename(place.keep()?, path));
    let failures: Vec<_> = undone.chain(restored).filter_map(Result::err).collect();
    match failures.first() {
        None => Err(problem),
        Some(error) => Err(format!("{problem}; and not every earlier change could be taken back ({error})")),
    }
}
