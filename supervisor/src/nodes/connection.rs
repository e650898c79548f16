//! One node's link: what we wait for on it, and the few methods that the node may call.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use openclaw_protocol::WireError;
use openclaw_protocol::frame::{Event, Frame};
use openclaw_protocol::mux::{Mux, Side, Stream, Violation};
use openclaw_protocol::node::{
    EVENT_METHOD, InvokeProgress, InvokeResult, NodeError, NodeEvent, NodeState, PROGRESS_METHOD, RESULT_METHOD,
    STATE_EVENT,
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};
use tokio_util::sync::CancellationToken;

use super::invoke::Progress;
use crate::app::App;
use crate::events::{Listener, Outbound};

const BINS_METHOD: &str = "skills.bins";
pub const NODE_METHODS: [&str; 4] = [RESULT_METHOD, PROGRESS_METHOD, EVENT_METHOD, BINS_METHOD];
const MISSED_PINGS: u32 = 3;
/// A request up to this size never waits for another.
const SMALL_BYTES: usize = 8 << 10;

pub struct Connection {
    /// The node's id.
    pub node: String,
    pub address: IpAddr,
    /// Only `openclaw-node` has streams.
    pub mux: Option<Mux>,
    /// `None` once the link is gone.
    pub(super) waiting: Mutex<Option<HashMap<String, Waiting>>>,
    /// In bytes, for large requests that have no answer yet. More would get the node dismissed as a slow consumer.
    room: Semaphore,
    room_bytes: u32,
    listener: Weak<Listener>,
    state: Mutex<NodeState>,
    draining: CancellationToken,
}

pub(super) struct Waiting {
    pub result: oneshot::Sender<Result<Value, NodeError>>,
    pub progress: Option<Progress>,
}

impl Connection {
    pub(super) fn new(
        node: String,
        listener: &Arc<Listener>,
        address: IpAddr,
        has_streams: bool,
        unsent_bytes: usize,
    ) -> Self {
        let room_bytes = u32::try_from(unsent_bytes / 4 * 3).unwrap_or(u32::MAX);
        Self {
            node,
            address,
            mux: has_streams.then(|| Mux::new(Side::Gateway)),
            waiting: Mutex::new(Some(HashMap::new())),
            room: Semaphore::new(room_bytes as usize),
            room_bytes,
            listener: Arc::downgrade(listener),
            state: Mutex::default(),
            draining: CancellationToken::new(),
        }
    }

    /// A stream is not ordered with invocations.
    pub fn open(&self, name: &str, header: Value) -> io::Result<Stream> {
        let unsupported = || io::Error::new(io::ErrorKind::Unsupported, "this needs openclaw-node on that machine");
        self.mux.as_ref().ok_or_else(unsupported)?.open(name, header)
    }

    /// Resolves when the node says that it is about to stop. It then waits for its open streams to end.
    pub async fn draining(&self) {
        self.draining.cancelled().await;
    }

    pub fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    pub(super) fn load(&self) -> usize {
        let invocations = self.waiting.lock().as_ref().map_or(0, HashMap::len);
        invocations + self.mux.as_ref().map_or(0, Mux::open_streams) + self.state.lock().background as usize
    }

    /// How long silence may last, if the node has said how often it pings.
    pub fn silence_limit(&self) -> Option<Duration> {
        let seconds = self.state.lock().ping_seconds;
        (seconds > 0).then(|| Duration::from_secs(seconds.into()) * MISSED_PINGS)
    }

    pub(super) fn close(&self, reason: &'static str) {
        drop(self.waiting.lock().take());
        self.mux.iter().for_each(Mux::close);
        self.room.close();
        if let Some(listener) = self.listener.upgrade() {
            listener.dismiss(reason);
        }
    }

    /// An event for this node alone, which therefore has no `seq`.
    pub(super) fn frame(event: &str, payload: impl serde::Serialize) -> String {
        Frame::Event(Event { event: event.into(), payload: json!(payload), seq: None }).to_text()
    }

    /// Waits until a request of this size may be sent. `None` if the link is gone by then.
    pub(super) async fn make_room(&self, bytes: usize) -> Option<SemaphorePermit<'_>> {
        let needed = if bytes <= SMALL_BYTES { 0 } else { bytes.try_into().unwrap_or(u32::MAX) };
        self.room.acquire_many(needed.min(self.room_bytes)).await.ok()
    }

    pub(super) fn send(&self, frame: String) {
        if let Some(listener) = self.listener.upgrade() {
            listener.send(Outbound::Frame(frame));
        }
    }

    /// One of [`NODE_METHODS`]. It can only concern what was sent over this very connection.
    pub fn answer(&self, method: &str, params: Value) -> Result<Value, WireError> {
        let is_awaited = match method {
            RESULT_METHOD => {
                let result: InvokeResult = parse(method, params)?;
                self.check_own(&result.node_id)?;
                let waiting = self.waiting.lock().as_mut().and_then(|waiting| waiting.remove(&result.id));
                waiting.is_some_and(|waiting| waiting.result.send(result.into_result()).is_ok())
            }
            PROGRESS_METHOD => {
                let InvokeProgress { invoke_id, node_id, chunk, .. } = parse(method, params)?;
                self.check_own(&node_id)?;
                let found = self.waiting.lock().as_ref().and_then(|all| Some(all.get(&invoke_id)?.progress.clone()));
                found.iter().flatten().for_each(|progress| progress(&chunk));
                found.is_some()
            }
            // No other event has an effect: a node cannot start a turn.
            EVENT_METHOD => match parse(method, params)? {
                NodeEvent { event, payload_json: Some(text) } if event == STATE_EVENT => {
                    let state: NodeState = serde_json::from_str(&text)
                        .map_err(|error| WireError::invalid(format!("invalid {STATE_EVENT}: {error}")))?;
                    *self.state.lock() = state;
                    if state.draining {
                        self.draining.cancel();
                    }
                    true
                }
                _ => false,
            },
            // OpenClaw's host would run these without asking.
            _ => return Ok(json!({"bins": []})),
        };
        Ok(if is_awaited { json!({"ok": true}) } else { json!({"ok": true, "ignored": true}) })
    }

    /// Takes a binary frame.
    pub fn receive(self: &Arc<Self>, app: &Arc<App>, bytes: &[u8]) -> Result<(), Violation> {
        if let Some(incoming) = self.mux.as_ref().map(|mux| mux.receive(bytes)).transpose()?.flatten() {
            match app.nodes.stream_handler(&incoming.name) {
                Some(handler) => handler(app.clone(), self.clone(), incoming),
                None => incoming.stream.reset("the supervisor has no stream of this name"),
            }
        }
        Ok(())
    }

    fn check_own(&self, node: &str) -> Result<(), WireError> {
        (node == self.node).then_some(()).ok_or_else(|| WireError::invalid("nodeId mismatch"))
    }
}

fn parse<P: DeserializeOwned>(method: &str, params: Value) -> Result<P, WireError> {
    serde_json::from_value(params).map_err(|error| WireError::invalid(format!("invalid {method} params: {error}")))
}
