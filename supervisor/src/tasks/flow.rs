//! Tasks that wait for others. A task can wait only for older ones, so there is never a circle.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use openclaw_protocol::WireError;

use super::lifecycle::{close, save};
use super::report;
pub use super::spawn::Order;
use super::spawn::{self, Parent};
use super::task::{Owner, State, Task};
use crate::app::App;
use crate::inbox::{self, Origin};
use crate::store::{self, Tx};

const MAX_TASKS: usize = 100;
/// Over all sessions, so that a tree cannot grow by its depth.
const MAX_OPEN_TASKS: u32 = 1000;
/// Of all the results that one task is given.
const MAX_PASSED_ON_CHARS: usize = 120_000;

pub(super) fn check_room(tx: &Tx) -> Result<()> {
    let full = || WireError::invalid(format!("at most {MAX_OPEN_TASKS} tasks may be open; wait for some to end"));
    ensure!(store::tasks::count_open(tx)? < MAX_OPEN_TASKS, full());
    Ok(())
}

/// Stores a task that holds its message, and starts it if it waits for nothing.
pub(super) fn add(app: &Arc<App>, tx: &Tx, mut task: Task) -> Result<Task> {
    let mut flows = Vec::new();
    for id in &task.after {
        let mut earlier = store::tasks::find(tx, id)?.context("a task that it waits for is gone")?;
        flows.push(earlier.flow.get_or_insert_with(|| id.clone()).clone());
        store::tasks::save(tx, &earlier)?;
    }
    // Waiting for tasks of two flows makes them one.
    task.flow = task.flow.or(flows.first().cloned());
    for other in flows.iter().filter(|other| Some(*other) != task.flow.as_ref()) {
        for member in store::tasks::of_flow(tx, other)? {
            store::tasks::save(tx, &Task { flow: task.flow.clone(), ..member })?;
        }
    }
    save(app, tx, &task)?;
    release(app, tx, &task.id)?;
    store::tasks::find(tx, &task.id)?.context("the task is gone")
}

/// After `ended` has ended. The members come oldest first, so one pass reaches the end of any chain.
pub(super) fn advance(app: &Arc<App>, tx: &Tx, ended: &Task) -> Result<()> {
    let Some(flow) = &ended.flow else { return Ok(()) };
    let mut over = HashSet::from([ended.id.clone()]);
    for task in store::tasks::of_flow(tx, flow)? {
        if task.after.iter().any(|id| over.contains(id)) {
            over.extend(release(app, tx, &task.id)?.map(|task| task.id));
        }
    }
    Ok(())
}

/// Starts a held task once all that it waits for has succeeded, and cancels it once that cannot be. Returns it if that
/// ended it.
fn release(app: &Arc<App>, tx: &Tx, id: &str) -> Result<Option<Task>> {
    let Some(mut task) = store::tasks::find(tx, id)? else { return Ok(None) };
    let Some(mut envelope) = task.held.take() else { return Ok(None) };
    let earlier =
        task.after.iter().filter_map(|id| store::tasks::find(tx, id).transpose()).collect::<Result<Vec<_>>>()?;
    if let Some(broken) = earlier.iter().find(|earlier| !earlier.is_open() && earlier.state != State::Succeeded) {
        let reason =
            format!("It was not started, as the task {} that it waited for {}.", broken.id, broken.state.phrase());
        return close(app, tx, id, State::Cancelled, &reason);
    }
    if earlier.iter().any(Task::is_open) {
        return Ok(None);
    }
    if let Some(share) = MAX_PASSED_ON_CHARS.checked_div(earlier.len()) {
        let results = earlier.iter().map(|earlier| report::facts_within(earlier, share));
        envelope.context.insert("resultsOfEarlierTasks".into(), results.collect());
    }
    store::tasks::save(tx, &task)?;
    match inbox::admit(app, tx, task.run_id.clone(), task.session.clone(), *envelope) {
        Ok(_) => Ok(None),
        // Its agent may have left the config while it waited.
        Err(error) => close(app, tx, id, State::Failed, &error.downcast::<WireError>()?.message),
    }
}

/// Starts a whole flow for an operator, or none of it. `after` names the others by their labels, in any order.
pub fn start(
    app: &Arc<App>,
    tx: &Tx,
    origin: &Origin,
    owner: Option<&str>,
    mut orders: Vec<Order>,
) -> Result<Vec<Task>> {
    ensure!((1..=MAX_TASKS).contains(&orders.len()), WireError::invalid(format!("a flow has 1 to {MAX_TASKS} tasks")));
    let settings = app.settings();
    let session = owner.map(|key| settings.session_key(Some(key), None)).transpose()?;
    session.as_ref().map(|session| settings.agent(session.agent())).transpose()?;
    let owner = session.map(|session| Owner { session, origin: origin.clone(), turn: None });
    let parent = Parent { origin: origin.clone(), owner, agent: None, lent_to: Vec::new() };
    let (flow, mut ids, mut started) = (crate::random::short_id(), HashMap::new(), Vec::new());
    let is_ready = |order: &Order, ids: &HashMap<String, String>| {
        order.after.iter().flatten().all(|label| ids.contains_key(label))
    };
    while let Some(next) = orders.iter().position(|order| is_ready(order, &ids)) {
        let order = orders.remove(next);
        let invalid = |problem: String| WireError::invalid(problem);
        // A misspelt `after` would start the task too soon.
        if let Some(key) = order.unknown.keys().next() {
            bail!(invalid(format!("a task has no key {key:?}; it takes {}", Order::KEYS)));
        }
        check_room(tx)?;
        ensure!(order.worktree != Some(true), invalid("only an agent's sessions_spawn makes a worktree".into()));
        let child = spawn::prepare(app, &parent, &order).map_err(|error| invalid(format!("{error:#}")))?;
        let after = order.after.iter().flatten().map(|label| ids[label].clone()).collect();
        store::sessions::save_choices(tx, &child.open_session(tx)?)?;
        let task = add(app, tx, Task { flow: Some(flow.clone()), after, ..child.task })?;
        if let Some(label) = order.label {
            ensure!(
                ids.insert(label.clone(), task.id.clone()).is_none(),
                invalid(format!("two tasks have the label {label:?}"))
            );
        }
        started.push(task);
    }
    let unknown: Vec<_> = orders
        .iter()
        .flat_map(|order| order.after.iter().flatten())
        .filter(|label| !ids.contains_key(*label))
        .collect();
    let problem = || format!("`after` names {unknown:?}: each is no task's label, or the tasks wait for each other");
    ensure!(orders.is_empty(), WireError::invalid(problem()));
    Ok(started)
}
