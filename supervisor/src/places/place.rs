//! One session's cell, whichever machine it is on.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use openclaw_node::service::wire::{self, Bytes, Consent, Read, Save};
use openclaw_node::{Cell, CellNetwork, CellSpec, ExecRequest, FileOp, Folders, RunOutput, RunState, head_and_tail};
use tokio::task::spawn_blocking;

use super::NodeRef;
use super::remote::{self, Remote};
use crate::agents::cell_spec;
use crate::app::App;
use crate::config::Agent;
use crate::gate::Hosts;
use crate::inbox::Profile;
use crate::store::sessions::Session;

const MAX_EXPLAINED_CHARS: usize = 64 * 1024;
/// Advice is not worth a wait.
const EXPLAIN_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub enum Place {
    Here(Cell),
    Node(Arc<Remote>),
}

/// Whom a place is for.
pub struct Tenant<'a> {
    pub app: &'a Arc<App>,
    pub session: &'a Session,
    pub agent: Agent,
    pub profile: Profile,
    /// Without it, nobody is asked about a host.
    pub hosts: Option<Arc<Hosts>>,
}

impl Tenant<'_> {
    /// The session's own place.
    pub async fn open(&self) -> Result<Place> {
        match self.agent.entry.node.as_deref().map(str::trim) {
            Some(selector) => Ok(Place::Node(Remote::open(self, &remote::node_of(self, selector).await?, true).await?)),
            None => self.open_here().await,
        }
    }

    /// A cell for single commands, in the node's default folder.
    pub async fn visit(&self, node_id: &str) -> Result<Place> {
        Ok(Place::Node(Remote::open(self, node_id, false).await?))
    }

    async fn open_here(&self) -> Result<Place> {
        let (settings, agent) = (self.app.settings(), &self.agent);
        if self.profile == Profile::Owner {
            self.session.setup.check_unmoved()?;
        }
        let network = self.hosts.clone().map_or(CellNetwork::Listed, |hosts| CellNetwork::Gated(hosts));
        let prepended =
            agent.entry.tools.exec.path_prepend.as_ref().or(settings.config.tools.exec.path_prepend.as_ref());
        let path_prepend = prepended.into_iter().flatten().map(PathBuf::from).collect();
        let (machine, subfolder) = (self.app.machine.clone(), self.subfolder());
        let (agent, profile, session) = (Agent::clone(agent), self.profile.clone(), Session::clone(self.session));
        // Finding the skills reads and copies files.
        let open = move || {
            let mut spec = CellSpec {
                main_session: session.key.is_main(),
                path_prepend,
                ..cell_spec(&settings, &agent, &profile, &session.uuid, network)
            };
            let borrowers = &session.setup.lent_to;
            if profile == Profile::Owner {
                spec.home.set_file_name(openclaw_node::home_name(borrowers));
            }
            let cell = machine.cell_at(spec, subfolder.as_deref())?;
            if borrowers.iter().all(|id| crate::skills::may_have_any(&settings, id)) {
                cell.add_variables(crate::skills::environment(&settings, &agent, &profile));
            }
            anyhow::Ok(Place::Here(cell))
        };
        spawn_blocking(open).await?
    }

    pub(super) fn subfolder(&self) -> Option<PathBuf> {
        self.session.setup.subfolder.clone().filter(|_| self.profile == Profile::Owner)
    }
}

impl Place {
    pub fn node(&self) -> Option<&NodeRef> {
        match self {
            Self::Here(_) => None,
            Self::Node(remote) => Some(&remote.node),
        }
    }

    /// The folder in which children start, on their machine.
    pub fn workspace(&self) -> &Path {
        match self {
            Self::Here(cell) => cell.workspace(),
            Self::Node(remote) => &remote.opened.folders.workspace,
        }
    }

    pub fn folders(&self) -> Folders {
        match self {
            Self::Here(cell) => cell.folders(),
            Self::Node(remote) => remote.opened.folders.clone(),
        }
    }

    pub async fn file(&self, op: FileOp) -> Result<String> {
        match self {
            Self::Here(cell) => Ok(cell.file(op).await?),
            Self::Node(remote) if matches!(op, FileOp::Read { .. }) => remote.ask(wire::FILE, op).await,
            Self::Node(remote) => remote.ask_once(wire::FILE, op).await,
        }
    }

    /// The first `max_bytes` of a file in the workspace. No link leads out of it.
    pub async fn read_bytes(&self, path: impl Into<PathBuf>, max_bytes: usize) -> Result<Option<Vec<u8>>> {
        let path = path.into();
        match self.clone() {
            Self::Here(cell) => Ok(spawn_blocking(move || cell.read_bytes(&path, max_bytes)).await??),
            Self::Node(remote) => {
                Ok(remote.ask::<Option<Bytes>>(wire::READ, Read { path, max_bytes }).await?.map(|bytes| bytes.0))
            }
        }
    }

    /// See [`Cell::save`].
    pub async fn save(&self, path: &Path, bytes: Vec<u8>) -> Result<PathBuf> {
        let path = path.to_owned();
        match self.clone() {
            Self::Here(cell) => Ok(spawn_blocking(move || cell.save(&path, bytes)).await??),
            Self::Node(remote) => remote.ask(wire::SAVE, Save::File { path, bytes: Bytes(bytes) }).await,
        }
    }

    /// See [`Cell::attach`].
    pub async fn attach(&self, index: usize, name: String, bytes: Vec<u8>) -> Result<PathBuf> {
        match self.clone() {
            Self::Here(cell) => Ok(spawn_blocking(move || cell.attach(index, &name, &bytes)).await??),
            Self::Node(remote) => remote.ask(wire::SAVE, Save::Attachment { index, name, bytes: Bytes(bytes) }).await,
        }
    }

    /// See [`Cell::explain`].
    pub async fn explain(&self, output: &str) -> Vec<String> {
        match self {
            Self::Here(cell) => cell.explain(output),
            Self::Node(remote) if !remote.is_connected() => Vec::new(),
            Self::Node(remote) => {
                let asked = remote.ask_once(wire::EXPLAIN, head_and_tail(output, MAX_EXPLAINED_CHARS));
                tokio::time::timeout(EXPLAIN_DEADLINE, asked).await.ok().and_then(Result::ok).unwrap_or_default()
            }
        }
    }

    /// Runs a command of the supervisor's own making, confined. A node's own rules hold for it.
    pub async fn run_own(&self, command: &str, workdir: Option<&Path>, timeout: Duration) -> Result<RunOutput> {
        let (command, workdir) = (command.to_owned(), workdir.map(Path::to_owned));
        let request = ExecRequest { command, workdir, timeout, ..ExecRequest::default() };
        match self {
            Self::Here(cell) => Ok(cell.run(&cell.prepare(request)?).await?),
            Self::Node(remote) => {
                let wire::Prepared { plan, ticket } = remote.ask(wire::PREPARE, request).await?;
                match super::runs::run_unrecorded(remote, &plan, &ticket, Consent::Standing).await? {
                    Some(RunState::Ended { result, .. }) => Ok(result),
                    Some(RunState::Failed { message }) => Err(anyhow!(message)),
                    _ => bail!("the node {} did not say how the command ended", remote.node.name),
                }
            }
        }
    }
}
