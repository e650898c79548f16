//! OpenClaw's gateway wire: frames, the handshake, device identity, session keys, a client, and what passes
//! between a gateway and a node.
//!
//! It knows nothing of storage or agents.

pub mod client;
pub mod dial;
mod error;
pub mod frame;
pub mod handshake;
pub mod identity;
pub mod invite;
pub mod knock;
pub mod mux;
pub mod node;
pub mod session_key;

pub use error::{ErrorCode, WireError};
