//! Where each folder of the source goes, and so what a path that leads into one becomes.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use crate::config::{Agent, Settings};
use crate::home::Home;

pub struct Moves {
    theirs: Home,
    pub workspaces: Vec<Workspace>,
    pub skills: (PathBuf, PathBuf),
}

pub struct Workspace {
    pub agent: String,
    pub from: PathBuf,
    /// `None` for a folder of the person's own, which is used where it is.
    pub to: Option<PathBuf>,
}

impl Moves {
    pub fn new(theirs: &Settings, home: &Home) -> Self {
        let mut workspaces: Vec<Workspace> = Vec::new();
        for agent in theirs.agents.values() {
            let is_default = agent == theirs.default_agent();
            let own = home.state.join(if is_default { "workspace".into() } else { format!("workspace-{}", agent.id) });
            let shared = theirs.config.agents.defaults.workspace.as_ref().filter(|_| is_default);
            let named = agent.entry.workspace.as_ref().or(agent.entry.runtime.folder()).or(shared);
            let (from, to) = match named.filter(|path| !path.trim().is_empty()) {
                None => (implied_workspace(theirs, agent), Some(own)),
                Some(path) => {
                    let from = locate(&theirs.home, path);
                    let earlier = workspaces.iter().find(|other| other.from == from).map(|other| other.to.clone());
                    let to = earlier.unwrap_or(from.starts_with(&theirs.home.state).then_some(own));
                    (from, to)
                }
            };
            workspaces.push(Workspace { agent: agent.id.clone(), from, to });
        }
        let skills = (theirs.home.state.join("skills"), home.state.join("skills"));
        Self { theirs: theirs.home.clone(), workspaces, skills }
    }

    /// Where a path in a workspace or among the skills is afterwards.
    pub fn moved(&self, path: &Path) -> Option<PathBuf> {
        let workspaces = self.workspaces.iter().filter_map(|it| Some((&it.from, it.to.as_ref()?)));
        let moves = workspaces.chain([(&self.skills.0, &self.skills.1)]);
        let fitting = moves.filter_map(|(from, to)| Some((path.strip_prefix(from).ok()?, to)));
        let (rest, to) = fitting.min_by_key(|(rest, _)| rest.components().count())?;
        Some(to.iter().chain(rest).collect())
    }

    /// Follows the moves in every string, also where a path is one word of a command or a prompt.
    pub fn rewrite(&self, value: &mut Value) {
        each_string(value, &|text| *text = self.rewrite_text(text));
    }

    pub fn rewrite_text(&self, text: &str) -> String {
        let ends_word = |letter: char| letter.is_whitespace() || "\"'`()<>,;:=|&".contains(letter);
        let pieces = text.split_inclusive(ends_word).map(|piece| {
            let word = piece.trim_end_matches(ends_word).trim_end_matches(['.', '/']);
            let moved = is_path(word).then(|| self.moved(&locate(&self.theirs, word))).flatten();
            moved.map_or_else(|| piece.to_owned(), |path| format!("{}{}", path.display(), &piece[word.len()..]))
        });
        pieces.collect()
    }
}

/// OpenClaw has had several places for a workspace that the config does not name.
fn implied_workspace(theirs: &Settings, agent: &Agent) -> PathBuf {
    let shared = theirs.config.agents.defaults.workspace.as_ref().filter(|path| !path.trim().is_empty());
    let nested = shared.map(|path| locate(&theirs.home, path).join(&agent.id));
    let beside = theirs.home.state.join(format!("workspace-{}", agent.id));
    let places = nested.into_iter().chain([agent.workspace.clone(), beside]);
    { places }.find(|place| place.is_dir()).unwrap_or_else(|| agent.workspace.clone())
}

pub fn is_path(text: &str) -> bool {
    ["/", "~/", "$HOME/", "${HOME}/"].iter().any(|start| text.starts_with(start))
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
