//! Carries out a permitted command. On a node it goes by a key, so its result can be fetched after any break.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use openclaw_node::service::wire::{self, Consent, Poll, Ticket};
use openclaw_node::{Plan, RunOutput, RunState};
use serde_json::{Value, json};

use super::remote::{self, PATIENCE, Remote};
use super::{Place, background};
use crate::app::App;
use crate::clock::{self, Millis};
use crate::gate::{Asker, Call, Permit};
use crate::nodes::{Invocation, InvokeError};
use crate::store::inbox::InboxId;
use crate::store::places::{self, Run, RunKey};
use crate::store::{self, Tx, audit};
use crate::{inbox, random, redact};

const POLL_WAIT_MS: u64 = 50_000;
const POLL_DEADLINE: Duration = Duration::from_secs(60);

pub enum Ran {
    Ended(RunOutput),
    /// With the id that the `process` tool takes.
    InBackground(String),
    /// With what is known.
    Unknown(String),
}

/// A run that a turn waits for. If the turn stops waiting, the run is ended. A supervisor that stops leaves it going.
struct Awaited {
    app: Arc<App>,
    run: Option<Run>,
}

impl Drop for Awaited {
    fn drop(&mut self) {
        self.run.take().into_iter().for_each(|run| abandon(&self.app, run));
    }
}

pub async fn run(asker: &Asker, place: &Place, permit: &Permit) -> Result<Ran> {
    let app = &asker.app;
    let (plan, on_node, in_background) = match permit.call() {
        Call::Command { plan, on_node, background, .. } => (plan, on_node, *background),
        Call::ForeignCommand { run } => return run.perform(app, permit.is_by_a_person()).await,
        _ => bail!("that is no command"),
    };
    let row = |remote| Run {
        id: random::short_id(),
        audit: permit.audit_id(),
        turn: (!in_background).then_some(asker.turn),
        session: asker.session.id,
        profile: asker.origin.profile().name().to_owned(),
        command: redact::text(plan.command()).into_owned(),
        remote,
        started_at: clock::now(),
        deadline: clock::after(clock::now(), plan.timeout()),
        seen: 0,
        stopping: false,
    };
    let (remote, ticket) = match (place, on_node) {
        (Place::Here(cell), None) if in_background => return background::run_here(asker, row(None), cell, plan).await,
        (Place::Here(cell), None) => return Ok(Ran::Ended(cell.run(plan).await?)),
        (Place::Node(remote), Some(bound)) if bound.node.id == remote.node.id => (remote, &bound.ticket),
        _ => bail!("it was permitted for another machine"),
    };
    if in_background {
        background::check_room(asker)?;
    }
    let key = RunKey { node: remote.node.clone(), run_id: ticket.run_id.clone() };
    let (run, consent) =
        (row(Some(key.clone())), if permit.is_by_a_person() { Consent::Person } else { Consent::Standing });
    let stored = run.clone();
    app.store.run(move |tx| places::insert(tx, &stored)).await?;
    let awaited = Awaited { app: app.clone(), run: Some(run.clone()) };
    let order = order(remote, plan, ticket, consent, !in_background)?;
    let state = follow(app, &key, run.deadline, Some(order), !in_background).await;
    settle(asker, awaited, state, Some(place.clone())).await
}

/// At a start. A turn that goes on fetches the result itself, but it may be over, or end before it gets that far.
pub(super) fn recover(app: &Arc<App>, tx: &Tx, turn: InboxId, run: Run) -> Result<()> {
    let outcome = store::inbox::get(tx, turn)?.map(|_| inbox::outcome(app, tx, turn)).transpose()?;
    let (runtime, app) = (app.clone(), app.clone());
    let see_off = async move {
        if let Some(outcome) = outcome {
            outcome.get().await;
        }
        let id = run.id.clone();
        if app.store.persist(move |tx| places::is_awaited(tx, &id)).await {
            abandon(&app, run);
        }
    };
    tx.after_commit(move || runtime.spawn(see_off));
    Ok(())
}

/// Waits for a run that an earlier process started for this turn, and records how it ended.
pub async fn resume(asker: &Asker, run: Run) -> Result<Ran> {
    let (app, permit) = (&asker.app, run.audit);
    let awaited = Awaited { app: app.clone(), run: Some(run.clone()) };
    let state = follow(app, run.remote.as_ref().context("it ran on this machine")?, run.deadline, None, true).await;
    let ending = state.as_ref().map(describe);
    if let Some(ending) = ending {
        app.store.run(move |tx| audit::conclude(tx, permit, &ending)).await?;
    }
    settle(asker, awaited, state, None).await
}

/// One that has not been seen to end goes on in the background.
async fn settle(asker: &Asker, mut awaited: Awaited, state: Option<RunState>, place: Option<Place>) -> Result<Ran> {
    let run = awaited.run.take().context("the run is settled already")?;
    let (app, id) = (&asker.app, run.id.clone());
    let node = run.remote.as_ref().map(|key| key.node.name.clone()).unwrap_or_default();
    let ran = match state {
        None | Some(RunState::Running { .. }) => {
            background::watch(app, asker.session.key.to_string(), run, place);
            let detached = id.clone();
            app.store.run(move |tx| places::detach(tx, &detached)).await?;
            return Ok(match state {
                Some(_) => Ran::InBackground(id),
                None => Ran::Unknown(format!(
                    "The node {node} cannot be reached, so the command's outcome is unknown. It may still be running. \
                     Do not repeat it: `process` with sessionId {id} gives its result once the node is back."
                )),
            });
        }
        Some(RunState::Ended { result, .. }) => Ok(Ran::Ended(result)),
        Some(RunState::Unknown) => Ok(Ran::Unknown(format!(
            "The node {node} stopped while the command ran, so its outcome is unknown. It was not run again."
        ))),
        Some(RunState::Failed { message }) => Err(anyhow::anyhow!(message)),
        Some(RunState::Absent) => Err(anyhow::anyhow!("the command never started on the node {node}")),
    };
    let store = app.store.clone();
    app.spawn(async move { store.persist(move |tx| places::remove(tx, &id)).await });
    ran
}

/// For the audit log, and for a listing.
pub fn describe(state: &RunState) -> String {
    match state {
        RunState::Running { .. } => "running".to_owned(),
        RunState::Ended { result, .. } => crate::tools::ending_of(result),
        RunState::Failed { message } => format!("not done: {message}"),
        RunState::Unknown => "outcome unknown".to_owned(),
        RunState::Absent => "never started".to_owned(),
    }
}

pub(super) async fn run_unrecorded(
    remote: &Remote,
    plan: &Plan,
    ticket: &Ticket,
    consent: Consent,
) -> Result<Option<RunState>> {
    let key = RunKey { node: remote.node.clone(), run_id: ticket.run_id.clone() };
    let deadline = clock::after(clock::now(), plan.timeout());
    Ok(follow(&remote.app, &key, deadline, Some(order(remote, plan, ticket, consent, true)?), true).await)
}

fn order(remote: &Remote, plan: &Plan, ticket: &Ticket, consent: Consent, waits: bool) -> Result<Value> {
    let wait_ms = if waits { POLL_WAIT_MS } else { 0 };
    remote.params(wire::Run { plan: plan.clone(), ticket: ticket.clone(), consent, wait_ms })
}

/// Sends `order` until the node has it, which its journal makes harmless, and if `waits`, polls to the end.
/// `None` if the node cannot be reached, or the run is long overdue.
pub(super) async fn follow(
    app: &App,
    key: &RunKey,
    deadline: Millis,
    mut order: Option<Value>,
    waits: bool,
) -> Option<RunState> {
    let poll = json!(Poll { run_id: key.run_id.clone(), offset: None, wait_ms: if waits { POLL_WAIT_MS } else { 0 } });
    let mut may_have_started = order.is_none();
    let give_up_at = clock::after(deadline.max(clock::now()), 2 * PATIENCE);
    while clock::now() < give_up_at {
        if let Err(offline) = remote::connection(app, &key.node).await {
            return (!may_have_started).then(|| RunState::Failed { message: offline.to_string() });
        }
        let (command, params) = order.clone().map_or((wire::POLL, poll.clone()), |order| (wire::RUN, order));
        let state = match app.nodes.invoke(&key.node.id, Invocation::new(command, params, POLL_DEADLINE)).await {
            Ok(payload) if order.is_some() => remote::answer(payload).ok()?,
            Ok(payload) => serde_json::from_value(payload).ok()?,
            Err(InvokeError::LinkLost | InvokeError::TimedOut) => {
                may_have_started = true;
                continue;
            }
            Err(InvokeError::NotDispatched(_)) if app.nodes.connection(&key.node.id).is_none() => continue,
            Err(InvokeError::Failed(error)) if !may_have_started => {
                RunState::Failed { message: remote::refusal(&key.node, &error.message) }
            }
            Err(InvokeError::NotDispatched(message)) if !may_have_started => RunState::Failed { message },
            Err(_) => {
                order.take()?;
                continue;
            }
        };
        // The order may have been held up on the node. Once the key is taken, it surely never starts.
        if state == RunState::Absent {
            return kill(app, key, clock::now()).await;
        }
        if !waits || !matches!(state, RunState::Running { .. }) {
            return Some(state);
        }
        (order, may_have_started) = (None, true);
    }
    None
}

/// Tries until the node has heard it, or has ended the run itself at its deadline.
pub(super) async fn kill(app: &App, key: &RunKey, deadline: Millis) -> Option<RunState> {
    let params = json!(Poll { run_id: key.run_id.clone(), ..Poll::default() });
    let until = tokio::time::Instant::now() + clock::until(deadline).max(PATIENCE);
    app.nodes.wait_connected(&key.node.id, until).await?;
    serde_json::from_value(remote::invoke(app, &key.node, wire::KILL, params, 10).await.ok()?).ok()
}

fn abandon(app: &Arc<App>, run: Run) {
    let task_app = app.clone();
    app.spawn(async move {
        if let Some(key) = &run.remote {
            kill(&task_app, key, run.deadline).await;
        }
        task_app.store.persist(move |tx| places::remove(tx, &run.id)).await
    });
}
