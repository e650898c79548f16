//! Commands that no turn waits for. Each has a task that keeps its result.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use openclaw_node::service::wire::{self, Poll};
use openclaw_node::{Cell, Job, Plan, RunState};
use openclaw_protocol::session_key::SessionKey;
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::runs::{self, Ran};
use super::{Place, remote};
use crate::app::App;
use crate::gate::Asker;
use crate::store::places::{self, Run, RunKey};
use crate::store::{Tx, audit};
use crate::{clock, redact};

const MAX_PER_SESSION: usize = 16;
const MAX_RUNNING: usize = 256;
/// This long past its deadline, a run on a node that stays away is given up as unknown.
const OVERDUE_MS: i64 = 24 * 3600 * 1000;
const RETRY_AFTER: Duration = Duration::from_secs(5);
pub(super) const KILL_PATIENCE: Duration = Duration::from_secs(10);

/// By the id of the run.
#[derive(Default)]
pub(super) struct Background(Mutex<HashMap<String, Running>>);

struct Running {
    session: String,
    stop: CancellationToken,
    /// If it runs on this machine.
    job: Option<Job>,
}

pub fn end_background(app: &App, session: &SessionKey) {
    let (session, running) = (session.to_string(), app.places.background.0.lock());
    running.values().filter(|running| running.session == session).for_each(|running| running.stop.cancel());
}

/// It is on disk first, so that a node which is away gets the order after a restart too.
pub(super) async fn stop(app: &App, run: &Run) -> Result<()> {
    let id = run.id.clone();
    app.store.run(move |tx| places::mark_stopping(tx, &id)).await?;
    app.places.background.0.lock().get(&run.id).into_iter().for_each(|running| running.stop.cancel());
    Ok(())
}

pub(super) fn check_room(asker: &Asker) -> Result<()> {
    let (session, running) = (asker.session.key.to_string(), asker.app.places.background.0.lock());
    let own = running.values().filter(|running| running.session == session).count();
    ensure!(own < MAX_PER_SESSION, "this session has {MAX_PER_SESSION} background commands; end one with `process`");
    ensure!(running.len() < MAX_RUNNING, "{MAX_RUNNING} background commands are running already");
    Ok(())
}

pub(super) async fn run_here(asker: &Asker, run: Run, cell: &Cell, plan: &Plan) -> Result<Ran> {
    check_room(asker)?;
    let (app, id, cell, plan) = (asker.app.clone(), run.id.clone(), cell.clone(), plan.clone());
    let session = asker.session.key.to_string();
    let start = move |tx: &Tx| {
        places::insert(tx, &run)?;
        let (job, runtime) = (Job::default(), app.clone());
        tx.after_commit(move || {
            let stop = register(&app, &run, session, Some(job.clone()));
            runtime.spawn(async move {
                let stopped = async {
                    stop.cancelled().await;
                    job.stop();
                    std::future::pending().await
                };
                let state = tokio::select! {
                    state = job.run(&cell, &plan) => state,
                    never = stopped => never,
                };
                finish(&app, run, state).await;
            });
        });
        Ok(())
    };
    asker.app.store.run(start).await?;
    Ok(Ran::InBackground(id))
}

/// Follows a run on a node. While `place` is held, the run's questions about hosts find their session.
pub(super) fn watch(app: &Arc<App>, session: String, run: Run, place: Option<Place>) {
    let Some(key) = run.remote.clone() else { return };
    let (stop, task_app) = (register(app, &run, session, None), app.clone());
    app.spawn(async move {
        let (app, _place) = (task_app, place);
        let follow = until_ended(&app, &run, &key, || runs::follow(&app, &key, run.deadline, None, true));
        let state = match stop.run_until_cancelled(follow).await {
            Some(state) => state,
            None => until_ended(&app, &run, &key, || runs::kill(&app, &key, run.deadline)).await,
        };
        finish(&app, run, state).await;
    });
}

/// Repeats `ask` until it tells how the run ended, or there is no more hope of that.
async fn until_ended<F>(app: &App, run: &Run, key: &RunKey, ask: impl Fn() -> F) -> RunState
where
    F: Future<Output = Option<RunState>>,
{
    loop {
        if let Some(state) = ask().await.filter(|state| !matches!(state, RunState::Running { .. })) {
            return state;
        }
        if app.nodes.get(&key.node.id).is_none() || clock::now() >= run.deadline.saturating_add(OVERDUE_MS) {
            return RunState::Unknown;
        }
        tokio::time::sleep(RETRY_AFTER).await;
    }
}

/// At a start. What ran on this machine ended with the last supervisor.
pub(super) fn recover(app: &Arc<App>, tx: &Tx, run: Run) -> Result<()> {
    if run.remote.is_none() {
        return record(tx, &run, &RunState::Unknown);
    }
    let (app, session) = (app.clone(), places::session_key(tx, &run)?.unwrap_or_default());
    tx.after_commit(move || watch(&app, session, run, None));
    Ok(())
}

/// Waits at most `patience` for its end, and gives the output after `offset`.
pub(super) async fn state(app: &App, run: &Run, offset: u64, patience: Duration) -> Result<RunState> {
    let job = app.places.background.0.lock().get(&run.id).and_then(|running| running.job.clone());
    if let Some(job) = job {
        return Ok(job.state(Some(offset), patience).await);
    }
    let id = run.id.clone();
    match (app.store.run(move |tx| places::result(tx, &id)).await?, &run.remote) {
        (Some(result), _) => Ok(result),
        (None, None) => Ok(RunState::Unknown),
        (None, Some(key)) => {
            let outlook = if run.stopping { "the command ends as soon as it is back" } else { "ask again later" };
            let is_connected = app.nodes.connection(&key.node.id).is_some();
            ensure!(is_connected, "the node {} is not connected; {outlook}", key.node.name);
            let poll =
                Poll { run_id: key.run_id.clone(), offset: Some(offset), wait_ms: patience.as_millis().try_into()? };
            Ok(serde_json::from_value(remote::invoke(app, &key.node, wire::POLL, json!(poll), 1).await?)?)
        }
    }
}

fn register(app: &App, run: &Run, session: String, job: Option<Job>) -> CancellationToken {
    let stop = CancellationToken::new();
    if run.stopping {
        stop.cancel();
    }
    app.places.background.0.lock().insert(run.id.clone(), Running { session, stop: stop.clone(), job });
    stop
}

async fn finish(app: &App, run: Run, mut state: RunState) {
    let id = run.id.clone();
    if let RunState::Ended { result, .. } = &mut state {
        result.output = redact::text(&result.output).into_owned();
    }
    app.store.persist(move |tx| record(tx, &run, &state)).await;
    app.places.background.0.lock().remove(&id);
}

fn record(tx: &Tx, run: &Run, state: &RunState) -> Result<()> {
    audit::conclude(tx, run.audit, &runs::describe(state))?;
    places::end(tx, run, state)
}
