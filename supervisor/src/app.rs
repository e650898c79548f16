//! The handles that the parts of a running supervisor share.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use openclaw_node::Machine;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::agents::{self, Pool};
use crate::approvals::Approval;
use crate::browser::Browsers;
use crate::budgets::Budgets;
use crate::chats::Chats;
use crate::clock::{self, Millis};
use crate::config::Settings;
use crate::delivery::Deliveries;
use crate::events::Events;
use crate::gate::Grants;
use crate::hooks::Hooks;
use crate::inbox::Outcome;
use crate::lanes::Lanes;
use crate::mcp::Servers;
use crate::media::Media;
use crate::memory::Memories;
use crate::metrics::otlp::Exporter;
use crate::models::Models;
use crate::nodes::Nodes;
use crate::page::Links;
use crate::places::Places;
use crate::plugins::Services;
use crate::schedule::Schedule;
use crate::store::Store;
use crate::store::inbox::InboxId;
use crate::waiters::Waiters;

pub struct App {
    settings: watch::Sender<Arc<Settings>>,
    /// Why the latest edit of the config was not applied.
    pub config_error: Mutex<Option<String>>,
    pub store: Store,
    pub events: Events,
    pub lanes: Lanes,
    pub pool: Pool,
    pub machine: Machine,
    pub grants: Grants,
    pub chats: Chats,
    pub deliveries: Deliveries,
    pub nodes: Nodes,
    pub page_links: Links,
    pub places: Places,
    pub browser: Browsers,
    pub mcp: Servers,
    pub plugins: Services,
    pub models: Models,
    pub media: Media,
    pub memory: Memories,
    pub schedule: Schedule,
    pub hooks: Hooks,
    /// Rings when a task ends.
    pub task_ended: Notify,
    pub budgets: Budgets,
    pub outcomes: Waiters<InboxId, Outcome>,
    pub rulings: Waiters<String, Approval>,
    pub telemetry: Exporter,
    /// Rings when a restore waits for us to start again.
    pub restart: Notify,
    pub started_at: Millis,
    shutdown: CancellationToken,
    tracker: TaskTracker,
}

impl App {
    pub fn new(settings: Settings, store: Store, grants: Grants) -> Arc<Self> {
        Arc::new(Self {
            machine: agents::machine(&settings),
            lanes: Lanes::new(&settings.config.agents.defaults),
            settings: watch::Sender::new(Arc::new(settings)),
            config_error: Mutex::default(),
            store,
            events: Events::default(),
            pool: Pool::default(),
            grants,
            chats: Chats::default(),
            deliveries: Deliveries::default(),
            nodes: Nodes::default(),
            page_links: Links::default(),
            places: Places::default(),
            browser: Browsers::default(),
            mcp: Servers::default(),
            plugins: Services::default(),
            models: Models::default(),
            media: Media::default(),
            memory: Memories::default(),
            schedule: Schedule::default(),
            hooks: Hooks::default(),
            task_ended: Notify::new(),
            budgets: Budgets::default(),
            outcomes: Waiters::default(),
            rulings: Waiters::default(),
            telemetry: Exporter::default(),
            restart: Notify::new(),
            started_at: clock::now(),
            shutdown: CancellationToken::new(),
            tracker: TaskTracker::new(),
        })
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    pub fn settings_changes(&self) -> watch::Receiver<Arc<Settings>> {
        self.settings.subscribe()
    }

    pub fn apply(&self, settings: Settings) {
        self.lanes.resize(&self.settings().config.agents.defaults, &settings.config.agents.defaults);
        openclaw_node::logs::configure(&settings.config.logging);
        agents::protect(&self.machine, &settings);
        self.settings.send_replace(Arc::new(settings));
        *self.config_error.lock() = None;
    }

    /// The task is dropped at shutdown wherever it stands. The store then looks as after a crash, so there is one way to recover.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn_boxed(Box::pin(task));
    }

    /// So that a large future is not copied from wrapper to wrapper, and the runtime's code is there once.
    fn spawn_boxed(&self, task: BoxFuture<'static, ()>) {
        let shutdown = self.shutdown.clone();
        self.tracker.spawn(async move {
            tokio::select! {
                biased;
                () = shutdown.cancelled() => {}
                () = task => {}
            }
        });
    }

    /// Resolves when every task has been dropped.
    pub async fn stop_tasks(&self) {
        self.shutdown.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}
