//! Telling a task's owner and its person how it went.

use std::sync::Arc;

use anyhow::Result;
use openclaw_channels::format::literal;
use openclaw_node::head_and_tail;
use serde_json::{Value, json};

use super::task::{Delivery, Notify, State, Task};
use crate::app::App;
use crate::inbox::{self, Envelope, Origin, Outcome};
use crate::lanes::QueueMode;
use crate::store::Tx;
use crate::store::inbox::Received;
use crate::{chats, delivery};

/// With the task's id, the run id of the message that holds its result. So there is one.
const RESULT: &str = "task-result:";
const MAX_RESULT_CHARS: usize = 30_000;

pub fn is_result(message: &Received) -> bool {
    message.run_id.starts_with(RESULT)
}

/// For a model, to be marked as untrusted.
pub fn facts(task: &Task) -> Value {
    facts_within(task, MAX_RESULT_CHARS)
}

pub fn facts_within(task: &Task, max_chars: usize) -> Value {
    let result = task.result.as_deref().filter(|_| !task.is_open());
    let result = result.map(|result| head_and_tail(result, max_chars.min(MAX_RESULT_CHARS)));
    let mut facts = json!({"taskId": task.id, "label": task.title, "status": task.state, "sessionKey": task.session, "result": result});
    if let Some(note) = &task.note {
        facts["note"] = note.as_str().into();
    }
    facts
}

/// Hands the result of a task that has ended to its owner, or else to the person.
pub fn result(app: &Arc<App>, tx: &Tx, task: &Task) -> Result<Delivery> {
    let Some(owner) = task.owner.as_ref().filter(|owner| app.settings().agent(owner.session.agent()).is_ok()) else {
        let result = head_and_tail(task.result.as_deref().unwrap_or_default(), MAX_RESULT_CHARS);
        let was_told = tell(app, tx, &task.origin, format!("{}\n\n{result}", headline(task)))?;
        return Ok(if was_told { Delivery::Delivered } else { Delivery::NotApplicable });
    };
    change(app, tx, task)?;
    let text = format!(
        "The task {} that you started {}. Its result is above, and `subagents` shows it again. Go on with your work.",
        task.id,
        task.state.phrase()
    );
    let mut envelope = Envelope::new(owner.origin.clone(), text);
    (envelope.kept, envelope.queue_mode) = (true, Some(QueueMode::Steer));
    envelope.context.insert("taskResult".into(), facts(task));
    inbox::admit(app, tx, format!("{RESULT}{}", task.id), owner.session.clone(), envelope)?;
    Ok(Delivery::Delivered)
}

pub fn change(app: &Arc<App>, tx: &Tx, task: &Task) -> Result<()> {
    if task.notify == Notify::StateChanges {
        tell(app, tx, &task.origin, headline(task))?;
    }
    Ok(())
}

/// A job's run is over by the time that it answers a subagent's result, so nothing else would deliver that answer.
pub fn forward_late_answer(app: &Arc<App>, tx: &Tx, messages: &[Received], outcome: &Outcome) -> Result<()> {
    let is_jobs =
        |message: &&Received| message.envelope.origin.as_delegate().is_some_and(|delegate| delegate.depth == 0);
    match messages.first().filter(is_jobs) {
        Some(first) if messages.iter().all(is_result) => crate::schedule::work::answered_late(app, tx, first, outcome),
        _ => Ok(()),
    }
}

fn headline(task: &Task) -> String {
    let phrase = if task.state == State::Running { "has started" } else { task.state.phrase() };
    literal(&format!("The task {} ({}) {phrase}.", task.id, task.title))
}

/// False if there is no chat to tell.
fn tell(app: &Arc<App>, tx: &Tx, origin: &Origin, markdown: String) -> Result<bool> {
    if let Some(route) = origin.principal().route() {
        return delivery::notify(app, tx, route, markdown).map(|()| true);
    }
    let owners = chats::owner_addresses(&app.settings());
    for owner in &owners {
        delivery::send_to(app, tx, owner, markdown.clone())?;
    }
    Ok(!owners.is_empty())
}
