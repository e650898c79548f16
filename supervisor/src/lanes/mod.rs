//! One turn at a time in each session, and a limit on turns overall.

mod machine;
mod queue;
mod seat;

use std::collections::HashMap;
use std::sync::Arc;

use machine::{Discarded, Effect, Lane};
pub use machine::{Event, Waiting};
use openclaw_protocol::session_key::SessionKey;
use parking_lot::Mutex;
use queue::DropRule;
pub use queue::{QueueMode, QueueSettings};
pub use seat::Seat;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;

use crate::app::App;
use crate::config::Defaults;
use crate::inbox::{self, Outcome, Status};
use crate::store::inbox::InboxId;
use crate::{store, tasks, turns};

/// Only sessions with work have an entry.
pub struct Lanes {
    busy: Mutex<HashMap<SessionKey, (Lane, Controls)>>,
    slots: Arc<Semaphore>,
    /// Apart, so that subagents can neither crowd out people nor wait for their parents' slots.
    subagent_slots: Arc<Semaphore>,
    emptied: Notify,
}

/// How a lane reaches its running turn.
#[derive(Clone, Default)]
pub struct Controls {
    pub interrupt: CancellationToken,
    pub abort: CancellationToken,
}

/// Waiting messages that a turn has been handed between two of its steps.
#[derive(Clone, Default)]
pub struct Steering {
    /// The turn now answers these too.
    pub joined: Vec<InboxId>,
    /// These keep their place in the queue.
    pub shown: Vec<InboxId>,
}

impl Lanes {
    pub fn new(defaults: &Defaults) -> Self {
        let [slots, subagent_slots] = limits(defaults).map(|limit| Arc::new(Semaphore::new(limit as usize)));
        Self { busy: Mutex::default(), slots, subagent_slots, emptied: Notify::new() }
    }

    /// A lower limit takes hold as running turns end.
    pub fn resize(&self, from: &Defaults, to: &Defaults) {
        for ((slots, from), to) in [&self.slots, &self.subagent_slots].into_iter().zip(limits(from)).zip(limits(to)) {
            slots.add_permits(to.saturating_sub(from) as usize);
            if to < from {
                let surplus = slots.clone().acquire_many_owned(from - to);
                tokio::spawn(async { surplus.await.map(|permits| permits.forget()) });
            }
        }
    }

    /// The sessions that have a turn running or a message waiting.
    pub fn active(&self) -> Vec<SessionKey> {
        self.busy.lock().keys().cloned().collect()
    }

    pub fn is_busy(&self, key: &SessionKey) -> bool {
        self.busy.lock().contains_key(key)
    }

    pub async fn until_idle(&self, key: &SessionKey) {
        loop {
            let emptied = self.emptied.notified();
            if !self.is_busy(key) {
                return;
            }
            emptied.await;
        }
    }

    /// Whether a turn runs in the session, and how many messages wait.
    pub fn load(&self, key: &SessionKey) -> (bool, usize) {
        self.busy.lock().get(key).map_or((false, 0), |(lane, _)| (lane.is_running(), lane.waiting()))
    }

    /// Running turns and waiting messages, over all sessions.
    pub fn total_load(&self) -> (usize, usize) {
        let add = |(running, waiting), (lane, _): &(Lane, _)| {
            (running + usize::from(lane.is_running()), waiting + lane.waiting())
        };
        self.busy.lock().values().fold((0, 0), add)
    }
}

fn limits(defaults: &Defaults) -> [u32; 2] {
    [defaults.max_concurrent(), defaults.subagents.max_concurrent()]
}

/// Feeds an event to a session's lane and carries out what follows. Only [`Event::Boundary`] returns anything.
pub fn dispatch(app: &Arc<App>, key: &SessionKey, event: Event) -> Steering {
    let mut busy = app.lanes.busy.lock();
    let (lane, controls) = busy.entry(key.clone()).or_default();
    let mut steering = Steering::default();
    for effect in lane.handle(event) {
        let (task_app, task_key) = (app.clone(), key.clone());
        match effect {
            Effect::Start(messages) => {
                *controls = Controls::default();
                let slots = if tasks::is_subagent(key) { &app.lanes.subagent_slots } else { &app.lanes.slots };
                let (controls, seat) = (controls.clone(), Seat::new(slots.clone()));
                app.spawn(async move {
                    turns::run(&task_app, &task_key, messages, seat, controls).await;
                    dispatch(&task_app, &task_key, Event::Ended);
                });
            }
            Effect::Debounce(id, pause) => app.spawn(async move {
                tokio::time::sleep(pause).await;
                dispatch(&task_app, &task_key, Event::Quiet(id));
            }),
            Effect::Steer { joined, shown } => steering = Steering { joined, shown },
            Effect::Interrupt => controls.interrupt.cancel(),
            Effect::Abort => controls.abort.cancel(),
            Effect::Discard(id, why) => app.spawn(discard(task_app, id, why)),
        }
    }
    if !lane.is_running() && lane.waiting() == 0 {
        busy.remove(key);
        app.lanes.emptied.notify_waiters();
    }
    steering
}

async fn discard(app: Arc<App>, id: InboxId, why: Discarded) {
    let outcome = match why {
        Discarded::Stopped => Outcome::stopped(),
        Discarded::Superseded => Outcome::new(Status::Aborted, "A newer message took its place."),
        Discarded::Overflow { rule, cap } => Outcome::new(
            if rule == DropRule::Summarize { Status::Summarized } else { Status::Dropped },
            format!("A message was dropped, as {cap} were waiting already (messages.queue.cap)."),
        ),
    };
    let store = app.store.clone();
    let record = move |tx: &store::Tx| {
        let audience = store::inbox::get(tx, id)?.and_then(|message| message.envelope.audience());
        if let Some(audience) = audience.filter(|_| outcome.status == Status::Summarized) {
            store::inbox::owe_summary(tx, id, &audience)?;
        }
        inbox::settle(&app, tx, &[id], &outcome)
    };
    store.persist(record).await;
}
