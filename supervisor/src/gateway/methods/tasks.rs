//! Work in the background.

use anyhow::{Result, ensure};
use openclaw_policies::scopes::Scope;
use openclaw_protocol::WireError;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Methods, parse};
use crate::inbox::Origin;
use crate::store::{self, Tx};
use crate::tasks::flow::{self, Order};
use crate::tasks::{self, Notify, Task};

pub fn register(methods: &mut Methods) {
    methods.add_tx("tasks.list", Scope::Read, list);
    methods.add_tx("tasks.get", Scope::Read, get);
    methods.add_tx("tasks.cancel", Scope::Write, cancel);
    methods.add_tx("tasks.notify", Scope::Write, notify);
    methods.add_tx("tasks.start", Scope::Write, start);
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Named {
    task_id: String,
    reason: Option<String>,
    notify: Option<Notify>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Flow {
    tasks: Vec<Order>,
    /// The session that gets the results. Without one they go to the owners' chats.
    session_key: Option<String>,
}

fn list(call: &Call, tx: &Tx, params: Value) -> Result<Value> {
    let states = match &params["status"] {
        Value::Null => json!([]),
        one @ Value::String(_) => json!([one]),
        several => several.clone(),
    };
    let limit = params["limit"].as_u64().unwrap_or(100).clamp(1, 500) as usize;
    let mut filter = store::tasks::Filter { states: parse("tasks.list", states)?, ..parse("tasks.list", params)? };
    if let Some(name) = &mut filter.session_key {
        *name = call.app.settings().session_key(Some(name), None)?.to_string();
    }
    let mut found = store::tasks::list(tx, &filter, limit as u32 + 1)?;
    let has_more = found.len() > limit;
    found.truncate(limit);
    Ok(json!({"tasks": summaries(tx, &found)?, "nextCursor": found.last().filter(|_| has_more).map(|task| &task.id)}))
}

fn summaries(tx: &Tx, tasks: &[Task]) -> Result<Value> {
    tasks.iter().map(|task| task.to_wire(tx)).collect()
}

fn find(tx: &Tx, id: &str) -> Result<Task> {
    let unknown = || WireError::invalid(format!("task not found: {id}; `tasks list` shows those that are still kept"));
    Ok(store::tasks::find(tx, id.trim())?.ok_or_else(unknown)?)
}

/// With all the tasks below it.
fn get(_: &Call, tx: &Tx, Named { task_id, .. }: Named) -> Result<Value> {
    const MAX_BELOW: u32 = 500;
    let mut tree = vec![find(tx, &task_id)?];
    let mut at = 0;
    while let Some(task) = tree.get(at).filter(|_| tree.len() < MAX_BELOW as usize) {
        let mut below = store::tasks::latest_of(tx, &task.session, MAX_BELOW)?;
        below.retain(|child| child.parent.as_ref() == Some(&task.id));
        tree.extend(below);
        at += 1;
    }
    let mut task = tree[0].to_wire(tx)?;
    task["result"] = json!(tree[0].result.as_ref().filter(|_| !tree[0].is_open()));
    Ok(json!({"task": task, "descendants": summaries(tx, &tree[1..])?}))
}

/// Takes a flow's id too.
fn cancel(call: &Call, tx: &Tx, Named { task_id, reason, .. }: Named) -> Result<Value> {
    let task = store::tasks::find(tx, task_id.trim())?;
    let doomed = task.clone().map_or_else(|| store::tasks::of_flow(tx, task_id.trim()), |task| Ok(vec![task]))?;
    let reason = reason.unwrap_or_else(|| format!("{} cancelled it.", call.caller.name()));
    let mut cancelled = false;
    for task in doomed.iter().rev() {
        cancelled |= tasks::cancel(&call.app, tx, &task.id, &crate::redact::text(&reason))?;
    }
    let now = task.map(|task| find(tx, &task.id)?.to_wire(tx)).transpose()?;
    Ok(json!({"found": !doomed.is_empty(), "cancelled": cancelled, "task": now}))
}

fn notify(call: &Call, tx: &Tx, Named { task_id, notify, .. }: Named) -> Result<Value> {
    let mut task = find(tx, &task_id)?;
    ensure!(task.is_open(), WireError::invalid("that task has ended"));
    task.set_notify(notify.ok_or_else(|| WireError::invalid("give `notify`: done_only, state_changes or silent"))?);
    tasks::save(&call.app, tx, &task)?;
    Ok(json!({"task": task.to_wire(tx)?}))
}

fn start(call: &Call, tx: &Tx, Flow { tasks, session_key }: Flow) -> Result<Value> {
    let origin = Origin::Operator { name: call.caller.name(), may_approve: false };
    let started = flow::start(&call.app, tx, &origin, session_key.as_deref(), tasks)?;
    Ok(json!({"flowId": started.first().map(|task| &task.flow), "tasks": summaries(tx, &started)?}))
}
