//! Speaks the Agent Client Protocol over any byte stream, as agent and as client.
//!
//! It knows nothing of processes or storage.

pub mod agent;
pub mod client;
