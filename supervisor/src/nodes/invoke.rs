//! Sends one command to a node, and says honestly what is known of its fate.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use openclaw_protocol::node::{CANCEL_EVENT, InvokeCancel, InvokeRequest, NodeError, REQUEST_EVENT};
use serde_json::Value;
use tokio::sync::oneshot;

use super::connection::Waiting;
use super::{Connection, Nodes};
use crate::random;

/// Lets the node's own word on a missed deadline arrive first.
const GRACE: Duration = Duration::from_secs(5);
const MAX_WAITING: usize = 1024;
const MAX_FRAME_BYTES: usize = 25 << 20;

pub type Progress = Arc<dyn Fn(&str) + Send + Sync>;

pub struct Invocation {
    pub command: String,
    pub params: Value,
    /// The node's deadline.
    pub timeout: Duration,
    /// The same for every attempt at the same thing.
    pub key: Option<String>,
    /// Gets each chunk, in order. It must not block.
    pub progress: Option<Progress>,
}

#[derive(Debug, Clone)]
pub enum InvokeError {
    /// It was never sent, so it surely did not run.
    NotDispatched(String),
    /// It was sent, and its outcome is unknown.
    LinkLost,
    /// It was sent and then cancelled, and its outcome is unknown.
    TimedOut,
    /// The node's own answer.
    Failed(NodeError),
}

impl Invocation {
    pub fn new(command: &str, params: Value, timeout: Duration) -> Self {
        Self { command: command.to_owned(), params, timeout, key: None, progress: None }
    }

    pub fn keyed(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    pub fn on_progress(self, progress: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(progress)), ..self }
    }
}

impl Nodes {
    /// Dropping the future cancels the command, unless the link has closed, as it has at shutdown.
    pub async fn invoke(&self, id: &str, invocation: Invocation) -> Result<Value, InvokeError> {
        let Invocation { command, params, timeout, key, progress } = invocation;
        let refuse = |problem: String| Err(InvokeError::NotDispatched(problem));
        let Some(node) = self.get(id) else { return refuse("that node is not paired".into()) };
        let name = &node.name;
        let offline = || refuse(format!("the node {name} is not connected"));
        let Some(connection) = self.connection(id) else { return offline() };
        if !node.offers(&command) {
            return refuse(node.lacks(&command));
        }
        let request = InvokeRequest {
            id: random::uuid(),
            node_id: node.id.clone(),
            command,
            params_json: Some(params.to_string()),
            timeout_ms: Some(timeout.as_millis().try_into().unwrap_or(u64::MAX).max(1)),
            idempotency_key: key,
        };
        let (id, frame) = (request.id.clone(), Connection::frame(REQUEST_EVENT, request));
        if frame.len() > MAX_FRAME_BYTES {
            return refuse("the parameters are over the limit of 25 MiB".into());
        }

        let _room = match tokio::time::timeout(timeout, connection.make_room(frame.len())).await {
            Ok(Some(room)) => room,
            Ok(None) => return offline(),
            Err(_) => return refuse(format!("{name} is still busy with other large requests")),
        };
        let (result, answer) = oneshot::channel();
        match connection.waiting.lock().as_mut() {
            None => return offline(),
            Some(waiting) if waiting.len() >= MAX_WAITING => {
                return refuse(format!("{name} has {MAX_WAITING} invocations open already"));
            }
            Some(waiting) => drop(waiting.insert(id.clone(), Waiting { result, progress })),
        }
        let _open = Open { connection: &connection, id };
        connection.send(frame);
        match tokio::time::timeout(timeout.saturating_add(GRACE), answer).await {
            Ok(Ok(result)) => result.map_err(InvokeError::Failed),
            Ok(Err(_)) => Err(InvokeError::LinkLost),
            Err(_) => Err(InvokeError::TimedOut),
        }
    }
}

/// Cancels an invocation that is given up before its result.
struct Open<'a> {
    connection: &'a Connection,
    id: String,
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        let unanswered = self.connection.waiting.lock().as_mut().and_then(|waiting| waiting.remove(&self.id));
        if unanswered.is_some() {
            let cancel = InvokeCancel { invoke_id: self.id.clone(), node_id: self.connection.node.clone() };
            self.connection.send(Connection::frame(CANCEL_EVENT, cancel));
        }
    }
}

impl fmt::Display for InvokeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotDispatched(problem) => f.write_str(problem),
            Self::LinkLost => f.write_str("the link to the node was lost, so it is unknown whether this was done"),
            Self::TimedOut => f.write_str("the node did not answer in time, so it is unknown whether this was done"),
            Self::Failed(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for InvokeError {}
