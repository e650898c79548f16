//! The files in a folder that patterns name.

use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use openclaw_policies::matches_wildcard;

const MAX_LISTED_ENTRIES: usize = 10_000;

pub fn find(root: &Dir, patterns: &[String]) -> Vec<PathBuf> {
    let (mut found, mut budget) = (Vec::new(), MAX_LISTED_ENTRIES);
    for pattern in patterns {
        let parts: Vec<_> = pattern.trim().split('/').filter(|part| !["", "."].contains(part)).collect();
        expand(root, PathBuf::new(), &parts, &mut budget, &mut found);
    }
    found
}

/// `*` stands for any part of a name, and `**` for any folders. Neither matches a hidden name or follows a link.
fn expand(root: &Dir, at: PathBuf, parts: &[&str], budget: &mut usize, found: &mut Vec<PathBuf>) {
    let Some((&part, rest)) = parts.split_first() else { return found.extend(root.is_file(&at).then_some(at)) };
    if !part.contains('*') {
        return expand(root, at.join(part), rest, budget, found);
    }
    if part == "**" {
        expand(root, at.clone(), rest, budget, found);
    }
    let entries = root.read_dir(Path::new(".").join(&at)).into_iter().flatten().flatten().take(*budget);
    let entries: Vec<_> = entries.collect();
    *budget -= entries.len();
    let usable = entries.iter().filter(|entry| rest.is_empty() || entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut names: Vec<_> = usable.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.retain(|name| !name.starts_with('.') && name != "node_modules" && matches_wildcard(part, name));
    names.sort();
    for name in names {
        expand(root, at.join(name), if part == "**" { parts } else { rest }, budget, found);
    }
}
