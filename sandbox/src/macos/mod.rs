//! macOS: Seatbelt confines, and the keeper follows the tree with kqueue.

mod binary;
mod tree;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::sys::signal::{Signal, killpg};
use nix::sys::socket::MsgFlags;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Step};
use crate::keeper::{self, Role};
use crate::lifeline::Plan;
use crate::profile::{Cage, Ceiling, Grants, Profile, Reach};
use crate::protection::{NetworkGuard, Protection};
use crate::seatbelt;
pub(crate) use binary::{hold_binary, running_binary};
pub(crate) use tree::{Tree, memory_below};

/// By its full path, so that nothing on `PATH` can stand in for it.
const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

pub(crate) const RECEIVE_FLAGS: MsgFlags = MsgFlags::empty();

/// Not the whole of `/System`, under which the data volume is mounted.
pub(crate) const SYSTEM_PATHS: &[&str] = &[
    "/Applications/Xcode.app",
    "/Library/Apple",
    "/Library/Developer",
    "/Library/Frameworks",
    "/Library/Java",
    // Xcode's tools read here whether its licence was accepted.
    "/Library/Preferences/com.apple.dt.Xcode.plist",
    "/System/Cryptexes",
    "/System/Library",
    "/System/Volumes/Preboot/Cryptexes",
    "/bin",
    "/etc",
    "/nix/store",
    "/sbin",
    "/usr",
    "/var/db/dyld",
    "/var/db/timezone",
    "/var/select",
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Features {
    /// What `sandbox-exec` said if it would not run our profile, as it will not inside another sandbox.
    refusal: Option<String>,
}

/// `sandbox-exec` fails like any program, by its exit status, so it is tried once here rather than found out later.
pub(crate) fn detect() -> Result<Features, Error> {
    if !std::path::Path::new(SANDBOX_EXEC).exists() {
        return Ok(Features { refusal: Some(format!("{SANDBOX_EXEC} is missing")) });
    }
    let grants = Grants::of(&Profile::default())?;
    let trial = Command::new(SANDBOX_EXEC)
        .args(seatbelt::arguments(&grants, &Reach::Proxied { exit: 1, publish: vec![2] }, false, false))
        .arg("/usr/bin/true")
        .env_clear()
        .current_dir("/")
        .output()
        .step("run sandbox-exec")?;
    let complaint = || format!("{} ({})", String::from_utf8_lossy(&trial.stderr).trim(), trial.status);
    Ok(Features { refusal: (!trial.status.success()).then(complaint) })
}

impl Features {
    pub fn under(&self, _: Ceiling) -> Self {
        self.clone()
    }

    pub fn require(&self) -> Result<(), Error> {
        self.refusal.as_ref().map_or(Ok(()), |refusal| Err(Error::CannotConfine(format!("Seatbelt failed: {refusal}"))))
    }

    pub fn network(&self) -> NetworkGuard {
        NetworkGuard::PortOnly
    }

    pub fn describe(&self) -> Protection {
        let mut report = Protection::new("Seatbelt; network by loopback port only".into(), None, self.network());
        let enforced = [
            "Files can be read and changed only where the profile grants it.",
            "Programs can connect only to the proxy's port and the published ports, on this machine.",
            "Programs cannot signal or look into processes outside their sandbox, or use the keychain.",
            keeper::LIMITS_IN_WORDS,
            "Unix sockets can be reached only where writing is granted.",
        ];
        let not_enforced = [
            "A process that detaches very quickly can outlive its tree, though it stays confined. So can any process \
             if the supervisor and its keeper are both killed.",
            "A server on a published port can listen on any address.",
            "The system's certificate checker can fetch addresses named in a certificate, past the proxy.",
            "Whether a file exists, and its size and times, can be seen everywhere.",
        ];
        report.enforced.extend(enforced.map(String::from));
        report.not_enforced.extend(not_enforced.map(String::from));
        report
    }
}

pub(crate) fn prepare_daemon() -> io::Result<()> {
    // SAFETY: this request ignores its other arguments.
    Errno::result(unsafe { libc::ptrace(libc::PT_DENY_ATTACH, 0, std::ptr::null_mut(), 0) })?;
    Ok(())
}

/// Orphans go to launchd, so all that we know of a dead keeper's tree is its process group.
pub(crate) fn sweep_strays(leader: Option<Pid>) -> bool {
    if let Some(leader) = leader {
        let _ = killpg(leader, Signal::SIGKILL);
    }
    false
}

pub(crate) fn close_inherited() {
    keeper::close_listed("/dev/fd");
}

pub(crate) fn become_keeper() -> io::Result<()> {
    Ok(())
}

/// Seatbelt's rules are text, and travel in the plan.
pub(crate) fn ruleset(_: &Cage, _: &[OwnedFd]) -> Result<Option<OwnedFd>, Error> {
    Ok(None)
}

pub(crate) fn isolate(_: &Cage) -> Result<Role, Error> {
    Ok(Role::Tender { exit: None })
}

/// The child's command, and what it does to itself just before `exec`: here nothing, as `sandbox-exec` does it all.
pub(crate) fn prepare(plan: &Plan, _: Option<OwnedFd>) -> Result<(Command, impl keeper::BeforeExec + use<>), Error> {
    let mut command;
    if let Some(cage) = &plan.cage {
        command = Command::new(SANDBOX_EXEC);
        command.args(seatbelt::arguments(&cage.grants, &cage.reach, cage.browser, cage.messages)).arg(&plan.program);
    } else {
        command = Command::new(&plan.program);
        command.arg0(&plan.name);
    }
    command.args(&plan.args);
    Ok((command, || Ok(())))
}
