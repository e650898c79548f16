//! The browsers of one machine: started by their first call, and stopped when idle, in the way, or broken.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::chromium::{Chromium, Setup};
use super::pipe::Pipe;
use super::{Action, Outcome, Request, profiles};
use crate::{HostGate, Machine};

/// Holds nothing until it is called.
pub struct Browsers {
    machine: Machine,
    state: PathBuf,
    /// By profile. A slot lives while it is called or its browser runs.
    slots: Mutex<HashMap<PathBuf, Weak<Slot>>>,
    /// Held while one is started, so that they are counted one after the other.
    starting: tokio::sync::Mutex<()>,
    /// Cuts off the calls that are under way, and is then replaced.
    stopping: Mutex<CancellationToken>,
}

struct Slot {
    /// Locked for the length of a call.
    browser: tokio::sync::Mutex<Option<Chromium>>,
    /// While it runs: its pipe, and when it was last used.
    life: Mutex<Option<(Pipe, Instant)>>,
}

impl Browsers {
    /// Profiles are kept under `state`, which `machine` must protect.
    pub fn new(machine: Machine, state: &Path) -> Self {
        let (slots, starting, stopping) = Default::default();
        Self { machine, state: state.to_owned(), slots, starting, stopping }
    }

    /// Does `request` in the browser of `session`. Without a `gate`, only listed hosts are reached.
    pub async fn call(
        &self,
        session: &str,
        setup: Setup,
        request: &Request,
        gate: Option<Arc<dyn HostGate>>,
    ) -> Outcome {
        let stopping = self.stopping.lock().clone();
        let outcome = stopping.run_until_cancelled(Box::pin(self.serve(session, setup, request, gate))).await;
        let cut_off = "the browser was stopped during this call, which may have been done; `navigate` starts a new one";
        outcome.unwrap_or_else(|| Outcome::failure(cut_off))
    }

    async fn serve(&self, session: &str, setup: Setup, request: &Request, gate: Option<Arc<dyn HostGate>>) -> Outcome {
        if let Err(refusal) = setup.settings.allows(&request.action) {
            return Outcome::failure(refusal);
        }
        let folder = profiles::folder(&self.state, session);
        let slot = self.slot(&folder);
        let mut browser = slot.browser.lock().await;
        let is_stop = matches!(request.action, Action::Stop);
        if let Some(old) = browser.take_if(|old| is_stop || old.pipe.is_closed() || old.setup != setup) {
            old.stop().await;
        }
        let chromium = match (&mut *browser, &request.action) {
            (Some(chromium), _) => chromium,
            (
                none,
                Action::Start | Action::Open { .. } | Action::Navigate { .. } | Action::Download { url: Some(_) },
            ) => match self.start(&slot, &folder, setup).await {
                Ok(chromium) => none.insert(chromium),
                Err(error) => return Outcome::failure(error),
            },
            (None, Action::Status | Action::Stop | Action::Tabs) => {
                return Outcome::of("running", false).with("tabs", [(); 0]);
            }
            (None, _) => {
                return Outcome::failure("the browser is not running, so no tab is open; `navigate` opens one");
            }
        };
        let outcome = chromium.perform(request, gate).await;
        *slot.life.lock() = Some((chromium.pipe.clone(), Instant::now()));
        outcome
    }

    /// Ends every browser, in the middle of a start or a call too, and lets each write its cookies.
    pub async fn stop_all(&self) {
        std::mem::take(&mut *self.stopping.lock()).cancel();
        let stop = |(_, slot): (PathBuf, Arc<Slot>)| async move {
            let mut browser = slot.browser.lock().await;
            if let Some(browser) = browser.take() {
                browser.stop().await;
            }
        };
        join_all(self.live().into_iter().map(stop)).await;
    }

    fn slot(&self, folder: &Path) -> Arc<Slot> {
        let mut slots = self.slots.lock();
        slots.retain(|_, slot| slot.strong_count() > 0);
        slots.get(folder).and_then(Weak::upgrade).unwrap_or_else(|| {
            let slot = Arc::new(Slot { browser: tokio::sync::Mutex::default(), life: Mutex::default() });
            slots.insert(folder.to_owned(), Arc::downgrade(&slot));
            slot
        })
    }

    fn live(&self) -> Vec<(PathBuf, Arc<Slot>)> {
        self.slots.lock().iter().filter_map(|(folder, slot)| Some((folder.clone(), slot.upgrade()?))).collect()
    }

    async fn start(&self, slot: &Arc<Slot>, folder: &Path, setup: Setup) -> Result<Chromium> {
        let _starting = self.starting.lock().await;
        let (in_use, slots): (Vec<_>, Vec<_>) = self.live().into_iter().unzip();
        make_room(slots, setup.settings.max_running.get()).await?;
        let own = folder.to_owned();
        tokio::task::spawn_blocking(move || profiles::prune(&own, &in_use)).await?;

        let idle = Duration::from_secs(setup.settings.idle_seconds.get().into());
        let chromium = Chromium::start(&self.machine, folder, setup).await?;
        *slot.life.lock() = Some((chromium.pipe.clone(), Instant::now()));
        tokio::spawn(slot.clone().watch(chromium.pipe.clone(), idle));
        Ok(chromium)
    }
}

async fn make_room(slots: Vec<Arc<Slot>>, most: usize) -> Result<()> {
    let mut running: Vec<_> = slots.into_iter().filter_map(|slot| Some((slot.last_used()?, slot))).collect();
    running.sort_by_key(|(used, _)| *used);
    let mut count = running.len();
    for (_, slot) in running {
        let idle = if count >= most { slot.browser.try_lock().ok().and_then(|mut idle| idle.take()) } else { None };
        if let Some(idle) = idle {
            idle.stop().await;
            count -= 1;
        }
    }
    if count >= most {
        bail!("{most} browsers are busy already (`browser.maxRunning`); try again soon");
    }
    Ok(())
}

impl Slot {
    fn last_used(&self) -> Option<Instant> {
        self.life.lock().as_ref().filter(|(pipe, _)| !pipe.is_closed()).map(|(_, used)| *used)
    }

    /// Lasts as long as the browser behind `pipe`.
    async fn watch(self: Arc<Self>, pipe: Pipe, idle: Duration) {
        while !pipe.is_closed() {
            tokio::select! {
                () = sleep_until(self.last_used().map_or_else(Instant::now, |used| used + idle)) => {}
                () = pipe.closed() => {}
            }
            let mut browser = self.browser.lock().await;
            if browser.is_none() {
                return;
            }
            let is_over = self.last_used().is_none_or(|used| !pipe.is_closed() && used.elapsed() >= idle);
            if let Some(over) = browser.take_if(|_| is_over) {
                over.stop().await;
            }
        }
    }
}
