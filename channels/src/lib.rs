//! Chat platforms behind one contract: receive, format, send, show an approval card.
//!
//! It knows nothing of agents, storage, or who may talk and approve.

pub mod config;
mod contract;
pub mod format;
#[cfg(feature = "adapters")]
mod irc;
pub mod plugin;

pub use async_trait::async_trait;
pub use contract::*;

/// The platforms that are built in.
#[cfg(feature = "adapters")]
pub const ADAPTERS: &[Adapter] = &[
    // One line a platform.
    irc::ADAPTER,
];
