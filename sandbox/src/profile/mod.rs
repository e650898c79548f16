//! What a child may reach, and the check that turns a [`Profile`] into the [`Cage`] that a keeper builds.

mod grants;
mod system;

use std::fmt;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::exit::Door;
use crate::os::Features;
pub(crate) use grants::Grants;

/// What a confined child may reach. Paths are absolute, and cover everything beneath them.
///
/// Every child can also read the system's programs, libraries and public settings (`/usr`, `/etc`, `/proc` and so
/// on), and use `/dev/null` and its like. It has no temporary folder until one is granted.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// To read and execute. Paths that do not exist are left out.
    pub read: Vec<PathBuf>,
    /// To read, execute and change. These must exist, and may not cover our own binary.
    pub write: Vec<PathBuf>,
    /// A grant that is one of these or lies above one is refused. A grant strictly inside one is allowed, as a
    /// workspace inside the state folder is, so list a secret file itself if nothing may ever grant it.
    pub protected: Vec<PathBuf>,
    /// Folders that other children can write. A grant may not follow a link that lies in one.
    pub shared: Vec<PathBuf>,
    pub network: Network,
    pub limits: Limits,
    pub ceiling: Ceiling,
    /// Adds what Chromium cannot start without: a Unix socket to listen on and, where that is safe, namespaces for a
    /// sandbox of its own. On macOS, the system services that it draws with.
    pub browser: bool,
    /// On macOS, adds Apple events to Messages, which then acts for the child outside the sandbox.
    pub messages: bool,
}

#[derive(Clone, Debug, Default)]
pub enum Network {
    /// No way out. With namespaces the child still has a loopback of its own.
    #[default]
    None,
    /// The only way out is the [`Exit`](crate::Exit) that `door` came from.
    ///
    /// If the child shares the host's network, it may serve on the `publish` ports, and there is nothing to forward.
    /// If it has a [`namespace`](crate::Child::namespace), the caller forwards them into that.
    Proxied { door: Door, publish: Vec<u16> },
    /// The host's whole network, loopback included: for a user who accepts [`Error::CannotRestrictNetwork`].
    Open,
}

/// Limits on a whole tree. `None` lifts one.
///
/// The keeper measures the tree between four times a second and, when it is idle, once in two seconds, and ends it
/// when it is over. The kernel's own limits will not do: they count reserved address space, and processes by user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Limits {
    /// Processes and their threads. Default: 4096.
    pub processes: Option<NonZeroU32>,
    /// Memory in use, in MiB, not counting mapped files. Default: three quarters of the machine's.
    pub memory_mb: Option<NonZeroU64>,
    /// The size of any file written, in MiB; the writer gets SIGXFSZ. Default: none.
    pub file_mb: Option<NonZeroU64>,
}

impl Default for Limits {
    fn default() -> Self {
        // SAFETY: `sysconf` takes and returns plain numbers.
        let [pages, page] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
        let machine_mb = u64::try_from(pages.saturating_mul(page) >> 20).unwrap_or(0);
        Self { processes: NonZeroU32::new(4096), memory_mb: NonZeroU64::new(machine_mb / 4 * 3), file_mb: None }
    }
}

pub(crate) fn bytes(mb: NonZeroU64) -> u64 {
    mb.get().saturating_mul(1 << 20)
}

/// A limit that a tree went over, with the value it had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    Processes(NonZeroU32),
    MemoryMb(NonZeroU64),
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Processes(count) => write!(f, "the limit of {count} processes and threads (`processes`)"),
            Self::MemoryMb(mb) => write!(f, "the limit of {mb} MiB of memory (`memoryMb`)"),
        }
    }
}

/// Makes Linux use less than the kernel offers, and a config section. macOS ignores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ceiling {
    /// The highest Landlock version to use; 0 acts as a kernel without Landlock.
    pub landlock_abi: Option<u32>,
    /// Default: true.
    pub namespaces: bool,
}

impl Default for Ceiling {
    fn default() -> Self {
        Self { landlock_abi: None, namespaces: true }
    }
}

/// A profile that has passed its checks, in the form that travels to a keeper.
#[derive(Serialize, Deserialize)]
pub(crate) struct Cage {
    pub grants: Grants,
    pub reach: Reach,
    pub limits: Limits,
    pub features: Features,
    pub browser: bool,
    pub messages: bool,
}

/// [`Network`] as plain data.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) enum Reach {
    None,
    Proxied { exit: u16, publish: Vec<u16> },
    Open,
}

impl Profile {
    /// Refuses the paths that [`spawn`](crate::spawn) would refuse, without starting anything.
    pub fn check(&self) -> Result<(), Error> {
        Grants::of(self).map(drop)
    }

    pub(crate) fn cage(&self, features: &Features) -> Result<Cage, Error> {
        let features = features.under(self.ceiling);
        features.require()?;
        let reach = match &self.network {
            Network::None => Reach::None,
            Network::Proxied { .. } if features.network() == crate::NetworkGuard::Unavailable => {
                return Err(Error::CannotRestrictNetwork);
            }
            Network::Proxied { door, publish } => Reach::Proxied { exit: door.port, publish: publish.clone() },
            Network::Open => Reach::Open,
        };
        Ok(Cage {
            grants: Grants::of(self)?,
            reach,
            limits: self.limits,
            features,
            browser: self.browser,
            messages: self.messages,
        })
    }
}
