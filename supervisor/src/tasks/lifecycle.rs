//! How a task follows its messages through the inbox.

use std::sync::Arc;

use anyhow::Result;
use openclaw_protocol::session_key::SessionKey;
use serde_json::json;

use super::task::{Delivery, Kind, State, Task};
use super::{flow, is_subagent, report};
use crate::app::App;
use crate::clock;
use crate::events::Topic;
use crate::inbox::{self, Outcome};
use crate::store::inbox::{InboxId, Received};
use crate::store::{self, Tx};

const PARENT_STOPPED: &str = "What started it was stopped.";

/// Lists a job's or a hook's run. Whoever started it delivers its answer.
pub fn admitted(app: &Arc<App>, tx: &Tx, message: &Received) -> Result<()> {
    let Some(delegate) = message.envelope.origin.as_delegate().filter(|delegate| delegate.depth == 0) else {
        return Ok(());
    };
    match delegate.name.split_once(':') {
        _ if report::is_result(message) => Ok(()),
        Some(("cron", id)) => {
            let name = store::schedule::get(tx, id)?.map(|job| job.spec.name);
            record(app, tx, Kind::Cron, name.as_ref().unwrap_or(&delegate.name), message)
        }
        Some(("hook", _)) => record(app, tx, Kind::Hook, &delegate.name, message),
        _ => Ok(()),
    }
}

/// Lists a client's run, unless it was a command and is answered already.
pub fn record_cli(app: &Arc<App>, tx: &Tx, message: &Received) -> Result<()> {
    match store::inbox::get(tx, message.id)?.filter(|message| message.outcome.is_none()) {
        Some(message) => record(app, tx, Kind::Cli, &message.envelope.text, &message),
        None => Ok(()),
    }
}

fn record(app: &Arc<App>, tx: &Tx, kind: Kind, title: &str, message: &Received) -> Result<()> {
    if store::tasks::find(tx, &message.run_id)?.is_some() {
        return Ok(());
    }
    let task = Task::new(kind, title, message.session_key.clone(), message.envelope.origin.clone());
    save(app, tx, &Task { run_id: message.run_id.clone(), ..task })
}

pub fn began(app: &Arc<App>, tx: &Tx, messages: &[Received]) -> Result<()> {
    let Some(first) = messages.first() else { return Ok(()) };
    for mut task in store::tasks::open_in(tx, &first.session_key)? {
        if task.state == State::Queued && messages.iter().any(|message| message.run_id == task.run_id) {
            (task.state, task.started_at) = (State::Running, Some(clock::now()));
            save(app, tx, &task)?;
            report::change(app, tx, &task)?;
        }
    }
    Ok(())
}

/// A subagent is done when it has answered all that it was told, its own subagents' results included.
pub fn settled(app: &Arc<App>, tx: &Tx, messages: &[Received], outcome: &Outcome) -> Result<()> {
    let Some(first) = messages.first() else { return Ok(()) };
    report::forward_late_answer(app, tx, messages, outcome)?;
    for mut task in store::tasks::open_in(tx, &first.session_key)? {
        let is_its_run = messages.iter().any(|message| message.run_id == task.run_id);
        // A chat command or a dropped message had no turn, and says nothing of the task.
        let is_its_turn = is_subagent(&task.session) && task.state == State::Running && first.turn.is_some();
        match State::of(outcome) {
            State::Succeeded if is_its_turn => {
                task.result = Some(outcome.text.clone());
                store::tasks::save(tx, &task)?;
            }
            state if is_its_run || is_its_turn => end(app, tx, &task.id, state, &outcome.text)?,
            _ => {}
        }
    }
    if first.turn.is_some() && outcome.has_code(Outcome::TIMEOUT) {
        stopped(app, tx, &first.session_key, first.turn)?;
    }
    end_if_idle(app, tx, &first.session_key)
}

fn end_if_idle(app: &Arc<App>, tx: &Tx, session: &SessionKey) -> Result<()> {
    if !is_subagent(session) || store::inbox::has_open(tx, session)? || !store::tasks::open_of(tx, session)?.is_empty()
    {
        return Ok(());
    }
    for task in store::tasks::open_in(tx, session)? {
        if let Some(result) = &task.result {
            end(app, tx, &task.id, State::Succeeded, result)?;
        }
    }
    Ok(())
}

/// A stop takes the tree with it: all that the session started, or all that one turn did.
pub fn stopped(app: &Arc<App>, tx: &Tx, key: &SessionKey, only: Option<InboxId>) -> Result<()> {
    // A subagent that only waits for its own has no turn whose end would be its own.
    if only.is_none() && is_subagent(key) {
        for task in store::tasks::open_in(tx, key)? {
            end(app, tx, &task.id, State::Cancelled, "Its session was stopped.")?;
        }
    }
    let mut doomed = store::tasks::open_of(tx, key)?;
    doomed.retain(|task| only.is_none() || task.owner.as_ref().is_some_and(|owner| owner.turn == only));
    dismiss(app, tx, key, doomed, PARENT_STOPPED).map(drop)
}

/// Cancels tasks for the session `by`, which gets no turn about them. Returns how many were open.
pub(super) fn dismiss(app: &Arc<App>, tx: &Tx, by: &SessionKey, mut tasks: Vec<Task>, reason: &str) -> Result<usize> {
    tasks.retain(Task::is_open);
    // Before any is cancelled, as that ends those that wait for it.
    for task in tasks.iter_mut().filter(|task| task.owner.as_ref().is_some_and(|owner| owner.session == *by)) {
        task.delivery = Delivery::NotApplicable;
        store::tasks::save(tx, task)?;
    }
    for task in &tasks {
        cancel(app, tx, &task.id, reason)?;
    }
    Ok(tasks.len())
}

/// False if it and all that it started had ended already.
pub fn cancel(app: &Arc<App>, tx: &Tx, id: &str, reason: &str) -> Result<bool> {
    let Some(task) = store::tasks::find(tx, id)? else { return Ok(false) };
    if !task.is_open() {
        // A job's or a client's run ends with its turn, and its subagents go on.
        let mut below = store::tasks::open_of(tx, &task.session)?;
        below.retain(|child| child.parent.as_ref() == Some(&task.id));
        return Ok(dismiss(app, tx, &task.session, below, PARENT_STOPPED)? > 0);
    }
    end(app, tx, id, State::Cancelled, reason)?;
    if !is_subagent(&task.session)
        && let Some(message) = store::inbox::find(tx, &task.run_id)?
    {
        inbox::stop(app, tx, &task.session, Some(&message))?;
    }
    Ok(true)
}

/// Ends a task, and moves on what waits for it.
pub fn end(app: &Arc<App>, tx: &Tx, id: &str, state: State, result: &str) -> Result<()> {
    let Some(task) = close(app, tx, id, state, result)? else { return Ok(()) };
    flow::advance(app, tx, &task)?;
    task.owner.map_or(Ok(()), |owner| end_if_idle(app, tx, &owner.session))
}

/// The one place where a task ends. It is read afresh, since ending one task can end others.
pub(super) fn close(app: &Arc<App>, tx: &Tx, id: &str, state: State, result: &str) -> Result<Option<Task>> {
    let Some(mut task) = store::tasks::find(tx, id)?.filter(Task::is_open) else { return Ok(None) };
    (task.state, task.result, task.held, task.ended_at) = (state, Some(result.to_owned()), None, Some(clock::now()));
    if task.delivery == Delivery::Pending {
        task.delivery = report::result(app, tx, &task)?;
    }
    save(app, tx, &task)?;
    let ended = app.clone();
    tx.after_commit(move || ended.task_ended.notify_waiters());
    if is_subagent(&task.session) {
        // This ends its process too, which would otherwise push a person's warm agent out of the pool.
        inbox::stop(app, tx, &task.session, None)?;
    }
    Ok(Some(task))
}

/// Stores a change that clients should hear of.
pub fn save(app: &Arc<App>, tx: &Tx, task: &Task) -> Result<()> {
    store::tasks::save(tx, task)?;
    let (app, summary) = (app.clone(), task.to_wire(tx)?);
    tx.after_commit(move || app.events.emit(Topic::Task, || json!({"action": "upserted", "task": summary})));
    Ok(())
}
