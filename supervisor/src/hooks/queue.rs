//! Each hook's events wait on disk, and it gets them in order, one at a time.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Map;
use tokio::sync::Notify;

use super::settings::Hook;
use super::{Event, builtin, program};
use crate::app::App;
use crate::inbox::{Envelope, Origin, TurnOptions};
use crate::schedule::{Purpose, Recipient, WakeMode, Work, work};
use crate::store::{self, Tx};
use crate::{clock, random, redact};

const MAX_WAITING: u32 = 256;

/// A failure is only logged, so that it cannot stop what caused the event.
pub fn push(app: &Arc<App>, tx: &Tx, name: String, event: &Event) {
    match store::hooks::push_event(tx, &name, &Event { id: random::uuid(), ..event.clone() }, MAX_WAITING) {
        Ok(true) => ring(app, tx, name),
        Ok(false) => tracing::warn!("the hook {name} misses an event, as {MAX_WAITING} are waiting for it"),
        Err(error) => tracing::error!("the hook {name} misses an event: {error:#}"),
    }
}

/// Takes up the events that the last process left, but for the one about its own start.
pub fn resume(app: &Arc<App>, tx: &Tx) -> Result<()> {
    store::hooks::remove_events_of_type(tx, "gateway")?;
    for name in store::hooks::with_events(tx)? {
        ring(app, tx, name);
    }
    Ok(())
}

fn ring(app: &Arc<App>, tx: &Tx, name: String) {
    let app = app.clone();
    tx.after_commit(move || {
        let mut bells = app.hooks.bells.lock();
        let bell = bells.entry(name).or_insert_with_key(|name| {
            let bell = Arc::new(Notify::new());
            app.spawn(serve(app.clone(), name.clone(), bell.clone()));
            bell
        });
        bell.notify_one();
    });
}

async fn serve(app: Arc<App>, name: String, bell: Arc<Notify>) {
    let mut done = None;
    loop {
        let (hook, before) = (name.clone(), done.take());
        let next = move |tx: &Tx| {
            before.map_or(Ok(()), |id| store::hooks::remove_event(tx, id))?;
            store::hooks::claim_event(tx, &hook)
        };
        let Some((id, was_cut_off, event)) = app.store.persist(next).await else {
            bell.notified().await;
            continue;
        };
        // What a program did is not known, whereas a prompt or a built-in hook can safely be begun again.
        let is_program = app
            .settings()
            .config
            .hooks
            .internal
            .get(&name)
            .is_some_and(|hook| hook.command.is_some() || hook.plugin.is_some());
        if was_cut_off && is_program {
            tracing::warn!("a restart cut the hook {name} off, and it does not get that event twice");
        } else if let Err(problem) = run(&app, &name, &event).await {
            tracing::warn!("the hook {name} failed: {problem}");
        }
        done = Some(id);
    }
}

pub async fn run(app: &Arc<App>, name: &str, event: &Event) -> Result<(), String> {
    let settings = app.settings();
    let Some(hook) = settings.config.hooks.internal.get(name) else { return Ok(()) };
    hook.check(&settings, name)?;
    let result = match (&hook.command, &hook.prompt) {
        (Some(command), _) => program::run(app, name, hook, command, event).await,
        (_, Some(prompt)) => start_turn(app, name, hook, prompt, event).await,
        (None, None) => match &hook.plugin {
            Some(plugin) => crate::plugins::hooks::run(app, plugin, &event.json).await,
            None => builtin::run(app, name, hook, event).await,
        },
    };
    let result = result.map_err(|error| redact::text(&format!("{error:#}")).into_owned());
    let ending = result.as_ref().map_or_else(|problem| format!("failed: {problem}"), |()| "ok".into());
    app.hooks.health.lock().insert(name.to_owned(), format!("{}: {ending}", clock::rfc3339(clock::now())));
    result
}

/// The turn has the rights of whoever caused the event, since it reads what they wrote.
async fn start_turn(app: &Arc<App>, name: &str, hook: &Hook, prompt: &str, event: &Event) -> Result<()> {
    let (settings, run_id) = (app.settings(), format!("hook:{}", event.id));
    let agent = hook.agent_id.as_deref().or(event.session.as_ref().map(|session| session.agent()));
    let to = Recipient::chat(hook.deliver, hook.channel.clone(), hook.to.clone(), hook.account_id.clone());
    let session = settings.session_key(Some(&run_id), agent)?;
    let work = Work { run_id, session, is_throwaway: true, purpose: Purpose::Event(to) };
    let cause = event.origin.clone().unwrap_or_else(Origin::config);
    let origin = cause.delegate(format!("hook:{name}"), None, hook.tools_allow.clone()).into();
    let envelope = Envelope {
        context: Map::from_iter([("event".into(), event.json.clone())]),
        timeout_ms: hook.timeout_seconds.map(|seconds| u64::from(seconds.get()) * 1000),
        options: TurnOptions { model: hook.model.clone(), ..TurnOptions::default() },
        ..Envelope::new(origin, prompt.to_owned())
    };
    let task_app = app.clone();
    let begin = move |tx: &Tx| {
        work::check_room(tx, "hook")?;
        work::begin(&task_app, tx, &work, envelope, WakeMode::Now)
    };
    app.store.run(begin).await
}
