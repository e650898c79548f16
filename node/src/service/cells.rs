//! Makes the cell that a session asks for, inside the node's roots and with the node's own sandbox.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use openclaw_protocol::node::NodeError;
use parking_lot::Mutex;

use super::ceiling::real_roots;
use super::wire::Order;
use super::{Service, blocking, failed};
use crate::daemon::{Host, NodeConfig};
use crate::paths::{absolute, children, follow, within};
use crate::{Cell, CellNetwork, CellSpec, Error, LimitSettings, SandboxSettings, WorkspaceAccess};

const MAX_KEPT: usize = 32;
/// No supervisor tells us when it has forgotten a session.
const SESSION_LIFE: Duration = Duration::from_secs(90 * 24 * 3600);

/// The latest last, each with the settings that it was made from.
#[derive(Default)]
pub(super) struct Cells(Mutex<VecDeque<(Order, Arc<NodeConfig>, Cell)>>);

impl Order {
    /// For a command that belongs to no session of ours.
    pub(super) fn direct(agent: Option<&str>) -> Self {
        let agent = agent.filter(|id| is_plain(id)).unwrap_or("main").to_owned();
        Self {
            session: format!("direct-{agent}"),
            agent,
            guest: None,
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
        let kept = {
            let mut kept = self.cells.0.lock();
            kept.retain(|(_, made_from, _)| Arc::ptr_eq(made_from, &config));
            kept.iter().position(|(known, ..)| known == order).and_then(|at| kept.remove(at))
        };
        let cell = match kept.filter(|(.., cell)| cell.workspace().is_dir()) {
            Some((.., cell)) => cell,
            None => {
                let gate = CellNetwork::Gated(self.line.gate(self.host.clone(), order));
                let (host, config, order) = (self.host.clone(), config.clone(), order.clone());
                blocking(move || make(&host, &config, &order, gate)).await?
            }
        };
        let mut kept = self.cells.0.lock();
        kept.push_back((order.clone(), config, cell.clone()));
        if kept.len() > MAX_KEPT {
            kept.pop_front();
        }
        Ok(cell)
    }
}

fn make(host: &Host, config: &NodeConfig, order: &Order, network: CellNetwork) -> Result<Cell, NodeError> {
    if ![&order.agent, &order.session].into_iter().chain(&order.guest).all(|name| is_plain(name)) {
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
            (workspace, agent.join("home"), network, Vec::new())
        }
    };
    let private = session.join(order.guest.as_deref().unwrap_or("owner"));
    let spec = CellSpec {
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
    let cell = Cell::new(host.machine.clone(), spec, order.subfolder.as_deref(), roots)?;
    File::open(&session).and_then(|folder| folder.set_modified(SystemTime::now())).map_err(failed)?;
    Ok(cell)
}

fn workspace(host: &Host, config: &NodeConfig, asked: Option<&Path>, roots: &[PathBuf]) -> Result<PathBuf, NodeError> {
    let first = config.roots.first().ok_or_else(|| failed("the node has no `roots`"))?;
    let named = absolute(asked.unwrap_or(first), &host.user_home, first);
    let real = follow(&named).map_err(Error::at("resolve", &named))?.real;
    if within(&real, roots) {
        return Ok(real);
    }
    Err(NodeError::invalid(format!(
        "the workspace {} is outside the node's roots; its owner can add it to `roots` in node.json5",
        named.display()
    )))
}

/// Whether it can name a folder, and only that one.
pub(super) fn is_plain(name: &str) -> bool {
    (1..=100).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// Removes the folders of sessions that have long been unused. Blocks.
pub(super) fn prune_sessions(state: &Path) {
    let is_old = |folder: &PathBuf| {
        let used = folder.metadata().and_then(|found| found.modified());
        used.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > SESSION_LIFE))
    };
    for folder in children(&state.join("sessions")).filter(is_old) {
        if let Err(error) = fs::remove_dir_all(&folder) {
            tracing::warn!("cannot remove {}: {error}", folder.display());
        }
    }
}
