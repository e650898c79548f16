//! Turns a [`Launch`] into a running [`Child`].

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::unistd::{AccessFlags, access};
use tokio::net::unix::pipe;

use crate::child::Child;
use crate::error::{Error, Step};
use crate::lifeline::Plan;
use crate::profile::{Network, Profile};
use crate::{lane, os, protection};

/// Longer than a keeper takes to end a tree that resists.
const LANE_DEADLINE: Duration = Duration::from_secs(10);
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// What to run. Not `Debug`, as the arguments and environment may hold secrets.
#[derive(Clone)]
pub struct Launch {
    /// A bare name is looked up in the `PATH` of `env`, and a relative path from `cwd`. A confined child's profile
    /// must let it read the program.
    pub program: PathBuf,
    pub args: Vec<OsString>,
    /// The whole environment: nothing is inherited. Of two entries with one name, the later counts.
    pub env: Vec<(OsString, OsString)>,
    pub cwd: PathBuf,
    pub confinement: Confinement,
    pub stdio: Stdio,
    /// A file that stays locked until the tree has ended, even if we die first. [`spawn`] waits up to 10 s for an
    /// earlier holder. Keep it out of the child's reach; see also [`wait_for_lane`](crate::wait_for_lane).
    pub lane_lock: Option<PathBuf>,
}

impl Launch {
    /// No arguments, an empty environment, pipes and no lane lock.
    pub fn new(program: impl Into<PathBuf>, cwd: impl Into<PathBuf>, confinement: Confinement) -> Self {
        let (program, cwd) = (program.into(), cwd.into());
        Self { program, args: vec![], env: vec![], cwd, confinement, stdio: Stdio::Pipes, lane_lock: None }
    }
}

#[derive(Clone, Debug)]
pub enum Confinement {
    Confined(Profile),
    /// With all the user's rights. The tree still ends with its keeper.
    Unconfined,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stdio {
    /// For commands, which expect `> /dev/stdout` to work.
    Pipes,
    /// For children that speak a protocol. Stdin and stdout are sockets, which the child's own tools cannot reopen
    /// through `/proc` to forge a message; stderr is a pipe.
    Sockets,
    /// Our own streams, terminal and process group. Ctrl-C reaches both us and the child, so catch it and keep waiting.
    ///
    /// Inside namespaces the terminal has no name, and an interactive `dash`, unable to hand it back, exits with 2.
    Inherit,
}

/// Starts a program under a keeper, and returns once it is running.
pub async fn spawn(launch: Launch) -> Result<Child, Error> {
    let Launch { program: name, args, env, cwd, confinement, stdio, lane_lock } = launch;
    let cwd = working_folder(&cwd).map_err(|source| Error::WorkingFolder { path: cwd, source })?;
    let program = locate(&name, &env, &cwd).ok_or_else(|| Error::ProgramNotFound(name.clone()))?;
    let lock = match &lane_lock {
        Some(path) => Some(lane::acquire(path, LANE_DEADLINE).await?),
        None => None,
    };
    if let (Some(path), Some((_, false))) = (&lane_lock, &lock) {
        tracing::warn!("the last process tree of {} was not seen to end; part of it may be running", path.display());
    }

    // A new keeper's binary loads while the profile is checked.
    let keeper = crate::spare::take().await?;
    let (cage, network) = match confinement {
        Confinement::Confined(profile) => (Some(profile.cage(protection::features()?)?), profile.network),
        Confinement::Unconfined => (None, Network::Open),
    };
    let (mut theirs, ours) = streams(stdio).step("open the child's standard streams")?;
    let ruleset = cage.as_ref().map_or(Ok(None), |cage| os::ruleset(cage, &theirs))?;
    let (detached, locked) = (stdio != Stdio::Inherit, lock.is_some());
    theirs.extend(lock.map(|(file, _)| file.into()).into_iter().chain(ruleset));
    let plan = Plan { program: program.into(), name: name.into(), args, env, cwd: cwd.into(), detached, locked, cage };

    let mut child = keeper.run(plan, theirs, network).await?;
    if let Some((stdin, stdout, stderr)) = ours {
        crate::spare::prepare();
        (child.stdin, child.stdout, child.stderr) = (Some(stdin), Some(stdout), Some(stderr));
    }
    Ok(child)
}

fn working_folder(path: &Path) -> io::Result<PathBuf> {
    if !path.metadata()?.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    std::path::absolute(path)
}

fn locate(name: &Path, env: &[(OsString, OsString)], cwd: &Path) -> Option<PathBuf> {
    let search = env.iter().rfind(|(name, _)| name == "PATH").map_or(OsStr::new(DEFAULT_PATH), |(_, value)| value);
    // A relative entry starts from the child's folder, not ours.
    let folders = std::env::split_paths(search).map(|folder| cwd.join(folder));
    let places: Vec<_> = match name.as_os_str().as_encoded_bytes().contains(&b'/') {
        true => vec![cwd.join(name)],
        false => folders.map(|folder| folder.join(name)).collect(),
    };
    places.into_iter().find(|place| place.is_file() && access(place, AccessFlags::X_OK).is_ok())
}

type Streams = (pipe::Sender, pipe::Receiver, pipe::Receiver);

/// The child's ends of its three streams, and ours.
fn streams(stdio: Stdio) -> io::Result<(Vec<OwnedFd>, Option<Streams>)> {
    let pipe = || io::pipe().map(|(reader, writer)| (OwnedFd::from(reader), OwnedFd::from(writer)));
    let sockets = || std::os::unix::net::UnixStream::pair().map(|(a, b)| (a.into(), b.into()));
    let ((child_in, stdin), (stdout, child_out)) = match stdio {
        Stdio::Pipes => (pipe()?, pipe()?),
        Stdio::Sockets => (sockets()?, sockets()?),
        Stdio::Inherit => {
            let own =
                [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()].map(|fd| fd.try_clone_to_owned());
            return Ok((own.into_iter().collect::<io::Result<_>>()?, None));
        }
    };
    let (stderr, child_err) = pipe()?;
    for ours in [&stdin, &stdout, &stderr] {
        fcntl(ours, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    }
    // Tokio's pipe types only read and write, which a socket does as well.
    let ours = (
        pipe::Sender::from_owned_fd_unchecked(stdin)?,
        pipe::Receiver::from_owned_fd_unchecked(stdout)?,
        pipe::Receiver::from_owned_fd_unchecked(stderr)?,
    );
    Ok((vec![child_in, child_out, child_err], Some(ours)))
}
