//! A platform's own client, run as a child that speaks JSON-RPC on its standard streams.

use std::{
    env,
    path::{Path, PathBuf},
    pin::pin,
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::Value;
use tokio::{net::unix::pipe, time::timeout};
use tokio_util::{
    codec::{AnyDelimiterCodec, FramedRead},
    task::AbortOnDropHandle,
};

use crate::{
    Client, Error, Inbox, RunningClient,
    plugin::{Failure, Peer, Request, Update},
};

const LAST_WORDS: Duration = Duration::from_secs(2);

/// `sandbox` in the channel's section: what the owner opens beyond the client's own needs.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Grants {
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    hosts: Vec<String>,
    unconfined: bool,
}

pub struct Program {
    client: Client,
    peer: Mutex<Weak<Peer>>,
}

impl Program {
    pub fn new(mut client: Client, path: Option<PathBuf>, grants: Grants) -> Self {
        client.program = path.map_or(client.name.into(), |path| at_home(&path));
        client.read.extend(grants.read.iter().map(|path| at_home(path)));
        client.write.extend(grants.write.iter().map(|path| at_home(path)));
        client.hosts.extend(grants.hosts);
        client.unconfined = grants.unconfined;
        Self { client, peer: Mutex::default() }
    }

    /// Runs it and gives each notification to `hear`, until it ends or `hear` or `watch` fails.
    pub async fn run<F>(
        &self,
        host: &dyn Inbox,
        watch: impl Future<Output = Error>,
        hear: impl Fn(Request) -> F,
    ) -> Error
    where
        F: Future<Output = Result<(), Error>>,
    {
        let RunningClient { stdin, stdout, stderr, ending } = match host.start(&self.client).await {
            Ok(running) => running,
            Err(error) => return error,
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
        let Ok(ending) = timeout(LAST_WORDS, ending).await else {
            return Error::passing(format_args!("{} does not speak JSON-RPC; check cliPath", self.client.name));
        };
        let words = timeout(LAST_WORDS, last_words).await.ok().and_then(Result::ok).unwrap_or_default();
        Error::passing(format_args!("{} ended ({ending}): {words}", self.client.name))
    }

    /// The inner error is the program's own answer.
    pub async fn call(&self, method: &str, params: Value) -> Result<Result<Value, Failure>, Error> {
        let down = || Error::passing(format_args!("{} is not running", self.client.name));
        let peer = self.peer.lock().unwrap_or_else(PoisonError::into_inner).upgrade().ok_or_else(down)?;
        let mut call = peer.ask(method, params).await.map_err(|_| down())?;
        drop(peer);
        call.keep_open();
        match call.next().await {
            Ok(Update::Done(result)) => Ok(Ok(result)),
            Ok(Update::Failed(failure)) => Ok(Err(failure)),
            _ => Err(Error::unconfirmed(format_args!("{} ended before it answered", self.client.name))),
        }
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
