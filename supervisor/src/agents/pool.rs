//! Keeps each session's agent process warm between turns, within a cap and for a while.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use openclaw_backends::ToolSpec;
use openclaw_protocol::session_key::SessionKey;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::choice::Choice;
use crate::app::App;
use crate::config;
use crate::inbox::Profile;
use crate::turns::Workplace;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(8);
/// A session that has not crashed for this long starts with a clean record.
const CRASH_MEMORY: Duration = Duration::from_secs(60);

/// What a process was started with. When any of it changes, the next turn gets a new process.
#[derive(PartialEq)]
pub struct Fingerprint {
    pub conversation: (i64, u32),
    pub profile: Profile,
    pub choice: Choice,
    pub node: Option<String>,
    pub sandbox: openclaw_node::SandboxSettings,
    pub workspaces: Vec<std::path::PathBuf>,
    pub path_prepend: Vec<std::path::PathBuf>,
    pub prompt: u64,
    pub tools: Vec<ToolSpec>,
}

pub struct Warm {
    pub agent: openclaw_backends::Agent,
    pub fingerprint: Fingerprint,
    /// Its cell. The embedded loop has no process, and so none of its own.
    pub workplace: Option<Workplace>,
    /// Counts it against the cap, idle or not.
    pub _token: Option<Arc<()>>,
}

struct Idle {
    warm: Warm,
    since: Instant,
    _timer: DropGuard,
}

#[derive(Default)]
pub struct Pool {
    idle: Mutex<HashMap<SessionKey, Idle>>,
    tokens: Arc<()>,
    /// How often, and when last, a session's agent crashed.
    crashes: Mutex<HashMap<SessionKey, (u32, Instant)>>,
}

impl Pool {
    pub fn processes(&self) -> usize {
        Arc::strong_count(&self.tokens) - 1
    }

    /// The session's agent, if it is alive and was started with just this.
    pub fn take(&self, key: &SessionKey, wanted: &Fingerprint) -> Option<Warm> {
        let idle = self.idle.lock().remove(key)?;
        Some(idle.warm).filter(|warm| warm.fingerprint == *wanted && warm.agent.is_alive())
    }

    /// Makes room for one more process. Agents in the middle of a turn are never ended for it.
    pub fn admit(&self, defaults: &config::Defaults) -> Arc<()> {
        let token = self.tokens.clone();
        self.trim(defaults.max_warm());
        token
    }

    pub fn keep(app: &Arc<App>, key: &SessionKey, warm: Warm) {
        let settings = app.settings();
        let defaults = &settings.config.agents.defaults;
        let (timer, warm_for) = (CancellationToken::new(), defaults.warm_for());
        app.pool
            .idle
            .lock()
            .insert(key.clone(), Idle { warm, since: Instant::now(), _timer: timer.clone().drop_guard() });
        app.pool.trim(defaults.max_warm());

        let (task_app, key) = (app.clone(), key.clone());
        app.spawn(async move {
            if timer.run_until_cancelled(tokio::time::sleep(warm_for)).await.is_some() {
                task_app.pool.evict(&key);
            }
        });
    }

    /// Dropping an agent ends its tree, and the lane's lock holds its successor back until then.
    pub fn evict(&self, key: &SessionKey) {
        let evicted = self.idle.lock().remove(key);
        drop(evicted);
    }

    pub async fn shutdown(&self) {
        let idle = std::mem::take(&mut *self.idle.lock());
        join_all(idle.into_values().map(|idle| idle.warm.agent.shutdown())).await;
    }

    pub fn note_crash(&self, key: &SessionKey) {
        let mut crashes = self.crashes.lock();
        crashes.retain(|_, (_, at)| at.elapsed() < CRASH_MEMORY);
        let count = crashes.get(key).map_or(0, |(count, _)| *count);
        crashes.insert(key.clone(), (count.saturating_add(1), Instant::now()));
    }

    pub async fn back_off(&self, key: &SessionKey) {
        let crashed = self.crashes.lock().get(key).copied();
        if let Some((count, at)) = crashed {
            tokio::time::sleep_until(
                at + FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(count - 1)).min(MAX_BACKOFF),
            )
            .await;
        }
    }

    fn trim(&self, cap: usize) {
        let mut idle = self.idle.lock();
        while self.processes() > cap
            && let Some(oldest) = idle.iter().min_by_key(|(_, idle)| idle.since).map(|(key, _)| key.clone())
        {
            idle.remove(&oldest);
        }
    }
}
