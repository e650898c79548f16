//! Where an agent's notes are, and the folder that each may not lead out of.

use std::path::{Component, Path, PathBuf};

use openclaw_memory::{Kind, Root, SearchSettings};

use crate::config::{Agent, Settings};

const IN_WORKSPACE: [&str; 4] = ["MEMORY.md", "memory.md", "USER.md", "memory"];
const MAX_LINKS: usize = 40;

pub fn of(settings: &Settings, agent: &Agent, search: &SearchSettings) -> Vec<Root> {
    if !search.indexes(Kind::Memory) {
        return Vec::new();
    }
    let own = IN_WORKSPACE.map(|name| Root {
        path: agent.workspace.join(name),
        name: name.to_owned(),
        fence: agent.workspace.clone(),
        pattern: None,
        is_expected: false,
    });
    let writable = Writable::new(settings, agent);
    let extra = search.extra_paths.iter().filter(|extra| !extra.path.trim().is_empty()).map(|extra| {
        let written = extra.path.trim();
        let named = tidy(&if written.starts_with('~') {
            settings.home.resolve(written)
        } else {
            agent.workspace.join(written)
        });
        let (path, fence) = writable.locate(&named);
        let is_file = path.is_file() || !path.exists() && path.extension().is_some();
        Root {
            name: named.strip_prefix(&agent.workspace).unwrap_or(&named).to_string_lossy().into_owned(),
            fence: fence.unwrap_or_else(|| path.parent().filter(|_| is_file).unwrap_or(&path).to_owned()),
            path,
            pattern: extra.pattern.clone(),
            is_expected: true,
        }
    });
    own.into_iter().chain(extra).collect()
}

/// The real paths of the folders in which an agent can plant a link.
pub struct Writable(Vec<PathBuf>);

impl Writable {
    /// `agent` may have a session's workspace in place of its own.
    pub fn new(settings: &Settings, agent: &Agent) -> Self {
        let folders = settings.agents.values().chain([agent]).flat_map(|agent| {
            let opened = agent.sandbox.write.iter().map(|path| settings.home.resolve(&path.to_string_lossy()));
            opened.chain([agent.workspace.clone()])
        });
        Self(folders.map(|folder| folder.canonicalize().unwrap_or(folder)).collect())
    }

    /// Follows the links in `path` that are the user's own, up to the first folder that an agent can write. Returns
    /// the path so far resolved, and that folder if there is one.
    pub fn locate(&self, path: &Path) -> (PathBuf, Option<PathBuf>) {
        let (mut real, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
        loop {
            let mut parts = rest.components();
            let Some(part) = parts.next() else { return (real, None) };
            real = tidy(&real.join(part));
            rest = match real.read_link().ok().filter(|_| links < MAX_LINKS) {
                Some(target) => {
                    real.pop();
                    links += 1;
                    target.join(parts.as_path())
                }
                None if self.0.contains(&real) => return (real.components().chain(parts).collect(), Some(real)),
                None => parts.as_path().to_owned(),
            };
        }
    }
}

fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidy, part| {
        match part {
            Component::ParentDir => _ = tidy.pop(),
            part => tidy.push(part),
        }
        tidy
    })
}
