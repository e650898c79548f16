//! Makes the cell that a session asks for, inside the node's roots and with the node's own sandbox.

use std::collections::VecDeque;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use cap_std::fs::Dir;
use openclaw_protocol::node::NodeError;
use parking_lot::Mutex;

use super::audit::refuse;
use super::ceiling::real_roots;
use super::wire::Order;
use super::{Service, blocking, failed};
use crate::daemon::{Host, NodeConfig};
use crate::paths::{absolute, children, follow, within};
use crate::{
    Cell, CellNetwork, CellSpec, Error, LimitSettings, SandboxSettings, WorkspaceAccess, home_name, remove_beneath,
};

const MAX_KEPT: usize = 32;
/// No supervisor tells us when it has forgotten a session.
const SESSION_LIFE: Duration = Duration::from_secs(90 * 24 * 3600);
/// How often a session's folder is marked as used, and the unused ones are looked for.
const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub(super) struct Cells {
    /// The latest last.
    kept: Mutex<VecDeque<Kept>>,
    pruned_at: Mutex<Option<Instant>>,
}

struct Kept {
    order: Order,
    cell: Cell,
    made_from: Arc<NodeConfig>,
    made_at: Instant,
}

impl Order {
    /// For a command that belongs to no session of ours.
    pub(super) fn direct(agent: Option<&str>) -> Self {
        let agent = agent.filter(|id| is_plain(id)).unwrap_or("main").to_owned();
        Self {
            session: format!("direct-{agent}"),
            agent,
            guest: None,
            lent_to: Vec::new(),
            workspace: None,
            subfolder: None,
            access: WorkspaceAccess::Rw,
            limits: LimitSettings::default(),
        }
    }
}

impl Service {
    pub(super) async fn cell(&self, order: &Order) -> Result<Cell, NodeError> {
        let config = self.host.config();
        let known = {
            let mut kept = self.cells.kept.lock();
            kept.retain(|one| Arc::ptr_eq(&one.made_from, &config) && one.made_at.elapsed() < DAY);
            kept.iter().position(|one| one.order == *order).and_then(|at| kept.remove(at))
        };
        let one = match known.filter(|one| one.cell.workspace().is_dir() && one.cell.0.spec.temp.is_dir()) {
            Some(one) => one,
            None => self.make_anew(order.clone(), config).await?,
        };
        let (cell, mut kept) = (one.cell.clone(), self.cells.kept.lock());
        kept.push_back(one);
        if kept.len() > MAX_KEPT {
            kept.pop_front();
        }
        Ok(cell)
    }

    async fn make_anew(&self, order: Order, config: Arc<NodeConfig>) -> Result<Kept, NodeError> {
        let (host, gate) = (self.host.clone(), CellNetwork::Gated(self.line.gate(self.host.clone(), &order)));
        let made = blocking(move || {
            let cell = make(&host, &config, &order, gate)?;
            Ok(Kept { order, cell, made_from: config, made_at: Instant::now() })
        });
        let made = made.await;
        let mut pruned_at = self.cells.pruned_at.lock();
        if pruned_at.is_none_or(|at| at.elapsed() >= DAY) {
            *pruned_at = Some(Instant::now());
            let sessions = self.host.state.join("sessions");
            tokio::task::spawn_blocking(move || prune_sessions(&sessions));
        }
        made
    }
}

fn make(host: &Host, config: &NodeConfig, order: &Order, network: CellNetwork) -> Result<Cell, NodeError> {
    if ![&order.agent, &order.session].into_iter().chain(&order.guest).chain(&order.lent_to).all(|name| is_plain(name))
    {
        return Err(NodeError::invalid("an agent, a session and a guest are named by letters, digits, - and _"));
    }
    let (own, roots) = (&config.sandbox, real_roots(&config.roots));
    let access = own.workspace_access(true).min(order.access);
    let mut settings = SandboxSettings {
        mode: None,
        workspace_access: Some(access),
        limits: own.limits.lowered_to(order.limits),
        ..own.clone()
    };
    let (agent, session) =
        (host.state.join("agents").join(&order.agent), host.state.join("sessions").join(&order.session));
    let (workspace, home, network, other_workspaces) = match &order.guest {
        Some(name) => {
            (settings.read, settings.write) = (Vec::new(), Vec::new());
            let folder = agent.join("guests").join(name);
            (folder.join("scratch"), folder.join("home"), CellNetwork::ModelOnly, roots.clone())
        }
        None => {
            let workspace = workspace(host, config, order.workspace.as_deref(), &roots)?;
            let others = roots.iter().filter(|root| order.workspace.is_none() && **root != workspace && root.is_dir());
            match access {
                WorkspaceAccess::Rw => settings.write.extend(others.cloned()),
                WorkspaceAccess::Ro => settings.read.extend(others.cloned()),
                WorkspaceAccess::None => {}
            }
            (workspace, agent.join(home_name(&order.lent_to)), network, Vec::new())
        }
    };
    let private = session.join(order.guest.as_deref().unwrap_or("owner"));
    let spec = CellSpec {
        name: order.session.clone(),
        workspace,
        home,
        state: private.join("state"),
        temp: private.join("tmp"),
        lane_lock: Some(session.join("lane.lock")),
        settings,
        main_session: true,
        read: Vec::new(),
        other_workspaces,
        path_prepend: config.exec.path_prepend.iter().flatten().map(PathBuf::from).collect(),
        network,
    };
    let opened = own.write.iter().filter_map(|path| follow(&absolute(path, &host.user_home, "/".as_ref())).ok());
    let shared = roots.iter().cloned().chain(opened.map(|way| way.real)).collect();
    let checked = Some(spec.workspace.clone()).filter(|path| within(path, &roots) && access != WorkspaceAccess::None);
    let cell = Cell::new(host.machine.clone(), spec, order.subfolder.as_deref(), shared)?;
    // Another cell's command can make it a link at any moment, and the cell goes by what it found.
    if let Some(checked) = checked.filter(|checked| *checked != cell.0.layout.workspace) {
        return Err(outside_the_roots(host, &checked));
    }
    File::open(&session).and_then(|folder| folder.set_modified(SystemTime::now())).map_err(failed)?;
    Ok(cell)
}

/// Its real path. It is made if it is missing and the node's settings let commands write.
fn workspace(host: &Host, config: &NodeConfig, asked: Option<&Path>, roots: &[PathBuf]) -> Result<PathBuf, NodeError> {
    let first = config.roots.first().ok_or_else(|| failed("the node has no `roots`"))?;
    let named = absolute(asked.unwrap_or(first), &host.user_home, first);
    let real = follow(&named).map_err(Error::at("resolve", &named))?.real;
    let found = roots.iter().find_map(|root| Some((root, real.strip_prefix(root).ok()?)));
    let (root, inside) = found.ok_or_else(|| outside_the_roots(host, &named))?;
    if config.sandbox.workspace_access(true) == WorkspaceAccess::Rw && !real.is_dir() {
        let root = Dir::open_ambient_dir(root, cap_std::ambient_authority());
        root.and_then(|root| root.create_dir_all(inside)).map_err(Error::at("make", &real))?;
    }
    Ok(real)
}

fn outside_the_roots(host: &Host, workspace: &Path) -> NodeError {
    let workspace = workspace.display().to_string();
    let reason =
        format!("the workspace {workspace} is outside the node's roots; its owner can add it to `roots` in node.json5");
    refuse(host, "workspace", &workspace, &reason)
}

/// Whether it can name a folder, and only that one.
pub(super) fn is_plain(name: &str) -> bool {
    (1..=100).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// Removes the folders of sessions that have long been unused. Blocks.
fn prune_sessions(sessions: &Path) {
    let is_old = |folder: &PathBuf| {
        let used = folder.metadata().and_then(|found| found.modified());
        used.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > SESSION_LIFE))
    };
    for folder in children(sessions).filter(is_old) {
        if let Err(error) = remove_beneath(sessions, folder.file_name().unwrap_or_default()) {
            tracing::warn!("cannot remove {}: {error}", folder.display());
        }
    }
}
