//! OpenAI's patch format: files to add, update, move and delete, in one step.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::helper::{read_whole, write};
use crate::head_and_tail;
use crate::paths::follow;

const MAX_FILES: usize = 256;
const MAX_QUOTED_CHARS: usize = 2000;
/// Told only to a model that gets it wrong, since a tool's description is paid for in every request.
const FORMAT: &str = "A patch starts with the line `*** Begin Patch` and ends with `*** End Patch`. In between come \
    `*** Add File: PATH` with lines that start with +, `*** Delete File: PATH`, and `*** Update File: PATH` with an \
    optional `*** Move to: PATH` and hunks. A hunk is `@@`, then lines that start with a space, - or +.";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    text: String,
    /// Those that `text` names, in its order. These are what is judged and changed.
    paths: Vec<PathBuf>,
}

/// A path is an index into the list of them.
enum Change<'a> {
    Add { path: usize, lines: Vec<&'a str> },
    Delete { path: usize },
    Update { path: usize, to: Option<usize>, hunks: Vec<Hunk<'a>> },
}

#[derive(Default)]
struct Hunk<'a> {
    /// Lines to pass first, such as the one that opens a function.
    after: Vec<&'a str>,
    /// Each with its mark: ` `, `-` or `+`.
    lines: Vec<(char, &'a str)>,
    at_end: bool,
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

fn patched(text: &str, hunks: &[Hunk]) -> Result<String, String> {
    let (mark, text) = text.strip_prefix('\u{feff}').map_or(("", text), |rest| ("\u{feff}", rest));
    let usual = if text.matches("\r\n").count() * 2 > text.matches('\n').count() { "\r\n" } else { "\n" };
    let whole: Vec<_> = text.split_inclusive('\n').collect();
    let lines: Vec<_> = text.lines().collect();
    let (mut result, mut done) = (mark.to_owned(), 0);
    let mut push = |line: &str| {
        result.push_str(line);
        result.push_str(if line.ends_with('\n') { "" } else { usual });
    };
    for hunk in hunks {
        let old: Vec<_> = hunk.lines.iter().filter(|(mark, _)| *mark != '+').map(|(_, line)| *line).collect();
        let mut from = done;
        for line in &hunk.after {
            from = find(&lines, &[line], from).ok_or_else(|| not_found(&[line]))? + 1;
        }
        let last = lines.len().saturating_sub(old.len());
        let start = match (old.is_empty(), hunk.at_end) {
            (true, false) if !hunk.after.is_empty() => Some(from),
            (true, _) => Some(lines.len()),
            (false, true) => find(&lines, &old, last.max(from)),
            // The first line of context often repeats the one after `@@`.
            (false, false) => find(&lines, &old, from).or_else(|| find(&lines, &old, from.saturating_sub(1).max(done))),
        };
        let start = start.ok_or_else(|| not_found(&old))?;
        whole[done..start].iter().for_each(|line| push(line));
        done = start;
        for (mark, line) in &hunk.lines {
            match mark {
                '+' => push(line),
                '-' => done += 1,
                _ => {
                    push(whole[done]);
                    done += 1;
                }
            }
        }
    }
    whole[done..].iter().for_each(|line| push(line));
    if !text.is_empty() && !text.ends_with('\n') && result.ends_with(usual) {
        result.truncate(result.len() - usual.len());
    }
    Ok(result)
}

fn not_found(lines: &[&str]) -> String {
    format!("these lines were not found; read the file again:\n{}", head_and_tail(&lines.join("\n"), MAX_QUOTED_CHARS))
}

/// An exact match wins over one that differs in blanks.
fn find(lines: &[&str], wanted: &[&str], from: usize) -> Option<usize> {
    let readings: [fn(&str) -> &str; 3] = [|line| line, str::trim_end, str::trim];
    readings.into_iter().find_map(|read| {
        let matches = |window: &[&str]| window.iter().zip(wanted).all(|(line, wanted)| read(line) == read(wanted));
        Some(from + lines.get(from..)?.windows(wanted.len()).position(matches)?)
    })
}

fn parse(text: &str) -> Result<(Vec<Change<'_>>, Vec<&str>), String> {
    let mut lines = text.trim().lines();
    if lines.next().map(str::trim) != Some("*** Begin Patch")
        || lines.next_back().map(str::trim) != Some("*** End Patch")
    {
        return Err(format!("its first or last line is wrong. {FORMAT}"));
    }
    let (mut changes, mut names) = (Vec::new(), Vec::new());
    for (number, line) in (2..).zip(lines) {
        let mut named = |header: &str| {
            names.push(Some(line.strip_prefix(header)?.trim()).filter(|name| !name.is_empty())?);
            Some(names.len() - 1)
        };
        if let Some(path) = named("*** Add File:") {
            changes.push(Change::Add { path, lines: Vec::new() });
        } else if let Some(path) = named("*** Delete File:") {
            changes.push(Change::Delete { path });
        } else if let Some(path) = named("*** Update File:") {
            changes.push(Change::Update { path, to: None, hunks: Vec::new() });
        } else {
            let taken = match (named("*** Move to:"), changes.last_mut()) {
                (Some(path), Some(Change::Update { to: to @ None, .. })) => to.replace(path).is_none(),
                (None, Some(Change::Update { hunks, .. })) => extend(hunks, line),
                (None, Some(Change::Add { lines, .. })) if line.starts_with('+') || line.trim().is_empty() => {
                    lines.push(line);
                    true
                }
                _ => line.trim().is_empty(),
            };
            if !taken {
                return Err(format!("line {number} of the patch is not valid there. {FORMAT}"));
            }
        }
    }
    for change in &mut changes {
        // An empty line before the next header parts the two. Any other is one whose mark was left out.
        if let Change::Add { lines, .. } = change {
            while lines.pop_if(|last| !last.starts_with('+')).is_some() {}
            lines.iter_mut().for_each(|line| *line = line.strip_prefix('+').unwrap_or(line));
        }
        let Change::Update { path, to, hunks } = change else { continue };
        hunks.iter_mut().for_each(|hunk| while hunk.lines.pop_if(|last| *last == ('\n', "")).is_some() {});
        hunks.retain(|hunk| !hunk.lines.is_empty());
        if hunks.is_empty() && to.is_none() {
            return Err(format!("the update of {} has no lines", names[*path]));
        }
    }
    match names.len() {
        1..=MAX_FILES => Ok((changes, names)),
        _ => Err(format!("a patch names from 1 to {MAX_FILES} files")),
    }
}

/// Whether `line` can be part of an update.
fn extend<'a>(hunks: &mut Vec<Hunk<'a>>, line: &'a str) -> bool {
    let header = line.strip_prefix("@@").map(str::trim);
    if hunks.last().is_none_or(|hunk| header.is_some() && !hunk.lines.is_empty()) {
        hunks.push(Hunk::default());
    }
    let Some(hunk) = hunks.last_mut() else { return false };
    match (header, line.chars().next()) {
        // Line numbers, as in a unified diff, say nothing that the context does not.
        (Some(header), _) => hunk
            .after
            .extend(Some(header).filter(|text| !(text.is_empty() || text.starts_with('-') && text.contains("@@")))),
        (_, Some(mark @ (' ' | '-' | '+'))) => hunk.lines.push((mark, &line[1..])),
        // Context whose space was trimmed away.
        (_, None) => hunk.lines.push(('\n', "")),
        _ if line.trim_end() == "*** End of File" => hunk.at_end = true,
        _ => return false,
    }
    true
}
