//! The child's view of the file system: the host's, read-only except where writing is granted.
//!
//! Landlock already guards contents. Read-only mounts also guard modes, owners, times and extended attributes.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;

use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};

use super::open_real;
use crate::error::{Error, Step};
use crate::profile::{Cage, bytes};

const TERMINALS: &str = "/dev/pts";
const SHARED_MEMORY: &str = "/dev/shm";
const SERVICES: &str = "/run";

pub(super) fn arrange(cage: &Cage) -> Result<(), Error> {
    unshare(CloneFlags::CLONE_NEWNS).step("create a mount namespace")?;
    // First of all, so that nothing below reaches the host.
    let private = MsFlags::MS_REC | MsFlags::MS_PRIVATE;
    mount(None::<&str>, "/", None::<&str>, private, None::<&str>).step("make the mounts private")?;

    // Copies taken now stay writable when the originals become read-only.
    let mut writable = vec![];
    for path in &cage.grants.write {
        let step = format!("keep {} writable", path.display());
        let place = OwnedFd::from(open_real(path).step(&step)?);
        writable.push((copy_tree(&place).step(&step)?, place, step));
    }
    make_read_only().step("make the file system read-only")?;
    for (copy, place, step) in writable {
        attach(&copy, &place).step(&step)?;
    }

    let fresh = |kind: &str, path: &str, flags: MsFlags, options: &str| {
        mount(Some(kind), path, Some(kind), flags | MsFlags::MS_NOSUID, Some(options)).step(&format!("mount {path}"))
    };
    if cage.features.pid_namespace {
        let access = if super::may_nest(cage) { MsFlags::empty() } else { MsFlags::MS_RDONLY };
        fresh("proc", "/proc", access | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC, "")?;
    }
    // A browser may make Unix sockets even where Landlock cannot guard them, and the user's services listen in here.
    if cage.browser && Path::new(SERVICES).is_dir() && !cage.grants.write.iter().any(|path| path.starts_with(SERVICES))
    {
        fresh("tmpfs", SERVICES, MsFlags::MS_RDONLY, "")?;
    }
    for folder in private_folders(cage) {
        if folder == TERMINALS {
            fresh("devpts", folder, MsFlags::MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0600")?;
        } else {
            let size = cage.limits.memory_mb.map(|mb| format!("size={}", bytes(mb))).unwrap_or_default();
            fresh("tmpfs", folder, MsFlags::MS_NODEV, &size)?;
        }
    }
    Ok(())
}

/// Folders of which the child gets an empty one of its own. The host's hold the user's terminals and other programs'
/// memory. One that holds a grant is left as it is, and not opened up.
pub(super) fn private_folders(cage: &Cage) -> impl Iterator<Item = &'static str> {
    let granted = |folder: &str| cage.grants.read.iter().chain(&cage.grants.write).any(|path| path.starts_with(folder));
    let real = |folder: &str| Path::new(folder).symlink_metadata().is_ok_and(|meta| meta.is_dir());
    [TERMINALS, SHARED_MEMORY]
        .into_iter()
        .filter(move |folder| cage.features.namespaces && real(folder) && !granted(folder))
}

fn copy_tree(place: &OwnedFd) -> nix::Result<OwnedFd> {
    let flags = libc::OPEN_TREE_CLONE | (libc::O_CLOEXEC | libc::AT_EMPTY_PATH | libc::AT_RECURSIVE).cast_unsigned();
    // SAFETY: the arguments are an open descriptor and a C string, and the result is a new descriptor of our own.
    unsafe {
        let fd = Errno::result(libc::syscall(libc::SYS_open_tree, place.as_raw_fd(), c"".as_ptr(), flags))?;
        Ok(OwnedFd::from_raw_fd(fd as i32))
    }
}

fn make_read_only() -> nix::Result<()> {
    let change = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (root, size) = (c"/".as_ptr(), size_of_val(&change));
    // SAFETY: the arguments are a C string and a `mount_attr` with its size.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, root, libc::AT_RECURSIVE, &change, size)
    })
    .map(drop)
}

fn attach(tree: &OwnedFd, place: &OwnedFd) -> nix::Result<()> {
    let (empty, flags) = (c"".as_ptr(), libc::MOVE_MOUNT_F_EMPTY_PATH | libc::MOVE_MOUNT_T_EMPTY_PATH);
    // SAFETY: the arguments are open descriptors and C strings.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_move_mount, tree.as_raw_fd(), empty, place.as_raw_fd(), empty, flags)
    })
    .map(drop)
}
