//! What agents remember, and the tools that search it. An agent's memory is opened by its first use.

mod local;
mod provider;
mod roots;
mod tools;
mod transcripts;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use openclaw_memory::embed::{Embedder, Remote};
use openclaw_memory::{Found, Kind, Memory, Query, Root, SearchSettings, Setup, Transcripts};
use openclaw_protocol::WireError;
use provider::Provider;
pub use roots::Writable;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::app::App;
use crate::config::{Agent, Settings};
use crate::gate::Asker;
use crate::inbox::Profile;
use crate::redact;

/// Then its watcher and its vectors are let go.
const IDLE: Duration = Duration::from_secs(30 * 60);

pub const TOOLS: &[&dyn crate::tools::Toolset] = &[&tools::Tools];

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct MemorySettings {
    search: SearchSettings,
}

#[derive(Default)]
pub struct Memories(Mutex<HashMap<String, Open>>);

struct Open {
    handle: Handle,
    used_at: Instant,
    _stop: DropGuard,
}

/// All that an open memory depends on.
#[derive(PartialEq)]
struct Plan {
    agent: String,
    search: SearchSettings,
    workspace: PathBuf,
    index: PathBuf,
    roots: Vec<Root>,
    /// Or why the one that is configured cannot be used.
    provider: Result<Option<Provider>, String>,
}

#[derive(Clone)]
pub struct Handle {
    memory: Arc<Memory>,
    plan: Arc<Plan>,
}

/// Whether only the owner is party to this turn and its session, and no other agent has borrowed this one.
pub fn is_private(asker: &Asker) -> bool {
    asker.origin.profile() == Profile::Owner && !asker.session.key.is_room() && asker.session.setup.lent_to.is_empty()
}

fn search_settings(settings: &Settings, agent: &Agent) -> SearchSettings {
    let (config, own) = (&settings.config, &agent.entry);
    let layers = [&config.agents.defaults.memory_search, &config.memory.search, &own.memory_search, &own.memory.search];
    layers.into_iter().fold(SearchSettings::default(), |base, layer| layer.clone().over(base))
}

pub fn is_enabled(settings: &Settings, agent: &Agent) -> bool {
    search_settings(settings, agent).enabled != Some(false)
}

impl Plan {
    /// By the config alone: a session that works in another folder has its agent's memory all the same.
    fn of(settings: &Settings, id: &str) -> Result<Self, WireError> {
        let agent = settings.agent(id)?;
        if !is_enabled(settings, agent) {
            return Err(WireError::invalid(format!("memory.search.enabled is false for the agent {}", agent.id)));
        }
        let search = search_settings(settings, agent);
        Ok(Self {
            agent: agent.id.clone(),
            workspace: agent.workspace.clone(),
            index: settings.home.state.join("memory").join(format!("{}.db", agent.id)),
            roots: roots::of(settings, agent, &search),
            provider: provider::choose(settings, agent, &search),
            search,
        })
    }

    fn setup(&self, app: &Arc<App>) -> Setup {
        let embedder = self.provider.iter().flatten().next().map(|provider| -> Arc<dyn Embedder> {
            match provider {
                Provider::Remote(endpoint) => Arc::new(Remote::new(endpoint.clone())),
                Provider::Local(model) => Arc::new(local::Local::new(app, &self.agent, model.clone())),
            }
        });
        let transcripts = || -> Arc<dyn Transcripts> {
            Arc::new(transcripts::OfAgent { store: app.store.clone(), agent: self.agent.clone() })
        };
        Setup {
            index: self.index.clone(),
            roots: self.roots.clone(),
            read_file: read_note,
            transcripts: self.search.indexes(Kind::Sessions).then(transcripts),
            embedder,
            chunking: self.search.chunking(),
            ranking: self.search.ranking(),
        }
    }
}

/// As UTF-8, unless a byte order mark says otherwise.
fn read_note(fence: &Path, name: &Path, max_bytes: usize) -> std::io::Result<Option<String>> {
    let bytes = openclaw_node::read_bytes_beneath(fence, name, max_bytes)?;
    Ok(bytes.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
}

pub async fn open(app: &Arc<App>, agent: &str) -> Result<Handle> {
    let mut all = app.memory.0.lock().await;
    let (settings, agent) = (app.settings(), agent.to_owned());
    let plan = spawn_blocking(move || Plan::of(&settings, &agent)).await??;
    if let Some(open) = all.get_mut(&plan.agent).filter(|open| *open.handle.plan == plan) {
        open.used_at = Instant::now();
        return Ok(open.handle.clone());
    }
    close(&mut all, &plan.agent).await;

    let (handle, stop) =
        (Handle { memory: Memory::new(plan.setup(app)), plan: Arc::new(plan) }, CancellationToken::new());
    let open = Open { handle: handle.clone(), used_at: Instant::now(), _stop: stop.clone().drop_guard() };
    all.insert(handle.plan.agent.clone(), open);
    let (keeper, kept) = (app.clone(), handle.clone());
    app.spawn(async move {
        tokio::select! {
            () = stop.cancelled() => {}
            () = kept.memory.follow() => {}
            () = close_when_obsolete(&keeper, &kept) => {}
        }
    });
    Ok(handle)
}

async fn close(all: &mut HashMap<String, Open>, agent: &str) {
    if let Some(memory) = all.get(agent).map(|open| open.handle.memory.clone()) {
        let _ = spawn_blocking(move || memory.close()).await;
        all.remove(agent);
    }
}

async fn close_when_obsolete(app: &App, Handle { memory, plan }: &Handle) {
    let mut changes = app.settings_changes();
    loop {
        let (settings, id) = (changes.borrow_and_update().clone(), plan.agent.clone());
        let now = spawn_blocking(move || Plan::of(&settings, &id)).await;
        let mut all = app.memory.0.lock().await;
        let Some(open) = all.get(&plan.agent).filter(|open| Arc::ptr_eq(&open.handle.memory, memory)) else { return };
        // The table holds one handle and this task another.
        let is_idle = open.used_at.elapsed() >= IDLE && Arc::strong_count(memory) <= 2;
        if is_idle || !matches!(now, Ok(Ok(now)) if now == **plan) {
            return close(&mut all, &plan.agent).await;
        }
        drop(all);
        let _ = tokio::time::timeout(IDLE / 4, changes.changed()).await;
    }
}

impl Handle {
    /// OpenClaw's result of `memory.search`.
    pub async fn search(&self, app: &Arc<App>, query: Query) -> Result<Value> {
        anyhow::ensure!(!query.text.trim().is_empty(), WireError::invalid("query must be a non-empty string"));
        let is_score = query.min_score.is_none_or(|score| (0.0..=1.0).contains(&score));
        anyhow::ensure!(is_score, WireError::invalid("minScore must be a number from 0 to 1"));
        if query.kind == Some(Kind::Sessions) && !self.plan.search.indexes(Kind::Sessions) {
            return Err(
                WireError::invalid("transcripts are not indexed; add \"sessions\" to memory.search.sources").into()
            );
        }
        let Found { hits, is_hybrid, warning } =
            self.memory.search(Query { text: query.text.clone(), ..query }).await?;
        let mut found = json!({"searchMode": if is_hybrid { "hybrid" } else { "fts-only" }, "results": hits});
        let unusable = self.plan.provider.as_ref().err().map(|why| format!("Only keywords were searched: {why}"));
        if let Some(warning) = warning.or(unusable) {
            found["warning"] = json!(warning);
        }
        crate::plugins::memory::search(app, &self.plan.agent, &query, &mut found).await;
        redact::json(&mut found);
        Ok(found)
    }

    pub fn provider(&self) -> &str {
        self.plan.search.provider().unwrap_or("none")
    }

    pub async fn status(&self, probe: bool) -> Result<Value> {
        Ok(self.report(self.memory.status(probe).await?))
    }

    pub async fn index(&self, afresh: bool) -> Result<Value> {
        Ok(self.report(self.memory.index(afresh).await?))
    }

    fn report(&self, status: openclaw_memory::Status) -> Value {
        let Plan { agent, search, workspace, index, provider, .. } = &*self.plan;
        let sources: Vec<_> = [Kind::Memory, Kind::Sessions].into_iter().filter(|kind| search.indexes(*kind)).collect();
        let mut report = json!({
            "agentId": agent,
            "workspaceDir": workspace.to_string_lossy(),
            "dbPath": index.to_string_lossy(),
            "provider": self.provider(),
            "model": provider.iter().flatten().next().map(Provider::model),
            "sources": sources,
            "files": status.counts.files,
            "chunks": status.counts.chunks,
            "embedded": status.counts.embedded,
            "skipped": status.skipped,
            "warning": status.warning.as_ref().or(provider.as_ref().err()),
        });
        redact::json(&mut report);
        report
    }
}
