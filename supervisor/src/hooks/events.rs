//! What happens, and which hooks hear of it. Only a hook before a tool call is ever waited for.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use openclaw_protocol::session_key::SessionKey;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::settings::Hook;
use super::{builtin, queue};
use crate::app::App;
use crate::config::Settings;
use crate::delivery::Parcel;
use crate::gate::{Asker, Call};
use crate::inbox::{Envelope, Origin, Outcome, Route};
use crate::store::Tx;
use crate::store::inbox::Received;
use crate::store::outbox::OutboxId;
use crate::store::sessions::Session;
use crate::{clock, redact};

const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone, Serialize, Deserialize)]
pub struct Event {
    /// Given when it is stored for one hook.
    pub id: String,
    pub session: Option<SessionKey>,
    /// The session's, after a change to it.
    pub epoch: Option<u32>,
    /// Whoever caused it.
    pub origin: Option<Origin>,
    /// As a program gets it.
    pub json: Value,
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
    hooks.retain(|(_, hook)| context["tool"].as_str().is_none_or(|tool| hook.watches(tool)));
    let mut json = json!({"type": kind, "action": action, "timestamp": clock::rfc3339(clock::now()), "sessionKey": session,
        "agentId": session.map(SessionKey::agent), "from": origin.map(Origin::who), "context": context});
    redact::json(&mut json);
    let event = Event { id: String::new(), session: session.cloned(), epoch: None, origin: origin.cloned(), json };
    Some(Notice(event, hooks.into_iter().map(|(name, _)| name.clone()).collect()))
}

/// The event is committed together with its cause.
fn fire(app: &Arc<App>, tx: &Tx, notice: Option<Notice>) {
    let Some(Notice(event, hooks)) = notice else { return };
    hooks.into_iter().for_each(|name| queue::push(app, tx, name, &event));
}

/// For a cause that has no commit of its own.
async fn fire_alone(app: &Arc<App>, notice: Option<Notice>) {
    if notice.is_none() {
        return;
    }
    let task_app = app.clone();
    let store = move |tx: &Tx| {
        fire(&task_app, tx, notice);
        Ok(())
    };
    if let Err(error) = app.store.run(store).await {
        tracing::error!("hooks miss an event: {error:#}");
    }
}

pub fn startup(app: &Arc<App>, tx: &Tx) {
    let context = || json!({"version": env!("CARGO_PKG_VERSION")});
    fire(app, tx, notice(&app.settings(), ("gateway", "startup"), None, None, context));
}

pub async fn shutdown(app: &Arc<App>) {
    if let Some(Notice(event, hooks)) = notice(&app.settings(), ("gateway", "shutdown"), None, None, || json!({})) {
        let all = futures_util::future::join_all(hooks.iter().map(|name| queue::run(app, name, &event)));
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
        fire(app, tx, notice);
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
        fire(app, tx, notice(&app.settings(), ("message", "sent"), None, None, context));
    }
    crate::schedule::delivered(app, tx, &format!("outbox:{row}"), problem.map(String::as_str))
}

/// Called in the commit that carried out the chat command `name`, which has no slash.
pub fn command(app: &Arc<App>, tx: &Tx, session: &Session, origin: &Origin, name: &str) {
    let context = || json!({"commandSource": origin.channel()});
    fire(app, tx, notice(&app.settings(), ("command", name), Some(&session.key), Some(origin), context));
}

/// Called in the commit that changed a session, and after the change.
pub fn session_changed(app: &Arc<App>, tx: &Tx, session: &Session, reason: &str) {
    let action = if matches!(reason, "daily" | "idle") { "auto-reset" } else { reason };
    let context = || json!({"reason": reason, "sessionId": session.uuid});
    let notice = notice(&app.settings(), ("session", action), Some(&session.key), None, context);
    fire(app, tx, notice.map(|Notice(event, hooks)| Notice(Event { epoch: Some(session.epoch), ..event }, hooks)));
}

fn of_turn(asker: &Asker, action: &str, context: impl FnOnce() -> Value) -> Option<Notice> {
    let context = || {
        let mut context = context();
        context["runId"] = json!(asker.run_id);
        context
    };
    notice(&asker.app.settings(), ("agent", action), Some(&asker.session.key), Some(&asker.origin), context)
}

pub async fn before_turn(asker: &Asker) {
    fire_alone(&asker.app, of_turn(asker, "before-turn", || json!({"model": asker.model}))).await;
}

/// Called in the commit that gives `messages` their outcome.
pub fn settled(app: &Arc<App>, tx: &Tx, messages: &[Received], outcome: &Outcome) -> Result<()> {
    if let Some(first) = messages.iter().find(|message| message.turn.is_some()) {
        let context = || json!({"runId": first.run_id, "status": outcome.status, "content": outcome.text, "model": outcome.model, "usage": outcome.usage});
        let (session, origin) = (Some(&first.session_key), Some(&first.envelope.origin));
        fire(app, tx, notice(&app.settings(), ("agent", "after-turn"), session, origin, context));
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
        queue::run(&asker.app, &name, &event)
            .await
            .map_err(|why| format!("the hook {name} did not let it pass: {why}"))?;
    }
    Ok(())
}

pub async fn after_tool(asker: &Asker, call: &Call, outcome: &str) {
    let context = || {
        let mut context = describe(call);
        context["outcome"] = json!(outcome);
        context
    };
    fire_alone(&asker.app, of_turn(asker, "after-tool", context)).await;
}
