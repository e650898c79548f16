//! The paths that are written in the source, and what they mean now.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use crate::home::Home;

pub fn is_path(text: &str) -> bool {
    ["/", "~/", "$HOME/", "${HOME}/"].iter().any(|start| text.starts_with(start))
}

/// Asks `moved` about each word of `text` that is a path. All else stays as it is.
pub fn replace_paths(text: &str, moved: impl Fn(&str) -> Option<PathBuf>) -> String {
    let ends_word = |letter: char| letter.is_whitespace() || "\"'`()<>,;:=|&".contains(letter);
    let pieces = text.split_inclusive(ends_word).map(|piece| {
        let word = piece.trim_end_matches(ends_word).trim_end_matches(['.', '/']);
        let moved = is_path(word).then(|| moved(word)).flatten();
        moved.map_or_else(|| piece.to_owned(), |path| format!("{}{}", path.display(), &piece[word.len()..]))
    });
    pieces.collect()
}

/// What a path in the source means now. The folder may be a copy, whose paths still name the place that it came from.
pub fn locate(theirs: &Home, written: &str) -> PathBuf {
    let written = written.trim();
    let in_home = ["$HOME/", "${HOME}/"].iter().find_map(|start| written.strip_prefix(start));
    let path = tidy(&in_home.map_or_else(|| theirs.resolve(written), |rest| theirs.user.join(rest)));
    let source = &theirs.state;
    if path.starts_with(source) {
        return path;
    }
    let under = |root: &Path| Some(source.iter().chain(path.strip_prefix(root).ok()?).collect::<PathBuf>());
    let through_link = path.ancestors().find(|root| root.canonicalize().is_ok_and(|real| real == *source));
    let is_former = |root: &&Path| {
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        name == ".openclaw" || name.starts_with(".openclaw-") && Some(name.as_ref().as_ref()) == source.file_name()
    };
    let former = || path.ancestors().find(is_former).and_then(under).filter(|here| here.exists() || !path.exists());
    let linked_into = || Some(real(&path)).filter(|real| real.starts_with(source));
    through_link.and_then(under).or_else(linked_into).or_else(former).unwrap_or(path)
}

/// Has the source's config name the files where they are now, so that it loads.
pub fn locate_all(theirs: &Home, config: &mut Value) {
    each_string(config, &|text| {
        let path = is_path(text.trim()).then(|| locate(theirs, text));
        if let Some(path) = path.filter(|path| path.starts_with(&theirs.state)) {
            *text = path.to_string_lossy().into_owned();
        }
    });
}

pub fn each_string(value: &mut Value, change: &dyn Fn(&mut String)) {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_string(item, change)),
        Value::Object(members) => members.values_mut().for_each(|member| each_string(member, change)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// Without `.` and `..`.
pub fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidy, part| {
        match part {
            Component::ParentDir => drop(tidy.pop()),
            Component::CurDir => {}
            part => tidy.push(part),
        }
        tidy
    })
}

/// With links followed as far as it exists.
pub fn real(path: &Path) -> PathBuf {
    let through =
        |start: &Path| Some(start.canonicalize().ok()?.iter().chain(path.strip_prefix(start).ok()?).collect());
    path.ancestors().find_map(through).unwrap_or_else(|| path.to_owned())
}
