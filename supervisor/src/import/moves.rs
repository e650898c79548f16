//! Where each folder of the source goes, and so what a path that leads into one becomes.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::paths::{each_string, locate, replace_paths};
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
        replace_paths(text, |word| self.moved(&locate(&self.theirs, word)))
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
