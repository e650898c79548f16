//! What the daemon hands invocations and streams to.

use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use openclaw_protocol::mux::Incoming;
use openclaw_protocol::node::{InvokeProgress, NodeError, PROGRESS_METHOD};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Link;
use crate::Error;

/// One family of commands. The runtime has one thread, so nothing here may block.
#[async_trait]
pub trait Capability: Send + Sync {
    /// Declared at each connect.
    fn commands(&self) -> Vec<&'static str>;

    /// Runs in a task of its own, which neither a cancel, the deadline nor a lost link drops.
    async fn invoke(&self, call: Call) -> Result<Value, NodeError>;

    /// The names of the streams that it accepts.
    fn streams(&self) -> &'static [&'static str] {
        &[]
    }

    /// Runs in a task of its own.
    async fn accept(&self, _link: Link, _incoming: Incoming) {}

    /// Work that has outlived its `invoke` or `accept`. Draining waits for it.
    fn load(&self) -> usize {
        0
    }

    /// Called just before the daemon exits.
    async fn stop(&self) {}
}

pub struct Call {
    pub command: String,
    pub params: Value,
    /// The same for every attempt at the same thing.
    pub key: Option<String>,
    pub deadline: Instant,
    /// Fires when the gateway cancels or the daemon stops: not at the deadline, and not for a lost link.
    pub cancel: CancellationToken,
    pub link: Link,
    pub(super) id: String,
    pub(super) node: String,
    pub(super) chunks: AtomicU64,
}

impl Call {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, NodeError> {
        serde_path_to_error::deserialize(&self.params)
            .map_err(|error| NodeError::invalid(format!("invalid {} params: {error}", self.command)))
    }

    /// Waits while the link is behind, and does nothing once it is gone.
    pub async fn progress(&self, chunk: &str) {
        let seq = self.chunks.fetch_add(1, Ordering::Relaxed);
        let progress =
            InvokeProgress { invoke_id: self.id.clone(), node_id: self.node.clone(), seq, chunk: chunk.to_owned() };
        self.link.request(PROGRESS_METHOD, json!(progress)).await;
    }
}

impl From<Error> for NodeError {
    fn from(error: Error) -> Self {
        match error {
            Error::Io { .. } | Error::Sandbox(_) => Self::unavailable(error.to_string()),
            _ => Self::invalid(error.to_string()),
        }
    }
}
