//! Each agent's settings, with the defaults filled in.

use std::path::PathBuf;

use anyhow::Result;
use indexmap::IndexMap;
use openclaw_node::SandboxSettings;

use super::document::Document;
use super::{AgentEntry, Config, KeyPath};
use crate::home::Home;

#[derive(Debug, Clone, PartialEq)]
pub struct Agent {
    pub id: String,
    pub workspace: PathBuf,
    pub model: Option<String>,
    pub fallbacks: Vec<String>,
    pub sandbox: SandboxSettings,
    /// Its own entry, and where that stands.
    pub entry: AgentEntry,
    pub path: KeyPath,
}

/// The default agent comes first: the one marked so, else `main`, else the first in the file.
pub fn resolve(config: &Config, home: &Home, document: &Document) -> Result<IndexMap<String, Agent>> {
    let agents = &config.agents;
    let named = agents.entries.iter().map(|(id, entry)| (Some(id), entry, KeyPath::dotted("agents.entries").child(id)));
    let listed =
        (0..).zip(&agents.list).map(|(at, entry)| (entry.id.as_ref(), entry, KeyPath::dotted("agents.list").child(at)));
    let mut entries = IndexMap::new();
    for (id, entry, path) in named.chain(listed) {
        let id = id.map(|id| id.trim().to_ascii_lowercase()).filter(|id| is_id(id));
        let id = id.ok_or_else(|| document.error(&path, "expected an id of up to 64 letters, digits, - and _"))?;
        if entries.insert(id.clone(), (entry.clone(), path.clone())).is_some() {
            return Err(document.error(&path, format!("there is already an agent \"{id}\"")));
        }
    }
    if entries.is_empty() {
        entries.insert("main".to_owned(), (AgentEntry::default(), KeyPath::dotted("agents.defaults")));
    }
    let default = entries.values().position(|(entry, _)| entry.default).or(entries.get_index_of("main"));
    entries.move_index(default.unwrap_or(0), 0);

    let defaults = &agents.defaults;
    let resolved = entries.into_iter().enumerate().map(|(at, (id, (entry, path)))| {
        // Others never get a folder inside the default workspace, where the default agent could reach it.
        let configured =
            entry.workspace.as_ref().or(entry.runtime.folder()).or(defaults.workspace.as_ref().filter(|_| at == 0));
        let ours = || home.state.join(if at == 0 { "workspace".to_owned() } else { format!("workspace-{id}") });
        let own_model = entry.runtime.model(&id).or(entry.model.primary.clone());
        // An agent with a model of its own has only the fallbacks that it lists.
        let inherited = defaults.model.fallbacks.as_ref().filter(|_| own_model.is_none());
        let agent = Agent {
            workspace: configured
                .map(|path| path.trim())
                .filter(|path| !path.is_empty())
                .map_or_else(ours, |path| home.resolve(path)),
            model: own_model.or(defaults.model.primary.clone()),
            fallbacks: entry.model.fallbacks.as_ref().or(inherited).cloned().unwrap_or_default(),
            sandbox: SandboxSettings::merged(&defaults.sandbox, &entry.sandbox),
            id: id.clone(),
            entry,
            path,
        };
        (id, agent)
    });
    Ok(resolved.collect())
}

fn is_id(id: &str) -> bool {
    (1..=64).contains(&id.len())
        && id.chars().all(|letter| letter.is_ascii_alphanumeric() || matches!(letter, '-' | '_'))
}
