//! What this kernel offers, and what that means for a child.

use std::io;
use std::time::Duration;

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Step};
use crate::keeper;
use crate::lifeline::{self, Inbox, Order, Report};
use crate::profile::{Cage, Ceiling, Grants, Limits, Reach};
use crate::protection::{NetworkGuard, Protection};

/// The first Landlock versions that cover each of these.
pub(super) const ABI_RENAME: u32 = 2;
pub(super) const ABI_TRUNCATE: u32 = 3;
pub(super) const ABI_TCP: u32 = 4;
pub(super) const ABI_SCOPES: u32 = 6;
pub(super) const ABI_UNIX_SOCKETS: u32 = 9;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Features {
    /// 0 without Landlock.
    pub(super) abi: u32,
    /// Network, mount and IPC namespaces.
    pub(super) namespaces: bool,
    /// Needs a fresh `/proc`, which the kernel refuses where a container or service manager hides part of the old one.
    pub(super) pid_namespace: bool,
    /// Why one of the two is missing.
    obstacle: String,
}

pub(crate) fn detect() -> Result<Features, Error> {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory and creates nothing.
    let abi = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) };
    let abi = u32::try_from(abi).unwrap_or(0);
    let mut features = Features { abi, namespaces: true, pid_namespace: true, obstacle: String::new() };
    while features.namespaces
        && let Some(obstacle) = rehearse(&features).step("probe for namespaces")?
    {
        features = Features { abi, namespaces: features.pid_namespace, pid_namespace: false, obstacle };
    }
    Ok(features)
}

/// Has a keeper build the namespaces, and returns what stopped it. Ubuntu, for one, lets them be made but not used.
fn rehearse(features: &Features) -> io::Result<Option<String>> {
    let cage = Cage {
        grants: Grants::default(),
        reach: Reach::None,
        limits: Limits::default(),
        features: features.clone(),
        browser: false,
        messages: false,
    };
    let (mut command, lifeline) = keeper::command()?;
    lifeline.set_read_timeout(Some(Duration::from_secs(30)))?;
    let mut keeper = command.spawn()?;
    drop(command);
    let answer = lifeline::send(&lifeline, &Order::Rehearse(cage.into()), &[]).and_then(|()| {
        loop {
            match Inbox::default().receive(&lifeline) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                answer => break answer,
            }
        }
    });
    if answer.is_err() {
        keeper.kill()?;
    }
    let status = keeper.wait()?;
    match answer {
        Ok((
            Report::Failed { errno: Some(errno @ (libc::EAGAIN | libc::ENOMEM | libc::EMFILE | libc::ENFILE)), .. },
            _,
        )) => Err(Errno::from_raw(errno).into()),
        Ok((Report::Failed { step, message, .. }, _)) => {
            Ok(Some(format!("could not {}: {message}", step.unwrap_or_default())))
        }
        Ok(_) => Ok(None),
        // How a service manager's system call filter says no.
        Err(_) if std::os::unix::process::ExitStatusExt::signal(&status) == Some(libc::SIGSYS) => {
            Ok(Some("a system call filter forbids them".into()))
        }
        Err(error) => Err(error),
    }
}

impl Features {
    pub fn under(&self, ceiling: Ceiling) -> Self {
        let abi = self.abi.min(ceiling.landlock_abi.unwrap_or(u32::MAX));
        if ceiling.namespaces {
            return Self { abi, ..self.clone() };
        }
        Self { abi, namespaces: false, pid_namespace: false, obstacle: "they are turned off in the settings".into() }
    }

    pub fn require(&self) -> Result<(), Error> {
        if self.abi > 0 {
            return Ok(());
        }
        Err(Error::CannotConfine(
            "Landlock is not available; it takes Linux 5.13 or later, with `landlock` in the `lsm=` boot setting"
                .into(),
        ))
    }

    pub fn network(&self) -> NetworkGuard {
        match (self.namespaces, self.abi >= ABI_TCP) {
            (true, _) => NetworkGuard::Namespace,
            (false, true) => NetworkGuard::PortOnly,
            (false, false) => NetworkGuard::Unavailable,
        }
    }

    pub fn describe(&self) -> Protection {
        let Self { abi, namespaces, pid_namespace, obstacle } = self;
        let summary = match self.network() {
            NetworkGuard::Namespace if *pid_namespace => format!("Landlock ABI {abi}, seccomp and namespaces"),
            NetworkGuard::Namespace => {
                format!("Landlock ABI {abi}, seccomp and namespaces, but none for PIDs ({obstacle})")
            }
            NetworkGuard::PortOnly => {
                format!("Landlock ABI {abi} and seccomp; network by port only, without namespaces ({obstacle})")
            }
            NetworkGuard::Unavailable => {
                format!("Landlock ABI {abi} and seccomp; network all or nothing, without namespaces ({obstacle})")
            }
        };
        let mut report = Protection::new(summary, Some(*abi), self.network());
        let mut say = |holds: bool, enforced: &str, gap: &str| match holds {
            true => report.enforced.push(enforced.into()),
            false => report.not_enforced.push(gap.into()),
        };

        say(true, "Files can be read and written only where the profile grants it.", "");
        say(true, "Programs have no capabilities, cannot gain privileges and cannot look into other processes.", "");
        say(true, keeper::LIMITS_IN_WORDS, "");
        say(
            *namespaces,
            "The only way out to the network is the proxy.",
            if *abi >= ABI_TCP {
                "The network is limited by port only: the proxy's port and the published ports are open on every host. \
                 A program with a published port can listen on any address."
            } else {
                "The network can only be off or wholly open, so programs that need the proxy are refused."
            },
        );
        say(
            *namespaces,
            "Modes, owners, times and extended attributes can be changed only where writing is granted.",
            "The mode, times and extended attributes of any file of this user can be changed.",
        );
        say(
            *pid_namespace || *abi >= ABI_SCOPES,
            "Programs cannot signal processes outside their sandbox.",
            "Programs can signal and kill this user's other processes, the supervisor and their keeper included.",
        );
        say(
            *pid_namespace,
            "Other processes are hidden, and a tree ends even if the supervisor and its keeper are both killed.",
            "Other processes' command lines are visible, and a tree can outlive the killing of both supervisor \
             and keeper.",
        );
        say(false, "", "Whether a file exists, and its size and times, can be seen everywhere.");

        let mut refused = vec![];
        if *abi < ABI_UNIX_SOCKETS {
            refused.push("Unix sockets other than connected pairs");
        }
        if *abi < ABI_RENAME {
            refused.push("renaming and linking between folders");
        }
        if !namespaces {
            refused.extend(["new terminals", "shared memory", "servers on unpublished ports"]);
        }
        report.enforced.push(match refused.as_slice() {
            [] => "Unix sockets can be reached only where writing is granted.".into(),
            refused => format!("Refused altogether, as they cannot be confined here: {}.", refused.join("; ")),
        });
        report
    }
}
