//! OpenClaw's gateway wire: frames, the handshake, device identity, session keys and a client.
//!
//! It knows nothing of storage or agents.

pub mod client;
mod error;
pub mod frame;
pub mod handshake;
pub mod identity;
pub mod session_key;

pub use error::{ErrorCode, WireError};
