//! Broadcasts to the gateway's clients, each behind a queue that is bounded in bytes.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use openclaw_policies::scopes::Scope;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{mpsc, watch};

use crate::gateway::Caller;
use crate::redact;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Topic {
    Tick,
    Shutdown,
    Chat,
    Agent,
    /// The `agent` event, for clients that asked for tool calls.
    AgentTool,
    SessionsChanged,
    ApprovalRequested,
    ApprovalResolved,
    /// The same two, in the only form that OpenClaw's TUI shows.
    PluginApprovalRequested,
    PluginApprovalResolved,
    PairingRequested,
    PairingResolved,
    NodePairingRequested,
    NodePairingResolved,
    Cron,
    Task,
    Canvas,
}

impl Topic {
    pub const ADVERTISED: [Self; 14] = [
        Self::Tick,
        Self::Shutdown,
        Self::Chat,
        Self::Agent,
        Self::SessionsChanged,
        Self::ApprovalRequested,
        Self::ApprovalResolved,
        Self::PairingRequested,
        Self::PairingResolved,
        Self::NodePairingRequested,
        Self::NodePairingResolved,
        Self::Cron,
        Self::Task,
        Self::Canvas,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Tick => "tick",
            Self::Shutdown => "shutdown",
            Self::Chat => "chat",
            Self::Agent | Self::AgentTool => "agent",
            Self::SessionsChanged => "sessions.changed",
            Self::ApprovalRequested => "exec.approval.requested",
            Self::ApprovalResolved => "exec.approval.resolved",
            Self::PluginApprovalRequested => "plugin.approval.requested",
            Self::PluginApprovalResolved => "plugin.approval.resolved",
            Self::PairingRequested => "device.pair.requested",
            Self::PairingResolved => "device.pair.resolved",
            Self::NodePairingRequested => "node.pair.requested",
            Self::NodePairingResolved => "node.pair.resolved",
            Self::Cron => "cron",
            Self::Task => "task",
            Self::Canvas => "canvas",
        }
    }

    fn reaches(self, caller: &Caller) -> bool {
        match self {
            Self::Tick | Self::Shutdown => true,
            Self::Chat | Self::Agent | Self::SessionsChanged | Self::Cron | Self::Task | Self::Canvas => {
                caller.has(Scope::Read)
            }
            Self::AgentTool => caller.has(Scope::Read) && caller.wants_tool_events,
            Self::ApprovalRequested | Self::ApprovalResolved => caller.has(Scope::Approvals),
            Self::PluginApprovalRequested | Self::PluginApprovalResolved => {
                caller.has(Scope::Approvals) && caller.is_openclaw_tui()
            }
            Self::PairingRequested | Self::PairingResolved | Self::NodePairingRequested | Self::NodePairingResolved => {
                caller.has(Scope::Pairing)
            }
        }
    }
}

pub enum Outbound {
    /// The payload is serialised once for all clients.
    Event(Topic, Arc<str>),
    Frame(String),
}

impl Outbound {
    pub fn len(&self) -> usize {
        match self {
            Self::Event(_, payload) => payload.len(),
            Self::Frame(text) => text.len(),
        }
    }
}

/// The sending side of one connection.
pub struct Listener {
    pub caller: Caller,
    queue: mpsc::UnboundedSender<Outbound>,
    unsent: AtomicUsize,
    max_unsent: usize,
    dismissal: watch::Sender<Option<&'static str>>,
}

impl Listener {
    /// A client that falls too far behind is dismissed, so that it never slows a turn or another client.
    pub fn send(&self, outbound: Outbound) {
        if self.unsent.fetch_add(outbound.len(), Ordering::Relaxed) > self.max_unsent {
            self.dismiss("slow consumer: over limits.unsentBytes");
        } else {
            let _ = self.queue.send(outbound);
        }
    }

    pub fn mark_sent(&self, bytes: usize) {
        self.unsent.fetch_sub(bytes, Ordering::Relaxed);
    }

    pub fn dismiss(&self, reason: &'static str) {
        self.dismissal.send_if_modified(|first| first.is_none() && first.replace(reason).is_none());
    }

    pub async fn dismissed(&self) -> &'static str {
        self.dismissal.subscribe().wait_for(Option::is_some).await.ok().and_then(|reason| *reason).unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Events(Mutex<Vec<Weak<Listener>>>);

impl Events {
    /// It listens until the `Listener` is dropped.
    pub fn listen(&self, caller: Caller, max_unsent: usize) -> (Arc<Listener>, mpsc::UnboundedReceiver<Outbound>) {
        let (queue, outbound) = mpsc::unbounded_channel();
        let dismissal = watch::Sender::default();
        let listener = Arc::new(Listener { caller, queue, unsent: AtomicUsize::new(0), max_unsent, dismissal });
        let mut listeners = self.0.lock();
        listeners.retain(|other| other.strong_count() > 0);
        listeners.push(Arc::downgrade(&listener));
        (listener, outbound)
    }

    pub fn listeners(&self) -> Vec<Arc<Listener>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// `payload` is built only if someone will get it.
    pub fn emit(&self, topic: Topic, payload: impl FnOnce() -> Value) {
        let mut audience = self.listeners();
        audience.retain(|listener| topic.reaches(&listener.caller));
        if !audience.is_empty() {
            let mut payload = payload();
            redact::json(&mut payload);
            let text: Arc<str> = payload.to_string().into();
            audience.iter().for_each(|listener| listener.send(Outbound::Event(topic, text.clone())));
        }
    }
}
