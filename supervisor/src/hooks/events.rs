//! What happens, and which hooks hear of it. Only a hook before a tool call is ever waited for.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use openclaw_protocol::session_key::SessionKey;
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;

use super::settings::Hook;
use super::{MAX_OPEN_TURNS, builtin, program};
use crate::app::App;
use crate::config::Settings;
use crate::delivery::Parcel;
use crate::gate::{Asker, Call};
use crate::inbox::{Envelope, Origin, Outcome, Route, TurnOptions};
use crate::schedule::{Purpose, Recipient, WakeMode, Work, work};
use crate::store::inbox::Received;
use crate::store::outbox::OutboxId;
use crate::store::sessions::Session;
use crate::store::{self, Tx};
use crate::{clock, random, redact};

const MAX_WAITING: usize = 256;
const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Event {
    pub session: Option<SessionKey>,
    /// Whoever caused it.
    origin: Option<Origin>,
    /// As a program gets it.
    pub json: Arc<Value>,
}

/// An event, and the hooks that are to get it.
struct Notice(Event, Vec<String>);

/// `context` is worked out only if some hook listens.
fn notice(
    settings: &Settings,
    (kind, action): (&str, &str),
    session: Option<&SessionKey>,
    origin: Option<&Origin>,
    context: impl FnOnce() -> Value,
) -> Option<Notice> {
    // Only what a person does starts a prompt, so that no hook can set itself off.
    let starts_prompts = origin.is_none_or(|origin| origin.as_delegate().is_none())
        && !matches!(action, "before-tool" | "sent" | "shutdown");
    let listens = |(name, hook): &(&String, &Hook)| {
        builtin::hears(name, kind, action) || hook.hears(kind, action) && (hook.prompt.is_none() || starts_prompts)
    };
    let mut hooks: Vec<_> = settings.config.hooks.internal.on().filter(listens).collect();
    let context = (!hooks.is_empty()).then(context)?;
    let tool = context["tool"].as_str();
    hooks.retain(|(_, hook)| {
        hook.tools.as_ref().zip(tool).is_none_or(|(tools, tool)| tools.iter().any(|it| it.eq_ignore_ascii_case(tool)))
    });
    let mut json = json!({"type": kind, "action": action, "timestamp": clock::rfc3339(clock::now()), "sessionKey": session,
        "agentId": session.map(SessionKey::agent), "from": origin.map(Origin::who), "context": context});
    redact::json(&mut json);
    let event = Event { session: session.cloned(), origin: origin.cloned(), json: json.into() };
    Some(Notice(event, hooks.into_iter().map(|(name, _)| name.clone()).collect()))
}

fn fire(app: &Arc<App>, notice: Option<Notice>) {
    let Some(Notice(event, hooks)) = notice else { return };
    let mut queues = app.hooks.queues.lock();
    for name in hooks {
        let queue = queues.entry(name.clone()).or_insert_with(|| {
            let (queue, waiting) = mpsc::channel(MAX_WAITING);
            app.spawn(serve(app.clone(), name.clone(), waiting));
            queue
        });
        if queue.try_send(event.clone()).is_err() {
            tracing::warn!("the hook {name} misses an event, as {MAX_WAITING} are waiting for it");
        }
    }
}

fn fire_after_commit(app: &Arc<App>, tx: &Tx, notice: Option<Notice>) {
    if notice.is_some() {
        let app = app.clone();
        tx.after_commit(move || fire(&app, notice));
    }
}

async fn serve(app: Arc<App>, name: String, mut waiting: mpsc::Receiver<Event>) {
    while let Some(event) = waiting.recv().await {
        if let Err(problem) = run(&app, &name, &event).await {
            tracing::warn!("the hook {name} failed: {problem}");
        }
    }
}

async fn run(app: &Arc<App>, name: &str, event: &Event) -> Result<(), String> {
    let settings = app.settings();
    let Some(hook) = settings.config.hooks.internal.get(name) else { return Ok(()) };
    hook.check(&settings, name)?;
    let result = match (&hook.command, &hook.prompt) {
        (Some(command), _) => program::run(app, name, hook, command, event).await,
        (_, Some(prompt)) => start_turn(app, name, hook, prompt, event).await,
        (None, None) => builtin::run(app, name, event).await,
    };
    let result = result.map_err(|error| redact::text(&format!("{error:#}")).into_owned());
    let ending = result.as_ref().map_or_else(|problem| format!("failed: {problem}"), |()| "ok".into());
    app.hooks.health.lock().insert(name.to_owned(), format!("{}: {ending}", clock::rfc3339(clock::now())));
    result
}

/// The turn has the rights of whoever caused the event, since it reads what they wrote.
async fn start_turn(app: &Arc<App>, name: &str, hook: &Hook, prompt: &str, event: &Event) -> Result<()> {
    let (settings, run_id) = (app.settings(), format!("hook:{}", random::uuid()));
    let agent = hook.agent_id.as_deref().or(event.session.as_ref().map(SessionKey::agent));
    let to = Recipient::chat(hook.deliver, hook.channel.clone(), hook.to.clone(), hook.account_id.clone());
    let session = settings.session_key(Some(&run_id), agent)?;
    let work = Work { run_id, session, is_throwaway: true, purpose: Purpose::Event(to) };
    let cause = event.origin.clone().unwrap_or_else(Origin::config);
    let envelope = Envelope {
        context: Map::from_iter([("event".into(), (*event.json).clone())]),
        timeout_ms: hook.timeout_seconds.map(|seconds| u64::from(seconds.get()) * 1000),
        options: TurnOptions { model: hook.model.clone(), ..TurnOptions::default() },
        ..Envelope::new(
            cause.delegate(format!("hook:{name}"), None, hook.tools_allow.clone()).into(),
            prompt.to_owned(),
        )
    };
    let task_app = app.clone();
    let begin = move |tx: &Tx| {
        ensure!(
            store::schedule::count_work(tx, "hook:")? < MAX_OPEN_TURNS,
            "{MAX_OPEN_TURNS} turns of hooks are open already"
        );
        work::begin(&task_app, tx, &work, envelope, WakeMode::Now)
    };
    app.store.run(begin).await
}

pub fn startup(app: &Arc<App>) {
    fire(
        app,
        notice(&app.settings(), ("gateway", "startup"), None, None, || json!({"version": env!("CARGO_PKG_VERSION")})),
    );
}

pub async fn shutdown(app: &Arc<App>) {
    if let Some(Notice(event, hooks)) = notice(&app.settings(), ("gateway", "shutdown"), None, None, || json!({})) {
        let all = futures_util::future::join_all(hooks.iter().map(|name| run(app, name, &event)));
        let _ = tokio::time::timeout(SHUTDOWN_DEADLINE, all).await;
    }
}

/// Called in the commit that accepts a message.
pub fn received(app: &Arc<App>, tx: &Tx, message: &Received) {
    let Envelope { origin, text, .. } = &message.envelope;
    if origin.as_delegate().is_none() {
        let context = || {
            let (account, chat) = origin.route().map(|route| (&route.account, &route.chat.id)).unzip();
            json!({"runId": message.run_id, "content": text, "channelId": origin.channel(), "accountId": account, "conversationId": chat})
        };
        let notice =
            notice(&app.settings(), ("message", "received"), Some(&message.session_key), Some(origin), context);
        fire_after_commit(app, tx, notice);
    }
}

/// Called in the commit that takes a row off the outbox. `sent` has the id of its last message, or why it was given up.
pub fn sent(
    app: &Arc<App>,
    tx: &Tx,
    route: &Route,
    row: OutboxId,
    parcel: &Parcel,
    sent: &Result<Option<String>, String>,
) -> Result<()> {
    let problem = sent.as_ref().err();
    if let Some(content) = json!(parcel).get("markdown") {
        let context = || {
            json!({"content": content, "channelId": route.channel, "accountId": route.account, "to": route.chat.id,
                "success": sent.is_ok(), "messageId": sent.as_ref().ok(), "error": problem})
        };
        fire_after_commit(app, tx, notice(&app.settings(), ("message", "sent"), None, None, context));
    }
    crate::schedule::delivered(app, tx, &format!("outbox:{row}"), problem.map(String::as_str))
}

/// Called in the commit that carried out the chat command `name`, which has no slash.
pub fn command(app: &Arc<App>, tx: &Tx, session: &Session, origin: &Origin, name: &str) {
    let context = || json!({"commandSource": origin.channel()});
    fire_after_commit(app, tx, notice(&app.settings(), ("command", name), Some(&session.key), Some(origin), context));
}

/// Called in the commit that changed a session, and after the change.
pub fn session_changed(app: &Arc<App>, tx: &Tx, session: &Session, reason: &str) {
    if matches!(reason, "new" | "reset" | "daily" | "idle") {
        builtin::remember(app, tx, session, reason);
    }
    let action = if matches!(reason, "daily" | "idle") { "auto-reset" } else { reason };
    let context = || json!({"reason": reason, "sessionId": session.uuid});
    fire_after_commit(app, tx, notice(&app.settings(), ("session", action), Some(&session.key), None, context));
}

fn of_turn(asker: &Asker, action: &str, context: impl FnOnce() -> Value) -> Option<Notice> {
    let context = || {
        let mut context = context();
        context["runId"] = json!(asker.run_id);
        context
    };
    notice(&asker.app.settings(), ("agent", action), Some(&asker.session.key), Some(&asker.origin), context)
}

pub fn before_turn(asker: &Asker) {
    fire(&asker.app, of_turn(asker, "before-turn", || json!({"model": asker.model})));
}

/// Called in the commit that gives `messages` their outcome.
pub fn settled(app: &Arc<App>, tx: &Tx, messages: &[Received], outcome: &Outcome) -> Result<()> {
    if let Some(first) = messages.iter().find(|message| message.turn.is_some()) {
        let context = || json!({"runId": first.run_id, "status": outcome.status, "content": outcome.text, "model": outcome.model, "usage": outcome.usage});
        let (session, origin) = (Some(&first.session_key), Some(&first.envelope.origin));
        fire_after_commit(app, tx, notice(&app.settings(), ("agent", "after-turn"), session, origin, context));
    }
    Ok(())
}

fn describe(call: &Call) -> Value {
    let arguments = match call {
        Call::Own { request } => request.arguments.clone(),
        Call::Command { plan, env, .. } => {
            json!({"command": plan.command(), "workdir": plan.cwd().to_string_lossy(), "env": env})
        }
        other => serde_json::to_value(other).unwrap_or_default(),
    };
    json!({"tool": call.tool(), "subject": call.subject(), "arguments": arguments})
}

/// Runs before the gate decides. An error is a veto, with its reason, and so is any failure of a hook.
pub async fn before_tool(asker: &Asker, call: &Call) -> Result<(), String> {
    let Some(Notice(event, hooks)) = of_turn(asker, "before-tool", || describe(call)) else { return Ok(()) };
    for name in hooks {
        run(&asker.app, &name, &event).await.map_err(|why| format!("the hook {name} did not let it pass: {why}"))?;
    }
    Ok(())
}

pub fn after_tool(asker: &Asker, call: &Call, outcome: &str) {
    let context = || {
        let mut context = describe(call);
        context["outcome"] = json!(outcome);
        context
    };
    fire(&asker.app, of_turn(asker, "after-tool", context));
}
