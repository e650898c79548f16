//! The daemon's side of a running tree: one task owns the keeper, and a [`Child`] is a handle to that task.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::sys::socket::{Shutdown, shutdown};
use nix::unistd::Pid;
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Step};
use crate::keeper::{self, GRACE, SWEEP};
use crate::lifeline::{self, Inbox, Order, Plan, Report};
use crate::namespace::Namespace;
use crate::profile::{Limit, Network};
use crate::{exit, os};

const START_DEADLINE: Duration = Duration::from_secs(30);
/// A keeper that takes longer than this to end its tree has been stopped or is stuck.
const STOP_DEADLINE: Duration = GRACE.saturating_add(SWEEP).saturating_add(Duration::from_secs(1));

/// A running process tree. Dropping this ends it, as [`stop`](Self::stop) does, without waiting.
#[derive(Debug)]
pub struct Child {
    /// Drop it to send end-of-file; `shutdown` does nothing. The streams are `None` with `Stdio::Inherit`.
    pub stdin: Option<pipe::Sender>,
    /// A child that writes more than is read just waits, so its output costs only what the reader keeps.
    pub stdout: Option<pipe::Receiver>,
    pub stderr: Option<pipe::Receiver>,
    namespace: Option<Namespace>,
    handle: Handle,
}

/// A way to watch and stop a tree that does not keep it alive.
#[derive(Clone, Debug)]
pub struct Handle {
    keeper: Pid,
    is_confined: bool,
    stop: CancellationToken,
    ending: watch::Receiver<Option<Ending>>,
}

impl Handle {
    pub fn is_confined(&self) -> bool {
        self.is_confined
    }

    pub fn has_ended(&self) -> bool {
        self.ending.borrow().is_some()
    }

    /// Begins to end the tree.
    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// In bytes, as the limit on memory counts it. Blocks.
    pub fn memory(&self) -> u64 {
        os::memory_below(self.keeper)
    }
}

/// How a tree ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ending {
    /// That of the program that was launched; SIGKILL if its keeper was lost.
    pub status: ExitStatus,
    /// Whether the kernel said that no descendant is left. On macOS: none of those that the keeper saw.
    pub confirmed: bool,
    /// The limit for which the keeper ended the tree.
    pub exceeded: Option<Limit>,
}

impl Ending {
    fn lost() -> Self {
        Self { status: ExitStatus::from_raw(libc::SIGKILL), confirmed: false, exceeded: None }
    }

    /// The status as a shell gives it: the exit code, or 128 plus the signal.
    pub fn code(&self) -> i32 {
        self.status.code().unwrap_or_else(|| 128 + self.status.signal().unwrap_or_default())
    }
}

impl Child {
    /// Waits for the program to exit and for what it left behind to be ended. Safe to cancel and to call again.
    ///
    /// Unlike tokio's `wait`, this does not close stdin.
    pub async fn wait(&self) -> Ending {
        let mut ending = self.handle.ending.clone();
        let ending = ending.wait_for(Option::is_some).await;
        ending.ok().and_then(|ending| *ending).unwrap_or_else(Ending::lost)
    }

    /// Ends the tree: SIGTERM, a second's grace, then SIGKILL.
    pub async fn stop(&self) -> Ending {
        self.handle.stop();
        self.wait().await
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// The way to the servers of a proxied child with a network of its own. `None` if it shares the host's.
    pub fn namespace(&self) -> Option<Namespace> {
        self.namespace.clone()
    }

    /// The keeper's process id. The tree is its descendants.
    pub fn keeper_id(&self) -> u32 {
        self.handle.keeper.as_raw().unsigned_abs()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.handle.stop();
    }
}

/// The keepers that tokio will reap, which a sweep for strays must leave alone.
pub(crate) fn keepers() -> MutexGuard<'static, BTreeSet<Pid>> {
    static KEEPERS: Mutex<BTreeSet<Pid>> = Mutex::new(BTreeSet::new());
    KEEPERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A keeper that waits for its plan. If this is dropped, it exits.
pub(crate) struct Keeper {
    process: tokio::process::Child,
    pid: Pid,
    lifeline: Arc<UnixStream>,
    inbox: Inbox,
}

impl Keeper {
    pub fn start() -> Result<Self, Error> {
        let start = || {
            let (command, lifeline) = keeper::command()?;
            lifeline.set_nonblocking(true)?;
            let lifeline = Arc::new(UnixStream::from_std(lifeline)?);
            let process = tokio::process::Command::from(command).spawn()?;
            let pid = Pid::from_raw(process.id().ok_or(io::ErrorKind::NotFound)?.cast_signed());
            keepers().insert(pid);
            io::Result::Ok(Self { process, pid, lifeline, inbox: Inbox::default() })
        };
        start().step("start a keeper")
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }

    /// Has the keeper start the child. A task sees this through, so that a caller who gives up leaves nothing behind.
    pub async fn run(mut self, plan: Plan, fds: Vec<OwnedFd>, network: Network) -> Result<Child, Error> {
        let (ended, ending) = watch::channel(None);
        let stop = CancellationToken::new();
        let handle = Handle { keeper: self.pid, is_confined: plan.cage.is_some(), stop: stop.clone(), ending };
        let mut child = Child { stdin: None, stdout: None, stderr: None, namespace: None, handle };
        let (started, outcome) = tokio::sync::oneshot::channel();
        tokio::spawn(async move {
            let (leader, mut ending) = match self.handshake(plan, fds, network).await {
                Ok((running, namespace)) => {
                    let _ = started.send(Ok(namespace));
                    (Some(running.leader), self.follow(running, &stop).await)
                }
                Err(error) => {
                    let _ = started.send(Err(error));
                    (None, Ending::lost())
                }
            };
            if ending.confirmed {
                // The caller need not wait while the kernel takes the namespaces apart.
                ended.send_replace(Some(ending));
            }
            ending.confirmed |= self.finish(leader).await;
            ended.send_replace(Some(ending));
        });
        child.namespace = outcome.await.map_err(io::Error::other).step("hear from the keeper")??;
        Ok(child)
    }

    async fn handshake(
        &mut self,
        plan: Plan,
        fds: Vec<OwnedFd>,
        network: Network,
    ) -> Result<(Running, Option<Namespace>), Error> {
        let program = plan.program.clone().into();
        let exchange = async {
            let fds: Vec<_> = fds.iter().map(AsFd::as_fd).collect();
            lifeline::send_async(&self.lifeline, &Order::Start(plan.into()), &fds).await?;
            self.inbox.receive_async(&self.lifeline).await
        };
        let answer = timeout(START_DEADLINE, exchange).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let (pid, mut listener) = match answer.step("hear from the keeper")? {
            (Report::Started { pid }, listener) => (pid, listener),
            (Report::Failed { step, errno, message }, _) => {
                let source = errno.map_or_else(|| io::Error::other(message), io::Error::from_raw_os_error);
                return Err(match step {
                    Some(step) => Error::Setup { step, source },
                    None => Error::Start { program, source },
                });
            }
            _ => return Err(io::ErrorKind::InvalidData).step("hear from the keeper"),
        };
        let (namespace, sockets) = Namespace::new(&self.lifeline);
        let mut running = Running { leader: Pid::from_raw(pid), door: JoinSet::new(), sockets };
        let (Some(listener), Network::Proxied { door, .. }) = (listener.pop(), network) else {
            return Ok((running, None));
        };
        running.door.spawn(door.admit(exit::register(listener.into()).step("listen for the child")?));
        Ok((running, Some(namespace)))
    }

    /// Serves the tree until the keeper reports its end, dies or fails to stop.
    async fn follow(&mut self, running: Running, stop: &CancellationToken) -> Ending {
        let (lifeline, inbox) = (&self.lifeline, &mut self.inbox);
        let reports = async {
            loop {
                match inbox.receive_async(lifeline).await {
                    // If the queue is full, the spare sockets in it will serve as well as these.
                    Ok((Report::Sockets, sockets)) => drop(running.sockets.try_send(sockets)),
                    Ok((Report::Ended { status, exceeded, confirmed }, _)) => {
                        break Ending { status: ExitStatus::from_raw(status), confirmed, exceeded };
                    }
                    // We had no room for the sockets, which is no reason to end the tree.
                    Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => {}
                    _ => break Ending::lost(),
                }
            }
        };
        let overdue = async {
            stop.cancelled().await;
            crate::spare::dismiss();
            hang_up(lifeline);
            sleep(STOP_DEADLINE).await;
        };
        tokio::select! {
            biased;
            ending = reports => ending,
            () = overdue => {
                let _ = self.process.start_kill();
                Ending::lost()
            }
        }
    }

    /// Reaps the keeper, ends whatever it left, and returns whether the tree is known to be gone.
    pub async fn finish(mut self, leader: Option<Pid>) -> bool {
        hang_up(&self.lifeline);
        let status = match timeout(STOP_DEADLINE, self.process.wait()).await {
            Ok(status) => status,
            Err(_) => {
                let _ = self.process.start_kill();
                timeout(SWEEP, self.process.wait()).await.unwrap_or_else(|elapsed| Err(elapsed.into()))
            }
        };
        if status.is_ok_and(|status| status.success()) {
            return true;
        }
        tracing::warn!("keeper {} did not end its process tree; ending what is left", self.pid);
        tokio::task::spawn_blocking(move || os::sweep_strays(leader)).await.unwrap_or(false)
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        keepers().remove(&self.pid);
    }
}

/// What lasts as long as the tree does.
struct Running {
    leader: Pid,
    door: JoinSet<()>,
    sockets: mpsc::Sender<Vec<OwnedFd>>,
}

fn hang_up(lifeline: &UnixStream) {
    // This fails only if the keeper has gone already.
    let _ = shutdown(lifeline.as_raw_fd(), Shutdown::Write);
}
