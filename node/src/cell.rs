//! One session's sandbox, and the one place where a child is started in it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use openclaw_policies::Resolver;
use openclaw_sandbox::{Confinement, Launch, Network, NetworkGuard, Profile, Stdio};
use serde::{Deserialize, Serialize};

use crate::network::{Link, Refusals};
use crate::paths::{absolute, find_program, follow, within};
use crate::profile::{self, Grant, Layout};
use crate::{CellNetwork, Error, Machine, NetworkFallback, SandboxSettings};

/// All paths are absolute. The folders are made if they are missing, and none of them may lie inside another.
#[derive(Clone)]
pub struct CellSpec {
    /// Whose it is, in the list of what is running: a session's id, or words.
    pub name: String,
    /// The agent's workspace, or a guest's scratch folder.
    pub workspace: PathBuf,
    /// The child's `HOME`, shared by an agent's sessions. With `workspaceAccess: "none"` the scratch folder is made
    /// beside it.
    pub home: PathBuf,
    /// This session's own, for a CLI's files.
    pub state: PathBuf,
    /// The child's `TMPDIR`. If the path is too long to hold a socket, the child gets a short link to it.
    pub temp: PathBuf,
    /// Held while an agent process lives. Outside the folders above.
    pub lane_lock: Option<PathBuf>,
    pub settings: SandboxSettings,
    /// Whether this is the agent's main session, which `mode: "non-main"` spares.
    pub main_session: bool,
    /// To read, such as skills. Unlike `settings.read`, these may lie inside a protected folder.
    pub read: Vec<PathBuf>,
    /// Kept out of reach, except one that is this cell's workspace too. For a guest, list the agent's own as well.
    pub other_workspaces: Vec<PathBuf>,
    /// Put in front of `PATH`, and made readable.
    pub path_prepend: Vec<PathBuf>,
    pub network: CellNetwork,
}

/// The folder that is an agent's `HOME` while it works for the agents in `lent_to`, who may not see its own.
pub fn home_name(lent_to: &[String]) -> String {
    if lent_to.is_empty() { "home".to_owned() } else { format!("home-for-{}", lent_to.join("+")) }
}

/// A cell's folders, for a caller who may be on another machine.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Folders {
    /// See [`Cell::workspace`].
    pub workspace: PathBuf,
    pub home: PathBuf,
    pub state: PathBuf,
    pub skills: Vec<PathBuf>,
    /// What the settings open.
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// All that a child of this cell or another can change, each both as it was named and as it really is.
    pub writable: Vec<PathBuf>,
}

impl Folders {
    /// See [`Cell::absolute`].
    pub fn absolute(&self, path: impl AsRef<Path>) -> PathBuf {
        absolute(path.as_ref(), &self.home, &self.workspace)
    }
}

/// A handle to one session's sandbox. It holds no process or socket by itself.
#[derive(Clone)]
pub struct Cell(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub machine: Machine,
    pub spec: CellSpec,
    pub layout: Layout,
    /// The workspace, or a folder in it.
    start: PathBuf,
    /// Since the last [`Cell::explain`], of agent processes.
    pub refusals: Refusals,
    pub variables: OnceLock<BTreeMap<String, String>>,
    /// Real paths of the folders that other cells can write.
    pub shared: Vec<PathBuf>,
}

/// A child to start inside the sandbox.
pub(crate) struct Start<'a> {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    /// Wins over the cell's own variables.
    pub env: &'a BTreeMap<String, String>,
    pub cwd: &'a Path,
    pub grants: Vec<Grant>,
    /// `None` is no network at all.
    pub link: Option<&'a Link>,
    pub stdio: Stdio,
    pub lane_lock: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// An agent or a command, whose servers are published.
    Worker,
    Companion,
    Browser,
    Messages,
}

impl Cell {
    pub(crate) fn new(
        machine: Machine,
        spec: CellSpec,
        subfolder: Option<&Path>,
        shared: Vec<PathBuf>,
    ) -> Result<Self, Error> {
        if let Some(port) = spec.settings.ports.iter().find(|port| machine.0.gateway_port == Some(port.get())) {
            let problem = format!("{port} is the gateway's own port; publish another");
            return Err(Error::Setting { setting: "`sandbox.ports`", problem });
        }
        let layout = Layout::new(&machine, &spec, &shared)?;
        let start = layout.workspace.join(subfolder.unwrap_or("".as_ref()));
        let start = start.canonicalize().map_err(Error::at("find", &start))?;
        if !start.starts_with(&layout.workspace) {
            return Err(Error::Request(format!("{} lies outside the workspace", start.display())));
        }
        let (refusals, variables) = Default::default();
        let cell = Self(Arc::new(Shared { machine, spec, layout, start, refusals, variables, shared }));
        cell.check(Vec::new())?;
        Ok(cell)
    }

    /// The real path of the folder in which children start: the workspace, or the scratch folder in its place.
    pub fn workspace(&self) -> &Path {
        &self.0.start
    }

    /// A path from a tool call as the cell's shell would take it: `~` is the private home, and a relative path starts
    /// at the workspace. Links are not followed.
    pub fn absolute(&self, path: impl AsRef<Path>) -> PathBuf {
        absolute(path.as_ref(), &self.0.layout.home, self.workspace())
    }

    pub fn folders(&self) -> Folders {
        let Shared { machine, spec, layout, start, .. } = &*self.0;
        let of_user =
            |paths: &[PathBuf]| paths.iter().map(|path| absolute(path, &machine.0.user_home, start)).collect();
        Folders {
            workspace: start.clone(),
            home: layout.home.clone(),
            state: spec.state.clone(),
            skills: spec.read.clone(),
            read: of_user(&spec.settings.read),
            write: of_user(&spec.settings.write),
            writable: layout.untrusted.clone(),
        }
    }

    /// Gives every child these variables, where it has none of that name. Only the first call counts.
    pub fn add_variables(&self, variables: BTreeMap<String, String>) {
        self.0.variables.get_or_init(|| variables);
    }

    /// The policy's view of this cell: its `PATH` and its writable folders.
    pub fn resolver(&self) -> &(dyn Resolver + Send + Sync) {
        &*self.0
    }

    /// Refuses what [`start`](Self::start) would refuse of these grants.
    pub(crate) fn check(&self, grants: Vec<Grant>) -> Result<(), Error> {
        self.profile(&grants)?.check().map_err(|error| self.0.layout.blame(error, &grants))
    }

    fn profile(&self, grants: &[Grant]) -> Result<Profile, Error> {
        Ok(Profile { shared: self.0.shared.clone(), ..self.0.layout.profile(&self.0.machine, grants)? })
    }

    pub(crate) async fn start(&self, start: Start<'_>) -> Result<openclaw_sandbox::Child, Error> {
        self.start_as(start, Role::Worker).await
    }

    pub(crate) async fn start_browser(&self, start: Start<'_>) -> Result<openclaw_sandbox::Child, Error> {
        self.start_as(start, Role::Browser).await
    }

    pub(crate) async fn start_as(&self, start: Start<'_>, role: Role) -> Result<openclaw_sandbox::Child, Error> {
        let layout = &self.0.layout;
        let Start { program, args, env, cwd, grants, link, stdio, lane_lock } = start;
        let confinement = self.confinement(
            Profile { browser: role == Role::Browser, messages: role == Role::Messages, ..self.profile(&grants)? },
            link,
        )?;
        let added = self.0.variables.get().into_iter().flatten();
        let mut variables: Vec<_> = added.map(|(name, value)| (name.into(), value.into())).collect();
        variables.extend(profile::environment(self).await?);
        variables.extend(link.into_iter().flat_map(Link::variables));
        variables.extend(env.iter().map(|(name, value)| (name.into(), value.into())));
        let launch = Launch { program, args, env: variables, cwd: cwd.into(), confinement, stdio, lane_lock };
        let child = openclaw_sandbox::spawn(launch).await.map_err(|error| layout.blame(error, &grants))?;
        if let Some((link, namespace)) = link.zip(child.namespace()) {
            link.proxy.attach(namespace, &if role == Role::Worker { self.published_ports() } else { Vec::new() });
        }
        Ok(child)
    }

    fn published_ports(&self) -> Vec<u16> {
        self.0.spec.settings.ports.iter().filter(|_| !self.is_guest()).map(|port| port.get()).collect()
    }

    fn confinement(&self, profile: Profile, link: Option<&Link>) -> Result<Confinement, Error> {
        let settings = &self.0.spec.settings;
        let ceiling = settings.ceiling.unwrap_or_default();
        let (fallback, may_be_unconfined) = (settings.network_fallback.unwrap_or_default(), settings.allow_unconfined);
        let protection = openclaw_sandbox::try_probe()?.under(ceiling);
        if !protection.confines && may_be_unconfined == Some(true) {
            return Ok(Confinement::Unconfined);
        }
        let network = match (link, protection.network, fallback) {
            (None, ..) => Network::None,
            (Some(_), NetworkGuard::PortOnly, NetworkFallback::Refuse) => {
                let problem = "this machine can limit a program's network only by port, and the setting is \"refuse\". \
                               Allow user namespaces, or set it to \"ports\"";
                return Err(Error::Setting { setting: "`sandbox.networkFallback`", problem: problem.to_owned() });
            }
            (Some(_), NetworkGuard::Unavailable, NetworkFallback::Open) => Network::Open,
            (Some(link), ..) => Network::Proxied { door: link.door(), publish: self.published_ports() },
        };
        Ok(Confinement::Confined(Profile { network, limits: settings.limits.in_force(), ceiling, ..profile }))
    }

    pub(crate) fn is_guest(&self) -> bool {
        matches!(self.0.spec.network, CellNetwork::ModelOnly)
    }
}

impl Resolver for Shared {
    fn find_program(&self, name: &str) -> Option<PathBuf> {
        find_program(name, &self.layout.path)
    }

    fn canonical(&self, path: &Path) -> Option<PathBuf> {
        follow(path).ok().map(|followed| followed.real)
    }

    fn is_agent_writable(&self, path: &Path) -> bool {
        within(path, &self.layout.untrusted)
    }
}
