//! This machine: what is installed on it, and what no child may reach.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use openclaw_sandbox::Protection;
use openclaw_sandbox::egress::{Egress, ModelRoute};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::OnceCell;

use crate::paths::find_program;
use crate::profile::Installed;
use crate::{Cell, CellSpec, Error};

/// Under the user's home. No setting opens these.
const USER_KEYS: [&str; 2] = [".ssh", ".gnupg"];

/// Variables that hold a model's key even where no config names them.
pub const PROVIDER_KEYS: [&str; 16] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_OAUTH_TOKEN",
    "AZURE_OPENAI_API_KEY",
    "CEREBRAS_API_KEY",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CODEX_API_KEY",
    "DEEPSEEK_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "TOGETHER_API_KEY",
    "XAI_API_KEY",
];

/// Not `Debug`, as the environment holds secrets.
#[derive(Clone, Default)]
pub struct MachineSetup {
    /// Binds a [`Plan`](crate::Plan) to this machine, so it must stay the same across restarts.
    pub name: String,
    pub user_home: PathBuf,
    /// The user's own environment. `PATH` and the toolchains' variables are read from it, and elevated commands get it.
    pub environment: BTreeMap<String, String>,
    /// Absolute paths: the state folder, config files, secret files. A cell's own folders may lie inside one of these;
    /// nothing that a setting or a command asks for may. `~/.ssh`, `~/.gnupg` and our binary need no entry.
    pub protected: Vec<PathBuf>,
    /// Variables that hold our secrets. `OPENCLAW_*` and the usual provider keys need no entry.
    pub secret_variables: Vec<String>,
    pub gateway_port: Option<u16>,
}

/// A handle to this machine.
#[derive(Clone)]
pub struct Machine(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub name: String,
    pub user_home: PathBuf,
    pub user_path: Vec<PathBuf>,
    pub environment: BTreeMap<String, String>,
    pub gateway_port: Option<u16>,
    pub egress: Egress,
    /// The git config that gives a child the user's name.
    pub git_identity: OnceCell<String>,
    pub roster: crate::roster::Roster,
    secrets: Mutex<Secrets>,
    installed: OnceLock<Installed>,
}

#[derive(Default)]
struct Secrets {
    paths: BTreeSet<PathBuf>,
    variables: BTreeSet<String>,
}

impl Machine {
    /// Touches nothing: toolchains are looked for when the first cell is made.
    pub fn new(setup: MachineSetup) -> Self {
        let MachineSetup { name, user_home, environment, protected, secret_variables, gateway_port } = setup;
        // A relative entry would make a name mean different programs in different folders.
        let user_path = environment.get("PATH").into_iter().flat_map(std::env::split_paths);
        let machine = Self(Arc::new(Shared {
            name,
            user_path: user_path.filter(|folder| folder.is_absolute()).collect(),
            user_home,
            environment,
            gateway_port,
            egress: Egress::new(gateway_port),
            git_identity: OnceCell::new(),
            roster: Default::default(),
            secrets: Mutex::default(),
            installed: OnceLock::new(),
        }));
        machine.protect(machine.0.user_keys().into_iter().chain(protected), secret_variables);
        machine
    }

    /// Adds to [`MachineSetup::protected`] and [`MachineSetup::secret_variables`], for every child started from now on.
    pub fn protect(&self, paths: impl IntoIterator<Item = PathBuf>, variables: impl IntoIterator<Item = String>) {
        let mut secrets = self.0.secrets();
        secrets.paths.extend(paths);
        secrets.variables.extend(variables);
    }

    /// What this kernel enforces. The first call blocks for some milliseconds.
    pub fn protection(&self) -> Protection {
        openclaw_sandbox::probe()
    }

    /// Where [`Cell::launch`] would find the program `name`: on the user's `PATH`, or where toolchains usually put theirs.
    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        find_program(name, &self.0.user_path).or_else(|| find_program(name, &self.0.installed().program_folders))
    }

    /// Makes the cell's folders, and refuses settings that would expose something protected.
    pub fn cell(&self, spec: CellSpec) -> Result<Cell, Error> {
        self.cell_at(spec, None)
    }

    /// Like [`cell`](Self::cell), with children that start in `subfolder` of the workspace. The sandbox is the same.
    pub fn cell_at(&self, spec: CellSpec, subfolder: Option<&Path>) -> Result<Cell, Error> {
        Cell::new(self.clone(), spec, subfolder, Vec::new())
    }

    /// Serves `route` on one connection, for an agent on another machine.
    pub async fn serve_model(&self, route: &ModelRoute, connection: impl AsyncRead + AsyncWrite + Unpin) {
        self.0.egress.serve_model(route, connection).await
    }
}

impl Shared {
    fn secrets(&self) -> MutexGuard<'_, Secrets> {
        self.secrets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn user_keys(&self) -> Vec<PathBuf> {
        USER_KEYS.iter().map(|name| self.user_home.join(name)).collect()
    }

    pub fn protected(&self) -> Vec<PathBuf> {
        self.secrets().paths.iter().cloned().collect()
    }

    pub fn installed(&self) -> &Installed {
        self.installed.get_or_init(|| Installed::discover(&self.user_home, &self.user_path, &self.environment))
    }

    /// The user's environment without our secrets.
    pub fn user_environment(&self) -> BTreeMap<String, String> {
        let secrets = self.secrets();
        let mut environment = self.environment.clone();
        environment.retain(|name, _| {
            !(name.starts_with("OPENCLAW_")
                || PROVIDER_KEYS.contains(&name.as_str())
                || secrets.variables.contains(name))
        });
        environment
    }
}
