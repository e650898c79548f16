//! Every paired node, in memory, with its connection if it has one.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use openclaw_protocol::mux::Incoming;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::door::Door;
use super::{Connection, allow};
use crate::app::App;
use crate::clock::{self, Millis};
use crate::config::Settings;
use crate::events::Listener;
use crate::store::nodes::Record;

const MIN_ID_PREFIX: usize = 6;
const MAX_NAMES_SHOWN: usize = 20;

type StreamHandler = fn(Arc<App>, Arc<Connection>, Incoming);

/// A node as it was at one moment.
#[derive(Clone)]
pub struct Node {
    pub id: String,
    pub name: String,
    pub platform: String,
    pub version: String,
    pub labels: Vec<String>,
    /// Declared, approved, and on the gateway's allow list.
    pub commands: Vec<String>,
    /// Declared, and waiting for an operator.
    pub unapproved: Vec<String>,
    pub connected: bool,
    pub draining: bool,
    /// Open invocations and streams, and work in the background.
    pub load: usize,
    /// It is `openclaw-node`, so it has streams.
    pub is_ours: bool,
    pub ephemeral: bool,
    pub address: Option<IpAddr>,
    /// When it last came or went, if it has since we started.
    pub changed_at: Option<Millis>,
}

impl Node {
    pub fn offers(&self, command: &str) -> bool {
        self.commands.iter().any(|offered| offered == command)
    }

    /// Why a command that it does not offer cannot be sent, and what would help.
    pub fn lacks(&self, command: &str) -> String {
        let name = &self.name;
        if self.unapproved.iter().any(|waiting| waiting == command) {
            return format!("{command} on {name} is not approved yet; run `openclaw-supervisor nodes approve {name}`");
        }
        format!("{name} does not offer {command:?}, or gateway.nodes.commands does not allow it")
    }
}

#[derive(Default)]
pub struct Nodes {
    /// How the gateway can be reached.
    pub door: watch::Sender<Door>,
    entries: Mutex<BTreeMap<String, Entry>>,
    changes: watch::Sender<()>,
    settings: OnceLock<watch::Receiver<Arc<Settings>>>,
    stream_handlers: Mutex<Vec<(&'static str, StreamHandler)>>,
}

#[derive(Default)]
struct Entry {
    record: Record,
    connection: Option<Arc<Connection>>,
    changed_at: Option<Millis>,
}

/// The node counts as connected until this is dropped.
pub struct Attached {
    app: Arc<App>,
    pub connection: Arc<Connection>,
}

impl Nodes {
    pub fn list(&self) -> Vec<Node> {
        let mut nodes: Vec<_> = self.entries.lock().values().map(|entry| self.snapshot(entry)).collect();
        nodes.sort_by(|one, other| one.name.cmp(&other.name));
        nodes
    }

    /// Whether none is paired.
    pub fn is_empty(&self) -> bool {
        self.entries.lock().is_empty()
    }

    pub fn get(&self, id: &str) -> Option<Node> {
        self.entries.lock().get(id).map(|entry| self.snapshot(entry))
    }

    /// By id, label, name or the start of an id. A label gives its least busy node that is connected and not draining;
    /// the others give one that may be offline. A label outranks a name, as a node chooses its own name.
    pub fn find(&self, selector: &str) -> Result<Node, String> {
        let (selector, entries) = (selector.trim(), self.entries.lock());
        let labelled: Vec<_> = entries.values().filter(|entry| entry.has_label(selector)).collect();
        if labelled.is_empty() || entries.contains_key(selector) {
            drop(entries);
            return self.find_one(selector);
        }
        let ready = labelled.into_iter().filter_map(|entry| Some((entry, entry.connection.as_ref()?)));
        // Equals are drawn by lot, so that a burst of sessions spreads before any of them counts as load.
        let chosen =
            ready.filter(|(_, link)| !link.is_draining()).min_by_key(|(_, link)| (link.load(), fastrand::u32(..)));
        let chosen = chosen.map(|(entry, _)| self.snapshot(entry));
        chosen.ok_or_else(|| format!("no node with the label {selector:?} is connected and taking work"))
    }

    /// Like [`find`](Self::find), but never by label.
    pub fn find_one(&self, selector: &str) -> Result<Node, String> {
        let (selector, entries) = (selector.trim(), self.entries.lock());
        let by_name = || entries.values().find(|entry| entry.record.name.eq_ignore_ascii_case(selector));
        let by_prefix = || {
            let mut fitting = entries.values().filter(|entry| entry.record.id.starts_with(selector));
            fitting.next().filter(|_| selector.len() >= MIN_ID_PREFIX && fitting.next().is_none())
        };
        entries.get(selector).or_else(by_name).or_else(by_prefix).map(|entry| self.snapshot(entry)).ok_or_else(|| {
            let names: Vec<_> =
                entries.values().take(MAX_NAMES_SHOWN).map(|entry| entry.record.name.as_str()).collect();
            match entries.len() {
                0 => format!("there is no node {selector:?}; pair one with `openclaw-supervisor nodes invite`"),
                1..=MAX_NAMES_SHOWN => format!("there is no node {selector:?}; these are paired: {}", names.join(", ")),
                _ => format!("there is no node {selector:?}; `openclaw-supervisor nodes` lists them"),
            }
        })
    }

    pub fn connection(&self, id: &str) -> Option<Arc<Connection>> {
        self.entries.lock().get(id)?.connection.clone()
    }

    /// `None` at `until`, or as soon as the node is no longer paired.
    pub async fn wait_connected(&self, id: &str, until: Instant) -> Option<Arc<Connection>> {
        let mut changes = self.changes.subscribe();
        loop {
            let connection = self.entries.lock().get(id)?.connection.clone();
            if connection.is_some() {
                return connection;
            }
            tokio::time::timeout_at(until, changes.changed()).await.ok()?.ok()?;
        }
    }

    /// `handler` gets the streams that nodes open under `name`. It must not block.
    pub fn accept_streams(&self, name: &'static str, handler: StreamHandler) {
        self.stream_handlers.lock().push((name, handler));
    }

    pub(super) fn stream_handler(&self, name: &str) -> Option<StreamHandler> {
        self.stream_handlers.lock().iter().find(|(accepted, _)| *accepted == name).map(|(_, handler)| *handler)
    }

    /// `None` if the node was revoked while it shook hands. An earlier connection is taken to be dead.
    pub fn attach(app: &Arc<App>, listener: &Arc<Listener>, address: IpAddr) -> Option<Attached> {
        let (nodes, id) = (&app.nodes, listener.caller.device.as_ref()?);
        let unsent_bytes = app.settings().config.limits.unsent_bytes.get();
        let mut entries = nodes.entries.lock();
        let entry = entries.get_mut(id)?;
        let connection = Arc::new(Connection::new(id.clone(), listener, address, entry.record.is_ours, unsent_bytes));
        if let Some(earlier) = entry.connection.replace(connection.clone()) {
            earlier.close("this node connected anew");
        }
        entry.changed_at = Some(clock::now());
        tracing::info!("node {} connected from {address}", entry.record.name);
        drop(entries);
        nodes.changes.send_replace(());
        Some(Attached { app: app.clone(), connection })
    }

    /// Closes every link, so that the tasks that a shutdown drops cancel nothing on the nodes.
    pub fn hang_up(&self) {
        let connections: Vec<_> =
            self.entries.lock().values_mut().filter_map(|entry| entry.connection.take()).collect();
        connections.iter().for_each(|connection| connection.close("the supervisor is stopping"));
    }

    pub(super) fn load(&self, settings: watch::Receiver<Arc<Settings>>, records: Vec<Record>) {
        let _ = self.settings.set(settings);
        records.into_iter().for_each(|record| self.put(record));
    }

    pub(super) fn put(&self, record: Record) {
        let mut entries = self.entries.lock();
        let entry = entries.entry(record.id.clone()).or_default();
        entry.record = record;
    }

    pub(super) fn remove(&self, id: &str) {
        let removed = self.entries.lock().remove(id);
        if let Some(connection) = removed.and_then(|entry| entry.connection) {
            connection.close("this node was revoked");
        }
        self.changes.send_replace(());
    }

    pub(super) fn len(&self) -> usize {
        self.entries.lock().len()
    }

    /// The ephemeral nodes that have been gone since before `since`. `started_at` counts for those not yet seen.
    pub(super) fn departed(&self, since: Millis, started_at: Millis) -> Vec<String> {
        let is_gone = |entry: &&Entry| {
            let last_seen = entry.changed_at.unwrap_or(started_at.max(entry.record.paired_at));
            entry.record.ephemeral && entry.connection.is_none() && last_seen < since
        };
        self.entries.lock().values().filter(is_gone).map(|entry| entry.record.id.clone()).collect()
    }

    fn snapshot(&self, Entry { record, connection, changed_at }: &Entry) -> Node {
        let settings = self.settings.get().map(|settings| settings.borrow().clone());
        let is_allowed = |command: &&String| {
            settings.as_ref().is_some_and(|settings| allow::allows(&settings.config.gateway, record.is_ours, command))
        };
        let allowed = record.declared.iter().filter(is_allowed).cloned();
        let (commands, unapproved) = allowed.partition(|command| record.approved.contains(command));
        Node {
            id: record.id.clone(),
            name: record.name.clone(),
            platform: record.platform.clone(),
            version: record.version.clone(),
            labels: record.labels.clone(),
            commands,
            unapproved,
            connected: connection.is_some(),
            draining: connection.as_ref().is_some_and(|connection| connection.is_draining()),
            load: connection.as_ref().map_or(0, |connection| connection.load()),
            is_ours: record.is_ours,
            ephemeral: record.ephemeral,
            address: connection.as_ref().map(|connection| connection.address),
            changed_at: *changed_at,
        }
    }
}

impl Entry {
    fn has_label(&self, wanted: &str) -> bool {
        self.record.labels.iter().any(|label| label.eq_ignore_ascii_case(wanted))
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        let nodes = &self.app.nodes;
        if let Some(entry) = nodes.entries.lock().get_mut(&self.connection.node)
            && entry.connection.take_if(|current| Arc::ptr_eq(current, &self.connection)).is_some()
        {
            entry.changed_at = Some(clock::now());
            tracing::info!("node {} disconnected", entry.record.name);
        }
        // Only now, so that whoever hears of the loss does not find this connection again.
        self.connection.close("");
    }
}
