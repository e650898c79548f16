//! What has to be readable for an agent's program to run.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::clues;
use crate::Cell;
use crate::paths::follow;

const MAX_PACKAGES: usize = 2000;
const MAX_MANIFEST_BYTES: u64 = 1024 * 1024;
/// As many scripts as Linux lets interpret one another.
const MAX_INTERPRETERS: usize = 4;

/// What a program needs beyond the cell's own profile.
#[derive(Default)]
pub(crate) struct Needs {
    pub read: Vec<PathBuf>,
    /// Holds an interpreter that `env` must find, and that is not on the cell's `PATH`.
    pub path: Vec<PathBuf>,
}

/// The real file of `program`, its package and its interpreter. Blocks.
pub(crate) fn needs_of(program: &Path, cell: &Cell) -> Needs {
    let (machine, layout) = (&cell.0.machine, &cell.0.layout);
    let mut needs = Needs::default();
    let mut next = Some(program.to_owned());
    for _ in 0..=MAX_INTERPRETERS {
        let Some((named, followed)) = next.take().and_then(|path| follow(&path).ok().map(|followed| (path, followed)))
        else {
            break;
        };
        // What the agent can rewrite does not get to choose what it may read.
        if followed.depends_on(&layout.untrusted) {
            break;
        }
        needs.read.extend(npm_packages(&followed.real));
        needs.read.extend(python_environment(&named));
        needs.read.extend(standard_library(&followed.real));
        next = interpreter(&followed.real).and_then(|name| match name.contains('/') {
            true => Some(PathBuf::from(name)).filter(|path| crate::paths::is_program(path)),
            false => cell.resolver().find_program(&name).or_else(|| {
                let found = machine.find_program(&name)?;
                needs.path.extend(found.parent().map(Path::to_owned));
                Some(found)
            }),
        });
        needs.read.push(followed.real);
    }
    Needs { read: layout.harmless(machine, &needs.read), ..needs }
}

fn interpreter(script: &Path) -> Option<String> {
    let mut start = Vec::new();
    File::open(script).ok()?.take(256).read_to_end(&mut start).ok()?;
    clues::interpreter(&start).map(str::to_owned)
}

/// The package that holds `file` and every package that it depends on, found as Node finds them. Their neighbours
/// stay closed: one of them may be a link to a private project.
fn npm_packages(file: &Path) -> Vec<PathBuf> {
    let is_installed = |folder: &&Path| {
        let scoped = |parent: &&Path| parent.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"@"));
        let parent = folder.parent().filter(scoped).unwrap_or(folder).parent();
        parent.is_some_and(|parent| parent.ends_with("node_modules")) && folder.join("package.json").is_file()
    };
    let mut packages: Vec<PathBuf> = file.ancestors().find(is_installed).map(Path::to_owned).into_iter().collect();
    let mut visited = 0;
    while let Some(package) = packages.get(visited).filter(|_| visited < MAX_PACKAGES).cloned() {
        visited += 1;
        for name in dependencies(&package) {
            let candidates = package.ancestors().map(|folder| folder.join("node_modules").join(&name));
            let found = candidates.filter_map(|candidate| candidate.canonicalize().ok()).next();
            packages.extend(found.filter(|found| is_installed(&found.as_path()) && !packages.contains(found)));
        }
    }
    packages
}

fn dependencies(package: &Path) -> Vec<String> {
    let manifest = File::open(package.join("package.json")).ok();
    let manifest =
        manifest.and_then(|file| serde_json::from_reader(BufReader::new(file.take(MAX_MANIFEST_BYTES))).ok());
    let manifest: Value = manifest.unwrap_or_default();
    let lists = ["dependencies", "optionalDependencies", "peerDependencies"].map(|list| manifest[list].as_object());
    lists.into_iter().flatten().flat_map(|list| list.keys().cloned()).collect()
}

/// A virtual environment is known by the path through which its interpreter is started.
fn python_environment(program: &Path) -> Vec<PathBuf> {
    match program.ancestors().nth(2) {
        Some(root) if root.join("pyvenv.cfg").is_file() => vec![root.to_owned()],
        _ => Vec::new(),
    }
}

/// An interpreter that is installed under a prefix of its own keeps its library there.
fn standard_library(program: &Path) -> Vec<PathBuf> {
    let name = program.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let has_library = ["python", "ruby", "perl"].iter().any(|interpreter| name.starts_with(interpreter));
    let prefix = program.parent().filter(|folder| has_library && folder.ends_with("bin")).and_then(Path::parent);
    prefix.map(|prefix| prefix.join("lib")).into_iter().collect()
}
