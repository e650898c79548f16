//! The keeper: our own binary, run again to start one child and to outlive it.
//!
//! It has one thread and no runtime, so it may allocate between `fork` and `exec`. It exits with 0 only if it knows
//! that the tree is gone.

mod tend;
mod watch;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::SigSet;
use nix::unistd::{Pid, setsid};

use crate::error::{Error, Step};
use crate::lifeline::{self, Inbox, Order, Plan, Report};
use crate::{lane, os, profile};
#[cfg(target_os = "linux")]
pub(crate) use tend::target;
pub(crate) use tend::{GRACE, SWEEP};
pub(crate) use watch::{LIMITS_IN_WORDS, Usage};

/// A keeper's `argv[0]`. It differs from the daemon's name, so that killing the daemon by name spares the keepers.
pub(crate) const NAME: &str = "claw-keeper";

/// Where our binary was at the start, once [`enter`] has run.
static BINARY: OnceLock<Option<PathBuf>> = OnceLock::new();

/// Must be the first line of `main`, before any thread exists, in every binary that uses [`spawn`](crate::spawn) or
/// [`probe`](crate::probe); test binaries therefore need `harness = false`.
///
/// If this process was started as a keeper, it does that job and never returns.
pub fn enter() {
    if std::env::args_os().next().is_some_and(|name| name == NAME) {
        std::process::exit(i32::from(!keep()));
    }
    BINARY.get_or_init(|| std::env::current_exe().ok());
    os::hold_binary();
}

pub(crate) fn binary() -> Option<PathBuf> {
    BINARY.get().cloned().flatten()
}

/// The command that starts a keeper, and our end of its lifeline.
pub(crate) fn command() -> io::Result<(Command, UnixStream)> {
    // Without `enter`, the new process would run the whole program a second time.
    if BINARY.get().is_none() {
        return Err(io::Error::other("this program's `main` does not call `keeper::enter`"));
    }
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new(os::running_binary()?);
    command.arg0(NAME).env_clear().stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
    Ok((command, ours))
}

/// Returns whether the tree is known to be gone.
fn keep() -> bool {
    // A leaked copy of the daemon's end of a lifeline would hide the daemon's death.
    os::close_inherited();
    reset_signals();
    let Ok(lifeline) = io::stdin().as_fd().try_clone_to_owned() else { return true };
    let outcome = match Inbox::default().receive(&lifeline) {
        Ok((Order::Start(plan), fds)) => run(&plan, fds, &lifeline),
        Ok((Order::Rehearse(cage), _)) => os::isolate(&cage).map(|role| match role {
            Role::Tender { .. } => lifeline::send(&lifeline, &Report::Started { pid: 0 }, &[]).is_ok(),
            Role::Outside(init) => tend::outlive(init),
        }),
        Ok((Order::Sockets, _)) | Err(_) => Ok(true),
    };
    outcome.unwrap_or_else(|error| {
        let _ = lifeline::send(&lifeline, &Report::from(&error), &[]);
        true
    })
}

/// Blocks every signal, and forgets any that the daemon ignored, so that the child does not inherit that.
fn reset_signals() {
    let _ = SigSet::all().thread_block();
    for signal in SigSet::all().iter() {
        // SAFETY: the default action runs none of our code. The call fails, harmlessly, for SIGKILL and SIGSTOP.
        unsafe { libc::signal(signal as i32, libc::SIG_DFL) };
    }
}

/// Which process this is after [`os::isolate`], which forks if the child gets a PID namespace.
pub(crate) enum Role {
    /// Starts the child and tends it. `exit` is the listener in its network namespace.
    Tender { exit: Option<OwnedFd> },
    /// Stays outside the namespace, whose init is the tender.
    #[cfg_attr(target_os = "macos", expect(dead_code, reason = "only Linux has namespaces"))]
    Outside(Pid),
}

/// What the child does to itself between `fork` and `exec`.
pub(crate) trait BeforeExec: FnOnce() -> Result<(), Error> + Send + Sync + 'static {}
impl<F: FnOnce() -> Result<(), Error> + Send + Sync + 'static> BeforeExec for F {}

fn run(plan: &Plan, mut fds: Vec<OwnedFd>, lifeline: &OwnedFd) -> Result<bool, Error> {
    let mut extra = fds.split_off(fds.len().min(3)).into_iter();
    let lock = if plan.locked { extra.next().map(File::from) } else { None };
    let ruleset = extra.next();
    let stdio = <[OwnedFd; 3]>::try_from(fds).map_err(|_| io::ErrorKind::InvalidData).step("receive the streams")?;
    if plan.detached {
        setsid().step("start a session")?;
    }
    os::become_keeper().step("become a keeper")?;
    lock.iter().try_for_each(lane::mark_running).step("mark the lane lock")?;
    let release = |confirmed: bool| {
        if let Some(lock) = lock.as_ref().filter(|_| confirmed) {
            lane::mark_ended(lock);
        }
        confirmed
    };

    let role = plan.cage.as_ref().map_or(Ok(Role::Tender { exit: None }), os::isolate);
    let started = match role {
        Ok(Role::Outside(init)) => {
            drop((stdio, ruleset));
            // A tender that exits well has marked and freed the lock, which may be the next tree's by now.
            return Ok(tend::outlive(init) || release(true));
        }
        Ok(Role::Tender { exit }) => start(plan, stdio, ruleset, exit, lifeline),
        Err(error) => Err(error),
    };
    let (tree, leader) = started.inspect_err(|_| _ = release(true))?;
    let (status, exceeded, confirmed) = tend::tend(tree, leader, plan, lifeline);
    if release(confirmed) {
        lock.iter().for_each(|lock| drop(lock.unlock()));
    }
    let _ = lifeline::send(lifeline, &Report::Ended { status, exceeded, confirmed }, &[]);
    Ok(confirmed)
}

fn start(
    plan: &Plan,
    stdio: [OwnedFd; 3],
    ruleset: Option<OwnedFd>,
    exit: Option<OwnedFd>,
    lifeline: &OwnedFd,
) -> Result<(os::Tree, Pid), Error> {
    let mut tree = os::Tree::new().step("watch for descendants")?;
    let (mut command, confine) = os::prepare(plan, ruleset)?;
    let [stdin, stdout, stderr] = stdio;
    command
        .env_clear()
        .envs(plan.env.iter().cloned())
        .current_dir(&plan.cwd)
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr);
    if plan.detached {
        command.process_group(0);
    }

    let limits = plan.cage.as_ref().map(|cage| cage.limits);
    let (mut confine, reporter) = (Some(confine), lifeline.try_clone().step("copy the lifeline")?);
    let mut before_exec = move || {
        SigSet::empty().thread_set_mask().step("unblock signals")?;
        if let Some(limits) = limits {
            lower_limit(Resource::RLIMIT_CORE, 0).step("turn off core dumps")?;
            let file_size = limits.file_mb.map_or(u64::MAX, profile::bytes);
            lower_limit(Resource::RLIMIT_FSIZE, file_size).step("limit the size of files")?;
        }
        confine.take().map_or(Ok(()), |confine| confine())
    };
    // SAFETY: the keeper has one thread, so after `fork` no lock is held and the closure may do anything.
    unsafe {
        command.pre_exec(move || {
            // The standard library passes back only an errno. The daemon reads the first report, which names the step.
            before_exec().map_err(|error| {
                let _ = lifeline::send(&reporter, &Report::from(&error), &[]);
                io::Error::other(error)
            })
        });
    }
    let child = command.spawn().map_err(|source| Error::Start { program: plan.program.clone().into(), source })?;

    let leader = Pid::from_raw(child.id().cast_signed());
    tree.adopt(leader);
    // If the daemon has gone, tending finds the lifeline closed.
    let report = Report::Started { pid: leader.as_raw() };
    let _ = lifeline::send(lifeline, &report, exit.as_ref().map(AsFd::as_fd).as_slice());
    Ok((tree, leader))
}

pub(crate) fn lower_limit(resource: Resource, limit: u64) -> nix::Result<()> {
    let (soft, hard) = getrlimit(resource)?;
    setrlimit(resource, soft.min(limit), hard.min(limit))
}

/// What woke a keeper, if it was not a descendant or the clock.
#[derive(Default)]
pub(crate) struct Wake {
    pub lifeline: bool,
    pub terminate: bool,
}

/// Closes every descriptor above 2 that `folder` lists.
pub(crate) fn close_listed(folder: &str) {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let open: Vec<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|&fd| fd > 2) {
        // SAFETY: nothing in this process owns a descriptor above 2; the listing's own is closed already.
        unsafe { libc::close(fd) };
    }
}
