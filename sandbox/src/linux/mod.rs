//! Linux: namespaces, Landlock and seccomp confine; a subreaper or a PID namespace ends the tree.

mod features;
mod landlock;
mod mounts;
mod namespaces;
mod procfs;
mod seccomp;
mod strays;
mod tree;

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::socket::MsgFlags;
use nix::unistd::{geteuid, getpid, getppid};

pub(crate) use self::landlock::ruleset;
use crate::error::{Error, Step};
use crate::keeper;
use crate::lifeline::Plan;
use crate::profile::Cage;
pub(crate) use features::{Features, detect};
pub(crate) use namespaces::isolate;
pub(crate) use strays::sweep_strays;
pub(crate) use tree::{Tree, memory_below};

pub(crate) const RECEIVE_FLAGS: MsgFlags = MsgFlags::MSG_CMSG_CLOEXEC;

pub(crate) const SYSTEM_PATHS: &[&str] = &[
    "/bin",
    "/etc",
    // Often a link into /run.
    "/etc/resolv.conf",
    "/gnu/store",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/sbin",
    // Runtimes size their thread pools and heaps by these three.
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/sys/kernel/mm/transparent_hugepage",
    "/usr",
    // Where openSUSE keeps its certificate bundle.
    "/var/lib/ca-certificates",
];

pub(crate) fn prepare_daemon() -> io::Result<()> {
    // glibc would keep up to eight heaps a core, each of which grows to its own high-water mark.
    #[cfg(target_env = "gnu")]
    // SAFETY: it sets a number under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 2)
    };
    prctl::set_dumpable(false)?;
    Ok(prctl::set_child_subreaper(true)?)
}

/// The kernel holds it for us; see [`running_binary`].
pub(crate) fn hold_binary() {}

/// This link leads to the file that we were started from, even after an upgrade has replaced it.
pub(crate) fn running_binary() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

pub(crate) fn close_inherited() {
    // SAFETY: nothing in this process owns a descriptor above 2 yet.
    if unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) } != 0 {
        // Kernels before 5.9, and some containers.
        keeper::close_listed("/proc/self/fd");
    }
}

pub(crate) fn become_keeper() -> io::Result<()> {
    prctl::set_name(&CString::new(keeper::NAME)?)?;
    Ok(strays::mark()?)
}

/// The child's command, and what it does to itself just before `exec`.
pub(crate) fn prepare(
    plan: &Plan,
    ruleset: Option<OwnedFd>,
) -> Result<(Command, impl keeper::BeforeExec + use<>), Error> {
    // Not sooner, as mapping the user into a namespace takes writing to our own files in /proc.
    prctl::set_dumpable(false).step("hide the keeper")?;
    let rules = match &plan.cage {
        Some(cage) => {
            let ruleset = ruleset.ok_or(Errno::EBADF).step("receive the Landlock rules")?;
            landlock::grant_own_mounts(&ruleset, cage)?;
            Some((ruleset, seccomp::filter(cage)?))
        }
        None => None,
    };
    let mut command = Command::new(&plan.program);
    command.arg0(&plan.name).args(&plan.args);

    let keeper = getpid();
    let confine = move || {
        prctl::set_pdeathsig(Signal::SIGKILL).step("tie the child to its keeper")?;
        if getppid() != keeper {
            return Err(Errno::ESRCH).step("tie the child to its keeper");
        }
        let Some((ruleset, filter)) = rules else { return Ok(()) };
        drop_capabilities().step("drop capabilities")?;
        prctl::set_no_new_privs().step("forbid new privileges")?;
        landlock::apply(&ruleset).step("apply the Landlock rules")?;
        seccompiler::apply_filter(&filter).map_err(io::Error::other).step("apply the seccomp filter")
    };
    Ok((command, confine))
}

/// Whether the child may make namespaces. That takes writing to `/proc`, which must then show only its own tree, and
/// through which root could change the kernel's settings.
fn may_nest(cage: &Cage) -> bool {
    cage.browser && cage.features.pid_namespace && !geteuid().is_root()
}

/// With no-new-privs set, `exec` cannot give these back, even to root.
fn drop_capabilities() -> nix::Result<()> {
    for capability in 0.. {
        // SAFETY: plain numbers. It fails past the last capability, or if we have none to drop it with.
        if unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability as libc::c_ulong) } != 0 {
            break;
        }
    }
    const VERSION_3: u32 = 0x2008_0522;
    let (mut header, sets) = ([VERSION_3, 0], [0u32; 6]);
    // SAFETY: version 3 takes a header of version and pid, and two triples of 32-bit sets.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) }).map(drop)
}

/// Opens a path that was checked as free of links, and fails if one has been put in since.
fn open_real(path: &Path) -> nix::Result<File> {
    let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    openat2(AT_FDCWD, path, how).map(File::from)
}
