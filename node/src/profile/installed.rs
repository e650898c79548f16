//! Finding the user's toolchains, once.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::clues::seems_to_hold_credential;
use super::toolchains::{PREFIX_PARTS, TOOLCHAINS, Toolchain};
use crate::paths::{absolute, children, follow, within};

const SYSTEM_PROGRAMS: [&str; 5] = ["/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"];

/// Whether a real path is among the programs and libraries that the sandbox grants to every child.
pub(crate) fn is_system(path: &Path) -> bool {
    ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/nix/store", "/gnu/store"].iter().any(|root| path.starts_with(root))
}

/// What is installed on this machine for every child to use.
#[derive(Debug, Default)]
pub(crate) struct Installed {
    /// Spelled as found, since a cell has to see which links they pass through.
    pub read: Vec<PathBuf>,
    /// Real paths to keep out of `read`.
    pub left_out: Vec<PathBuf>,
    pub variables: BTreeMap<String, String>,
    /// Candidates for `PATH`, after the user's own.
    pub program_folders: Vec<PathBuf>,
}

impl Installed {
    pub(crate) fn discover(home: &Path, user_path: &[PathBuf], environment: &BTreeMap<String, String>) -> Self {
        let root = Path::new("/");
        let mut found = Self::default();
        for toolchain in TOOLCHAINS {
            let moved = toolchain.variable.and_then(|name| environment.get(name)).map(PathBuf::from);
            let usual = toolchain.roots.iter().map(|usual| absolute(usual.as_ref(), home, root));
            for root in moved.into_iter().chain(usual).filter(|root| root.is_absolute() && root.exists()) {
                found.add(toolchain, &root);
            }
        }
        // An SDK under /opt, say. In a home or a hidden folder, what lies beside `bin` could be anything.
        let is_hidden = |path: &Path| path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
        for folder in user_path.iter().filter(|folder| folder.ends_with("bin") && !folder.starts_with(home)) {
            match folder.parent().filter(|prefix| *prefix != root && !is_hidden(prefix)) {
                Some(prefix) => found.read.extend(expand(prefix, PREFIX_PARTS)),
                None => found.read.push(folder.clone()),
            }
        }
        found.read.sort();
        found.read.dedup();
        found.program_folders.extend(SYSTEM_PROGRAMS.iter().map(PathBuf::from));
        found.left_out = found.left_out.iter().filter_map(|path| Some(follow(path).ok()?.real)).collect();
        found
    }

    fn add(&mut self, toolchain: &Toolchain, root: &Path) {
        self.read.extend(expand(root, toolchain.read));
        self.left_out.extend(expand(root, toolchain.credentials));
        self.program_folders.extend(expand(root, toolchain.programs));
        for file in expand(root, toolchain.settings) {
            let harmless = fs::read_to_string(&file).is_ok_and(|text| !seems_to_hold_credential(&text));
            if harmless { &mut self.read } else { &mut self.left_out }.push(file);
        }
        if let Some((name, root)) = toolchain.variable.filter(|_| toolchain.exported).zip(root.to_str()) {
            self.variables.entry(name.to_owned()).or_insert_with(|| root.to_owned());
        }
    }
}

/// The existing paths under `root` that match any of `patterns`.
fn expand(root: &Path, patterns: &[&str]) -> Vec<PathBuf> {
    let step = |paths: Vec<PathBuf>, part: &str| match part.split_once('*') {
        None => paths.iter().map(|path| path.join(part)).collect(),
        Some((start, end)) => {
            let fits = |name: &str| name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end));
            let fits = |path: &PathBuf| path.file_name().and_then(|name| name.to_str()).is_some_and(fits);
            paths.iter().flat_map(|path| children(path)).filter(fits).collect()
        }
    };
    let matches = |pattern: &&str| pattern.split('/').filter(|part| !part.is_empty()).fold(vec![root.to_owned()], step);
    patterns.iter().flat_map(matches).filter(|path| path.exists()).collect()
}

/// Adds the real path `tree` to `grants`, less the `holes` in it. A grant cannot have exceptions, so a folder with a
/// hole is replaced by its other entries.
pub(super) fn carve(tree: PathBuf, holes: &[PathBuf], grants: &mut Vec<PathBuf>) {
    if holes.contains(&tree) || is_system(&tree) || within(&tree, grants) {
        return;
    }
    if !holes.iter().any(|hole| hole.starts_with(&tree)) {
        return grants.push(tree);
    }
    // Granting a link would grant its target, wherever that is.
    for child in children(&tree).filter(|child| !child.is_symlink()) {
        carve(child, holes, grants);
    }
}
