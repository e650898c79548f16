//! Starts, confines and ends process trees. Knows nothing of chat or agents: it applies the [`Profile`] that it is
//! handed and says what this kernel enforces.
//!
//! Every child runs under a [`keeper`], a second run of our own binary that holds one end of a socket pair, the
//! lifeline. When the other end closes, for whatever reason, the keeper ends the child's whole tree.
//!
//! ```no_run
//! use openclaw_sandbox::{Confinement, Exit, Launch, Network, Profile, keeper, prepare_daemon, spawn};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     keeper::enter();
//!     prepare_daemon()?;
//!     tokio::runtime::Runtime::new()?.block_on(async {
//!         let exit = Exit::open()?; // a proxy serves `exit.accept()`
//!         let profile = Profile {
//!             write: vec!["/srv/state/workspace".into()],
//!             protected: vec!["/srv/state".into()],
//!             network: Network::Proxied { door: exit.door(), publish: vec![3000] },
//!             ..Profile::default()
//!         };
//!         let mut launch = Launch::new("make", "/srv/state/workspace", Confinement::Confined(profile));
//!         launch.env.push(("HTTPS_PROXY".into(), format!("http://127.0.0.1:{}", exit.port()).into()));
//!         println!("{}", spawn(launch).await?.wait().await.status);
//!         Ok(())
//!     })
//! }
//! ```

#![allow(unsafe_code, reason = "the workspace's raw system calls live here")]

mod child;
pub mod egress;
mod error;
mod exit;
mod followed;
pub mod keeper;
mod lane;
mod launch;
mod lifeline;
mod namespace;
mod profile;
mod protection;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
mod spare;

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos/mod.rs")]
mod os;

pub use child::{Child, Ending, Handle};
pub use error::Error;
pub use exit::{Door, Exit};
pub use followed::{Followed, follow};
pub use lane::wait_for_lane;
pub use launch::{Confinement, Launch, Stdio, spawn};
pub use namespace::Namespace;
pub use profile::{Ceiling, Limit, Limits, Network, Profile};
pub use protection::{NetworkGuard, Protection, probe, try_probe};

/// Call once in a process that will [`spawn`], after [`keeper::enter`].
///
/// Other processes of the same user can then no longer debug this one. On Linux it also adopts the processes of a
/// keeper that gets killed, and ends them. Children started by other means are never signalled or reaped, so start
/// anything that may leave orphans through [`spawn`]: such orphans would stay here as zombies.
pub fn prepare_daemon() -> std::io::Result<()> {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    // A Mac starts us with 256, which a few dozen children would use up. It refuses more than this.
    const WANTED_DESCRIPTORS: u64 = 10_240;
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(WANTED_DESCRIPTORS)), hard);
    }
    os::prepare_daemon()
}
