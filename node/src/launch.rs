//! Starting an agent's own process.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use openclaw_sandbox::{Ending, Stdio};
use serde::{Deserialize, Serialize};
use tokio::net::unix::pipe;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::cell::{Role, Start};
use crate::files::refresh;
use crate::network::{Link, Password};
use crate::paths::{absolute, is_program};
use crate::profile::{Grant, needs_of, search_path};
use crate::{Cell, Error, FreshFile, ModelAccess, TreeKind};

/// In the arguments and variables of a launch with [`Concession::OpenProxy`], stands for its proxy's port.
pub const PROXY_PORT: &str = "{proxy-port}";
const PROGRAM: &str = "the agent's `command`";
const LANE_DEADLINE: Duration = Duration::from_secs(10);
const TERMINAL_VARIABLES: [&str; 2] = ["TERM", "COLORTERM"];

/// What a chat platform's client cannot work without, and no agent gets.
#[derive(Clone, Copy, PartialEq)]
pub enum Concession {
    /// A proxy that asks for no password.
    OpenProxy,
    /// Apple events to Messages.
    Messages,
}

/// Not `Debug`, as the environment may hold secrets.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentLaunch {
    /// A name to find on the user's `PATH`, or a path: absolute, under `~`, or relative to the workspace. Its real file,
    /// its npm package and its interpreter are made readable.
    pub program: String,
    pub args: Vec<String>,
    /// Wins over the cell's own variables.
    pub env: BTreeMap<String, String>,
    /// Further absolute paths. They may lie inside the state folder, as a login does.
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Further hosts, written as in `sandbox.hosts`. A guest's agent reaches them too: they are its model.
    pub hosts: Vec<String>,
    /// Applied in order, once the lane's previous process has ended.
    pub fresh_files: Vec<FreshFile>,
    #[serde(skip)]
    pub model: Option<ModelAccess>,
    /// Runs beside the agent: it takes no lane lock, and its servers are not published.
    pub companion: bool,
    #[serde(skip)]
    pub concession: Option<Concession>,
}

/// A running agent. Its stdin and stdout are sockets, which its own tools cannot reopen.
pub struct Child {
    /// Drop it to send end-of-file.
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
    pub process: Process,
}

/// An agent's process tree. Dropping this ends it.
pub struct Process {
    tree: Arc<openclaw_sandbox::Child>,
    _stop: DropGuard,
}

impl Process {
    /// Waits until the program has exited and all that it left behind has been ended. Safe to cancel and to repeat.
    pub async fn wait(&self) -> Ending {
        self.tree.wait().await
    }

    /// Ends the tree, SIGTERM first.
    pub async fn stop(&self) -> Ending {
        self.tree.stop().await
    }

    /// The way out lasts as long as the tree does, however long the handle is kept.
    fn new(tree: openclaw_sandbox::Child, link: Link) -> Self {
        let (tree, stop) = (Arc::new(tree), CancellationToken::new());
        let process = Self { tree: tree.clone(), _stop: stop.clone().drop_guard() };
        tokio::spawn(async move {
            stop.run_until_cancelled(tree.wait()).await;
            drop(link);
            tree.stop().await;
        });
        process
    }
}

impl Cell {
    /// Starts an agent in the workspace, holding the lane's lock.
    pub async fn launch(&self, launch: AgentLaunch) -> Result<Child, Error> {
        let AgentLaunch {
            program: name,
            mut args,
            mut env,
            read,
            write,
            hosts,
            fresh_files,
            model,
            companion,
            concession,
        } = launch;
        let lane_lock = self.0.spec.lane_lock.clone().filter(|_| !companion);
        let program = self.find_agent(&name).ok_or_else(|| Error::ProgramNotFound(name.clone()))?;
        // The last process could undo the fresh files for as long as it lives.
        if let Some(lock) = &lane_lock {
            openclaw_sandbox::wait_for_lane(lock, LANE_DEADLINE).await?;
        }
        let (cell, path) = (self.clone(), program.clone());
        let prepare =
            move || fresh_files.iter().try_for_each(|file| cell.refresh(file)).map(|()| needs_of(&path, &cell));
        let needs = tokio::task::spawn_blocking(prepare)
            .await
            .map_err(|error| Error::at("start", &program)(error.into()))??;

        if !needs.path.is_empty() {
            env.entry("PATH".to_owned())
                .or_insert_with(|| search_path(&[&self.0.layout.path[..], &needs.path].concat()));
        }
        let read = needs.read.into_iter().chain(read).map(|path| Grant::ours(path, false, PROGRAM));
        let grants = read.chain(write.into_iter().map(|path| Grant::ours(path, true, PROGRAM))).collect();
        let password = if concession == Some(Concession::OpenProxy) { Password::Waived } else { Password::Asked };
        let link = self.link_for_agent(&hosts, model, password)?;
        if password == Password::Waived {
            let port = link.port().to_string();
            args.iter_mut().chain(env.values_mut()).for_each(|text| *text = text.replace(PROXY_PORT, &port));
        }
        let args = args.into_iter().map(OsString::from).collect();
        let (cwd, stdio) = (self.workspace(), Stdio::Sockets);
        let start = Start { program, args, env: &env, cwd, grants, link: Some(&link), stdio, lane_lock };
        let role = match concession {
            Some(Concession::Messages) => Role::Messages,
            _ if companion => Role::Companion,
            _ => Role::Worker,
        };
        let mut tree = self.start_as(start, role).await?;
        let label = name.rsplit('/').next().unwrap_or_default();
        self.enrol(&tree, if companion { TreeKind::Helper } else { TreeKind::Agent }, label, false);
        let (Some(stdin), Some(stdout), Some(stderr)) = (tree.stdin.take(), tree.stdout.take(), tree.stderr.take())
        else {
            unreachable!("a child with socket streams has all three");
        };
        Ok(Child { stdin, stdout, stderr, process: Process::new(tree, link) })
    }

    /// Runs a program to its end on our own terminal and streams, in `cwd` or else the workspace. It gets only what
    /// the agent's own commands would: its files are not made readable. Ctrl-C reaches us as well as the program, so
    /// catch it and go on waiting.
    pub async fn run_attached(&self, program: &str, args: &[OsString], cwd: Option<&Path>) -> Result<Ending, Error> {
        let link = self.link_for_command(self.0.refusals.clone())?;
        let terminal =
            self.0.machine.0.environment.iter().filter(|(name, _)| TERMINAL_VARIABLES.contains(&name.as_str()));
        let start = Start {
            program: program.into(),
            args: args.into(),
            env: &terminal.map(|(name, value)| (name.clone(), value.clone())).collect(),
            cwd: cwd.unwrap_or(self.workspace()),
            grants: Vec::new(),
            link: link.as_ref(),
            stdio: Stdio::Inherit,
            lane_lock: None,
        };
        Ok(self.start(start).await?.wait().await)
    }

    pub(crate) fn find_agent(&self, name: &str) -> Option<PathBuf> {
        if !name.contains('/') {
            return self.0.machine.find_program(name);
        }
        Some(absolute(name.as_ref(), &self.0.machine.0.user_home, self.workspace())).filter(|path| is_program(path))
    }

    fn refresh(&self, FreshFile { path, content }: &FreshFile) -> Result<(), Error> {
        let state = &self.0.layout.state;
        let inside = path.strip_prefix(&self.0.spec.state).or_else(|_| path.strip_prefix(state)).unwrap_or(path);
        refresh(state, inside, content).map_err(Error::at("reset", path))
    }
}
