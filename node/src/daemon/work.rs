//! The invocations and streams that are under way. They belong to the daemon, and outlive any one link.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use openclaw_protocol::frame::Event;
use openclaw_protocol::mux::Incoming;
use openclaw_protocol::node::{
    CANCEL_EVENT, InvokeCancel, InvokeRequest, InvokeResult, NodeError, REQUEST_EVENT, RESULT_METHOD,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Call, Capability, Host, Link};

const MAX_INVOCATIONS: usize = 1024;
/// Also the deadline of an invocation that names none.
const MAX_DEADLINE: Duration = Duration::from_secs(30 * 24 * 3600);
const DRAIN_POLL: Duration = Duration::from_millis(50);

pub struct Work {
    pub host: Arc<Host>,
    pub draining: CancellationToken,
    capabilities: Vec<Arc<dyn Capability>>,
    /// Those that were declared at the latest connect.
    commands: Mutex<Vec<(&'static str, Arc<dyn Capability>)>>,
    cancels: Mutex<HashMap<String, CancellationToken>>,
    stopping: CancellationToken,
    invocations: TaskTracker,
    streams: TaskTracker,
    link: Mutex<Option<Link>>,
}

impl Work {
    pub fn new(host: Arc<Host>, capabilities: Vec<Arc<dyn Capability>>) -> Arc<Self> {
        let (draining, commands, cancels, stopping, invocations, streams, link) = Default::default();
        Arc::new(Self { host, draining, capabilities, commands, cancels, stopping, invocations, streams, link })
    }

    /// Asks each capability anew what it offers.
    pub fn commands(&self) -> Vec<String> {
        let offers =
            self.capabilities.iter().flat_map(|one| one.commands().into_iter().map(|name| (name, one.clone())));
        let mut commands = self.commands.lock();
        *commands = offers.collect();
        commands.iter().map(|(name, _)| (*name).to_owned()).collect()
    }

    pub fn set_link(&self, link: Option<Link>) {
        *self.link.lock() = link;
    }

    pub fn is_connected(&self) -> bool {
        self.link.lock().is_some()
    }

    pub fn background(&self) -> usize {
        self.capabilities.iter().map(|capability| capability.load()).sum()
    }

    pub fn take_event(self: &Arc<Self>, link: &Link, Event { event, payload, .. }: Event) {
        let taken = match event.as_str() {
            REQUEST_EVENT => serde_json::from_value(payload).map(|request| self.start(link, request)),
            CANCEL_EVENT => serde_json::from_value(payload).map(|InvokeCancel { invoke_id, .. }| {
                self.cancels.lock().get(&invoke_id).into_iter().for_each(CancellationToken::cancel);
            }),
            _ => Ok(()),
        };
        if let Err(error) = taken {
            tracing::warn!("ignored a malformed {event}: {:?}", error.classify());
        }
    }

    pub fn take_stream(&self, link: &Link, incoming: Incoming) {
        match self.capabilities.iter().find(|one| one.streams().contains(&incoming.name.as_str())).cloned() {
            Some(capability) => {
                let link = link.clone();
                self.streams.spawn(async move { capability.accept(link, incoming).await });
            }
            None => incoming.stream.reset(&format!("this node has no stream named {:?}", incoming.name)),
        }
    }

    fn start(self: &Arc<Self>, link: &Link, request: InvokeRequest) {
        let id = request.id.clone();
        // A repeated id is answered by its first invocation. Far past the limit, not even refusals may pile up.
        if self.cancels.lock().contains_key(&id) || self.invocations.len() >= 2 * MAX_INVOCATIONS {
            return;
        }
        let cancel = self.stopping.child_token();
        self.cancels.lock().insert(id.clone(), cancel.clone());
        let admitted = self.admit(link, request, cancel);
        let (work, link) = (self.clone(), link.clone());
        self.invocations.spawn(async move {
            let invoke = async {
                let (capability, call) = admitted?;
                capability.invoke(call).await
            };
            let fault = |_| Err(NodeError::unavailable("the node met a fault of its own; see its log"));
            let result = AssertUnwindSafe(invoke).catch_unwind().await.unwrap_or_else(fault);
            work.cancels.lock().remove(&id);
            let answer = |result| json!(InvokeResult::new(id.clone(), work.host.id.clone(), result));
            if !link.request(RESULT_METHOD, answer(result)).await {
                let error =
                    NodeError::new("RESULT_TOO_LARGE", "it was done, but its result is more than the gateway takes");
                link.request(RESULT_METHOD, answer(Err(error))).await;
            }
        });
    }

    fn admit(
        &self,
        link: &Link,
        request: InvokeRequest,
        cancel: CancellationToken,
    ) -> Result<(Arc<dyn Capability>, Call), NodeError> {
        let InvokeRequest { id, command, params_json, timeout_ms, idempotency_key: key, .. } = request;
        if self.invocations.len() >= MAX_INVOCATIONS {
            return Err(NodeError::unavailable(format!("a node runs at most {MAX_INVOCATIONS} invocations at once")));
        }
        let capability = self.commands.lock().iter().find(|(name, _)| *name == command).map(|(_, one)| one.clone());
        let capability = capability.ok_or_else(|| NodeError::unavailable("command not supported"))?;
        let params = match params_json.as_deref().filter(|text| !text.is_empty()).map(serde_json::from_str) {
            None | Some(Ok(Value::Null)) => json!({}),
            Some(parsed) => parsed.map_err(|error| NodeError::invalid(format!("paramsJSON is not JSON: {error}")))?,
        };
        let span = timeout_ms.filter(|millis| *millis > 0).map_or(MAX_DEADLINE, Duration::from_millis);
        let (deadline, link, node) = (Instant::now() + span.min(MAX_DEADLINE), link.clone(), self.host.id.clone());
        Ok((capability, Call { command, params, key, deadline, cancel, link, id, node, chunks: 0.into() }))
    }

    /// Tells the gateway to choose other nodes, and waits for what is under way.
    pub async fn drain(&self, patience: Duration) {
        self.draining.cancel();
        let busy = || self.invocations.len() + self.streams.len() + self.background();
        tracing::info!("draining: {} under way, for which it waits up to {} s", busy(), patience.as_secs());
        let idle = async {
            while busy() > 0 {
                sleep(DRAIN_POLL).await;
            }
        };
        if timeout(patience, idle).await.is_err() {
            tracing::warn!("drainSeconds have passed, so {} still under way will be ended", busy());
        }
    }

    pub async fn stop(&self) {
        self.stopping.cancel();
        futures_util::future::join_all(self.capabilities.iter().map(|capability| capability.stop())).await;
        self.invocations.close();
        self.invocations.wait().await;
        let link = self.link.lock().clone();
        if let Some(link) = link {
            link.flush().await;
        }
    }
}
