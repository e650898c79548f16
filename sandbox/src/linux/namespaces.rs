//! Moves the keeper into new namespaces, which the child then inherits.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::prctl;
use nix::sys::resource::Resource;
use nix::sys::signal::Signal;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::{ForkResult, fork, getegid, geteuid, getpid};

use super::mounts;
use crate::error::{Error, Step};
use crate::keeper::{Role, lower_limit};
use crate::lifeline::{self, Inbox};
use crate::profile::{Cage, Reach};

const NETWORK: &str = "create a network namespace";

pub(crate) fn isolate(cage: &Cage) -> Result<Role, Error> {
    // When memory runs out, the kernel should take a child rather than the daemon. Only a hint, so it may fail.
    let _ = fs::write("/proc/self/oom_score_adj", "300");
    if !cage.features.namespaces {
        return Ok(Role::Tender { exit: None });
    }
    let mut kinds = CloneFlags::CLONE_NEWIPC;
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

    let (keeper, own_network) = (getpid(), cage.reach != Reach::Open);
    if cage.features.pid_namespace {
        let (outside, inside) = UnixStream::pair().step("connect the keeper to its init")?;
        // SAFETY: the keeper has one thread.
        if let ForkResult::Parent { child } = unsafe { fork() }.step("start the namespace's init")? {
            let _ = prctl::set_dumpable(false);
            // The network is the slowest part of a start, so it is made here while the init arranges the mounts.
            if own_network {
                offer_network(&outside);
            }
            return Ok(Role::Outside(child));
        }
        drop(outside);
        prctl::set_pdeathsig(Signal::SIGKILL).step("tie the namespace to its keeper")?;
        // Programs name sockets and lock files after their pid, in folders that several trees share. Giving the child
        // the number that its keeper has outside keeps those apart. Not every kernel has this file.
        let _ = fs::write("/proc/sys/kernel/ns_last_pid", (keeper.as_raw() - 1).to_string());
        mounts::arrange(cage)?;
        if own_network {
            join_network(&inside).step(NETWORK)?;
        }
    } else {
        mounts::arrange(cage)?;
        if own_network {
            make_network().step(NETWORK)?;
        }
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

/// Sends a new network, or the errno of the failure. An init that hears nothing starts no child either.
fn offer_network(init: &UnixStream) {
    let network = make_network().map_err(io::Error::from).and_then(|()| File::open("/proc/self/ns/net"));
    let errno = network.as_ref().err().and_then(io::Error::raw_os_error);
    let _ = lifeline::send(init, &errno, network.as_ref().ok().map(AsFd::as_fd).as_slice());
}

fn join_network(keeper: &UnixStream) -> io::Result<()> {
    let (errno, mut network) = Inbox::default().receive::<Option<i32>>(keeper)?;
    let network = network.pop().ok_or_else(|| io::Error::from_raw_os_error(errno.unwrap_or(libc::EBADF)))?;
    Ok(setns(network, CloneFlags::CLONE_NEWNET)?)
}

/// Moves this process into a network that has nothing but a loopback.
fn make_network() -> nix::Result<()> {
    unshare(CloneFlags::CLONE_NEWNET)?;
    let socket = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
    let request = libc::ifreq { ifr_name, ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as i16 } };
    // SAFETY: this request reads the name and the flags of an `ifreq`, which outlives the call.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }).map(drop)
}
