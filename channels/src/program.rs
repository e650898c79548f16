//! A platform's own client, run as a child that speaks JSON-RPC on its standard streams.
//!
//! It is not confined, since it needs the user's keys, a raw network or Apple Events. It runs under a keeper like any
//! child, so it ends with the supervisor.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    pin::pin,
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use futures_util::StreamExt;
use openclaw_sandbox::{Child, Confinement, Launch};
use serde_json::Value;
use tokio::{net::unix::pipe, time::timeout};
use tokio_util::{
    codec::{AnyDelimiterCodec, FramedRead},
    task::AbortOnDropHandle,
};

use crate::{
    Error, Setup,
    plugin::{Failure, Peer, Request, Update},
};

/// The rest of our environment holds other platforms' credentials.
const INHERITED: [&str; 9] =
    ["HOME", "USER", "LANG", "LC_ALL", "TMPDIR", "XDG_DATA_HOME", "JAVA_HOME", "JAVA_OPTS", "SSH_AUTH_SOCK"];
/// A service's `PATH` lacks Homebrew.
const USUAL_PLACES: &str = "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin";
const LAST_WORDS: Duration = Duration::from_secs(2);

pub struct Program {
    name: &'static str,
    path: PathBuf,
    args: Vec<OsString>,
    folder: PathBuf,
    peer: Mutex<Weak<Peer>>,
}

impl Program {
    pub fn new(name: &'static str, path: Option<PathBuf>, args: Vec<OsString>, setup: &Setup) -> Self {
        let path = path.map_or(name.into(), |path| at_home(&path));
        Self { name, path, args, folder: setup.state_dir.clone(), peer: Mutex::default() }
    }

    /// Runs it and gives each notification to `hear`, until it ends or `hear` or `watch` fails.
    pub async fn run<F>(&self, watch: impl Future<Output = Error>, hear: impl Fn(Request) -> F) -> Error
    where
        F: Future<Output = Result<(), Error>>,
    {
        let mut child = match self.start().await {
            Ok(child) => child,
            Err(error) => return error,
        };
        let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Error::passing(format_args!("{} has no standard streams", self.name));
        };
        let last_words = AbortOnDropHandle::new(tokio::spawn(last_line(stderr)));
        let (peer, mut notifications) = Peer::start(stdout, stdin);
        let peer = Arc::new(peer);
        *self.peer.lock().unwrap_or_else(PoisonError::into_inner) = Arc::downgrade(&peer);

        let mut hearing = pin!(async {
            while let Some(notification) = notifications.recv().await {
                hear(notification).await?;
            }
            Ok::<_, Error>(())
        });
        tokio::select! {
            heard = &mut hearing => if let Err(error) = heard {
                return error;
            },
            error = watch => {
                let was_open = peer.is_open();
                drop(peer);
                // What it has handed over already, it may never hand over again.
                let _ = timeout(LAST_WORDS, hearing).await;
                if was_open {
                    return error;
                }
            }
        }
        let Ok(ending) = timeout(LAST_WORDS, child.wait()).await else {
            return Error::passing(format_args!("{} does not speak JSON-RPC; check cliPath", self.name));
        };
        let words = timeout(LAST_WORDS, last_words).await.ok().and_then(Result::ok).unwrap_or_default();
        Error::passing(format_args!("{} ended ({}): {words}", self.name, ending.status))
    }

    /// The inner error is the program's own answer.
    pub async fn call(&self, method: &str, params: Value) -> Result<Result<Value, Failure>, Error> {
        let down = || Error::passing(format_args!("{} is not running", self.name));
        let peer = self.peer.lock().unwrap_or_else(PoisonError::into_inner).upgrade().ok_or_else(down)?;
        let mut call = peer.ask(method, params).await.map_err(|_| down())?;
        drop(peer);
        call.keep_open();
        match call.next().await {
            Ok(Update::Done(result)) => Ok(Ok(result)),
            Ok(Update::Failed(failure)) => Ok(Err(failure)),
            _ => Err(Error::unconfirmed(format_args!("{} ended before it answered", self.name))),
        }
    }

    async fn start(&self) -> Result<Child, Error> {
        let mut search = env::var_os("PATH").unwrap_or_else(|| USUAL_PLACES.into());
        search.push(format!(":{USUAL_PLACES}"));
        let inherited = INHERITED.iter().filter_map(|name| Some((name.into(), env::var_os(name)?)));
        let launch = Launch {
            args: self.args.clone(),
            env: inherited.chain([("PATH".into(), search)]).collect(),
            lane_lock: Some(self.folder.join("lock")),
            ..Launch::new(&self.path, &self.folder, Confinement::Unconfined)
        };
        openclaw_sandbox::spawn(launch).await.map_err(|error| match error {
            openclaw_sandbox::Error::ProgramNotFound(path) => {
                Error::permanent(format_args!("cannot find {}; install {}, or set cliPath", path.display(), self.name))
            }
            error => Error::passing(format_args!("cannot start {}: {error}", self.name)),
        })
    }
}

/// Expands a leading `~`.
pub fn at_home(path: &Path) -> PathBuf {
    path.strip_prefix("~").ok().zip(env::home_dir()).map_or_else(|| path.into(), |(rest, home)| home.join(rest))
}

/// Indented lines are those of a stack trace.
async fn last_line(stderr: pipe::Receiver) -> String {
    let mut lines = FramedRead::new(stderr, AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), 1 << 20));
    let mut last = String::new();
    while let Some(Ok(line)) = lines.next().await {
        if line.first().is_some_and(|first| !first.is_ascii_whitespace()) {
            last = String::from_utf8_lossy(&line).chars().filter(|letter| !letter.is_control()).take(500).collect();
        }
    }
    last
}
