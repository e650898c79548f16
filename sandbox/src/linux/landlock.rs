//! The Landlock rules: files, and where the kernel has them, TCP ports, signals and Unix sockets.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope,
};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};

use super::features::ABI_SCOPES;
use super::{mounts, open_real};
use crate::error::{Error, Step};
use crate::profile::{Cage, Reach};

/// `/dev/tty` is the child's own terminal, if it has one.
const DEVICES: &[&str] = &["/dev/full", "/dev/null", "/dev/random", "/dev/tty", "/dev/urandom", "/dev/zero"];

/// Built by the daemon while the keeper's binary loads, which hides most of its cost.
pub(crate) fn ruleset(cage: &Cage, stdio: &[OwnedFd]) -> Result<Option<OwnedFd>, Error> {
    let created = create(cage).map_err(io::Error::other).map(Option::<OwnedFd>::from);
    let ruleset = created.and_then(|fd| Ok(fd.ok_or(Errno::ENOSYS)?)).step("create the Landlock rules")?;
    let rules = Rules { ruleset: &ruleset, abi: abi(cage) };
    let device = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::IoctlDev;

    cage.grants.read.iter().try_for_each(|path| rules.grant(path, read(cage)))?;
    cage.grants.list.iter().try_for_each(|path| rules.grant(path, AccessFs::ReadDir.into()))?;
    cage.grants.write.iter().try_for_each(|path| rules.grant(path, write(cage)))?;
    DEVICES.iter().try_for_each(|path| rules.grant(path.as_ref(), device))?;
    // In some containers this is a link into /dev/pts, and covered by that.
    if cage.features.namespaces && !Path::new("/dev/ptmx").is_symlink() {
        rules.grant("/dev/ptmx".as_ref(), device)?;
    }
    stdio.iter().try_for_each(|stream| rules.grant_stream(stream)).step("grant the standard streams")?;
    Ok(Some(ruleset))
}

/// Adds the folders that the keeper may have mounted afresh.
pub(super) fn grant_own_mounts(ruleset: &OwnedFd, cage: &Cage) -> Result<(), Error> {
    let rules = Rules { ruleset, abi: abi(cage) };
    mounts::private_folders(cage).try_for_each(|path| rules.grant(path.as_ref(), write(cage)))?;
    // Landlock itself closes the environment, memory and descriptors of processes outside the sandbox.
    let access = if super::may_nest(cage) { read(cage) | AccessFs::WriteFile } else { read(cage) };
    rules.grant("/proc".as_ref(), access)
}

pub(super) fn apply(ruleset: &OwnedFd) -> nix::Result<()> {
    // SAFETY: plain numbers.
    Errno::result(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) }).map(drop)
}

fn abi(cage: &Cage) -> ABI {
    ABI::from(cage.features.abi.cast_signed())
}

fn read(cage: &Cage) -> BitFlags<AccessFs> {
    AccessFs::from_read(abi(cage))
}

fn write(cage: &Cage) -> BitFlags<AccessFs> {
    AccessFs::from_all(abi(cage)) & !(AccessFs::MakeChar | AccessFs::MakeBlock)
}

fn create(cage: &Cage) -> Result<RulesetCreated, RulesetError> {
    // The crate's default is to skip in silence whatever the kernel lacks.
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi(cage)))?;
    if cage.features.abi >= ABI_SCOPES {
        ruleset = ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
    }
    match &cage.reach {
        Reach::Proxied { exit, publish } if !cage.features.namespaces => {
            let both = AccessNet::BindTcp | AccessNet::ConnectTcp;
            let ruleset =
                ruleset.handle_access(both)?.create()?.add_rule(NetPort::new(*exit, AccessNet::ConnectTcp))?;
            publish.iter().try_fold(ruleset, |ruleset, &port| ruleset.add_rule(NetPort::new(port, both)))
        }
        _ => ruleset.create(),
    }
}

/// Adds rules for files. The crate cannot take over a ruleset's descriptor, and examines every file that it is given.
struct Rules<'a> {
    ruleset: &'a OwnedFd,
    abi: ABI,
}

impl Rules<'_> {
    fn grant(&self, path: &Path, access: BitFlags<AccessFs>) -> Result<(), Error> {
        let granted = match open_real(path) {
            // What we cannot reach, the child could not either.
            Err(Errno::ENOENT | Errno::EACCES) => Ok(()),
            Err(errno) => Err(errno),
            Ok(file) => self.add(&file, access),
        };
        granted.map_err(|errno| Error::Setup { step: format!("grant {}", path.display()), source: errno.into() })
    }

    /// Lets `/dev/stdout` and its like be reopened when they lead to a file or terminal. Pipes need no rule.
    fn grant_stream(&self, stream: &OwnedFd) -> io::Result<()> {
        let file = File::from(stream.try_clone()?);
        if !(file.metadata()?.is_file() || file.is_terminal()) {
            return Ok(());
        }
        let write = AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
        let access = match OFlag::from_bits_truncate(fcntl(stream, FcntlArg::F_GETFL)?) & OFlag::O_ACCMODE {
            OFlag::O_WRONLY => write,
            OFlag::O_RDWR => write | AccessFs::ReadFile,
            _ => AccessFs::ReadFile.into(),
        };
        // A file with no place in the tree, such as a memfd, takes no rule and needs none.
        self.add(&file, access).or(Ok(()))
    }

    fn add(&self, file: &File, access: BitFlags<AccessFs>) -> nix::Result<()> {
        #[repr(C, packed)]
        struct Beneath {
            access: u64,
            file: RawFd,
        }
        const PATH_BENEATH: u32 = 1;
        let add = |possible: BitFlags<AccessFs>| {
            let rule = Beneath { access: (access & possible).bits(), file: file.as_raw_fd() };
            // SAFETY: `rule` has the layout of the kernel's `landlock_path_beneath_attr`.
            Errno::result(unsafe {
                libc::syscall(libc::SYS_landlock_add_rule, self.ruleset.as_raw_fd(), PATH_BENEATH, &rule, 0)
            })
        };
        match add(AccessFs::from_all(self.abi)) {
            // It is no folder. Being told so is cheaper than asking first, for the hundreds of entries of /etc.
            Err(Errno::EINVAL) => add(AccessFs::from_file(self.abi)),
            added => added,
        }
        .map(drop)
    }
}
