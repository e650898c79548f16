//! Moves the keeper into new namespaces, which the child then inherits.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::resource::Resource;
use nix::sys::signal::Signal;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::{ForkResult, fork, getegid, geteuid, getpid};

use super::mounts;
use crate::error::{Error, Step};
use crate::keeper::{Role, lower_limit};
use crate::profile::{Cage, Reach};

pub(crate) fn isolate(cage: &Cage) -> Result<Role, Error> {
    // When memory runs out, the kernel should take a child rather than the daemon. Only a hint, so it may fail.
    let _ = fs::write("/proc/self/oom_score_adj", "300");
    if !cage.features.namespaces {
        return Ok(Role::Tender { exit: None });
    }
    let mut kinds = CloneFlags::CLONE_NEWIPC;
    kinds.set(CloneFlags::CLONE_NEWNET, cage.reach != Reach::Open);
    kinds.set(CloneFlags::CLONE_NEWPID, cage.features.pid_namespace);
    // Root does without a user namespace if it can, since other users' files look like nobody's from inside one.
    if !(geteuid().is_root() && unshare(kinds).is_ok()) {
        enter_as_same_user(kinds)?;
        if let Some(processes) = cage.limits.processes {
            // In here the kernel counts this tree alone. It stops a fork bomb between two of the keeper's looks.
            let backstop = u64::from(processes.get()) * 2 + 2;
            lower_limit(Resource::RLIMIT_NPROC, backstop).step("limit processes")?;
        }
    }

    let keeper = getpid();
    if cage.features.pid_namespace {
        // SAFETY: the keeper has one thread.
        if let ForkResult::Parent { child } = unsafe { fork() }.step("start the namespace's init")? {
            let _ = prctl::set_dumpable(false);
            return Ok(Role::Outside(child));
        }
        prctl::set_pdeathsig(Signal::SIGKILL).step("tie the namespace to its keeper")?;
        // Programs name sockets and lock files after their pid, in folders that several trees share. Giving the child
        // the number that its keeper has outside keeps those apart. Not every kernel has this file.
        let _ = fs::write("/proc/sys/kernel/ns_last_pid", (keeper.as_raw() - 1).to_string());
    }
    mounts::arrange(cage)?;

    if cage.reach != Reach::Open {
        raise_loopback().step("bring up the namespace's loopback")?;
    }
    let Reach::Proxied { exit, .. } = cage.reach else { return Ok(Role::Tender { exit: None }) };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, exit)).step("listen inside the namespace")?;
    Ok(Role::Tender { exit: Some(listener.into()) })
}

fn enter_as_same_user(kinds: CloneFlags) -> Result<(), Error> {
    let (uid, gid) = (geteuid(), getegid());
    unshare(kinds | CloneFlags::CLONE_NEWUSER).step("create a user namespace")?;
    fs::write("/proc/self/setgroups", "deny")
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{uid} {uid} 1")))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{gid} {gid} 1")))
        .step("map the user into its namespace")
}

fn raise_loopback() -> nix::Result<()> {
    let socket = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
    let request = libc::ifreq { ifr_name, ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as i16 } };
    // SAFETY: this request reads the name and the flags of an `ifreq`, which outlives the call.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }).map(drop)
}
