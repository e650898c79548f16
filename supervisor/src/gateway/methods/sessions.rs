//! Listing, reading and changing sessions.

use anyhow::Result;
use openclaw_policies::scopes::Scope;
use openclaw_protocol::WireError;
use openclaw_protocol::session_key::SessionKey;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

use super::{Call, Methods, NoParams};
use crate::agents::choice::{self, Choice};
use crate::sessions::{Verbosity, archive, export};
use crate::store::sessions::{self as stored, Filter, Session};
use crate::store::{Tx, editors, transcript};
use crate::turns::ahead::{self, Cause};
use crate::{clock, random, sessions};

/// OpenClaw's settings that do nothing here. Taking one would have its client report that it is set.
const UNSUPPORTED: [&str; 6] =
    ["elevatedLevel", "fastMode", "groupActivation", "reasoningLevel", "responseUsage", "traceLevel"];
const MAX_PAGE: u32 = 1000;
const MAX_HISTORY_BYTES: usize = 6 << 20;

pub fn register(methods: &mut Methods) {
    methods.add_tx("chat.history", Scope::Read, history);
    methods.add_tx("sessions.get", Scope::Read, history);
    methods.add_tx("sessions.list", Scope::Read, list);
    methods.add_tx("sessions.describe", Scope::Read, describe);
    methods.add_tx("sessions.resolve", Scope::Read, resolve);
    methods.add_tx("sessions.export", Scope::Read, export);
    methods.add_tx("sessions.create", Scope::Write, create);
    methods.add_tx("sessions.patch", Scope::Write, patch);
    methods.add_tx("sessions.reset", Scope::Write, reset);
    methods.add("sessions.delete", Scope::Admin, delete);
    // Every reader gets `sessions.changed`, so there is nothing to switch on.
    methods.add("sessions.subscribe", Scope::Read, |_, _: NoParams| async { Ok(json!({"subscribed": true})) });
}

/// The parameters of all of these methods.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    #[serde(alias = "sessionKey")]
    key: Option<String>,
    session_id: Option<String>,
    agent_id: Option<String>,
    limit: Option<u32>,
    #[serde(default)]
    offset: u32,
    search: Option<String>,
    after: Option<export::Cursor>,
    /// `null` clears these, and absence leaves them.
    #[serde(default, deserialize_with = "present")]
    label: Option<Option<String>>,
    #[serde(default, deserialize_with = "present")]
    model: Option<Option<String>>,
    #[serde(default, deserialize_with = "present")]
    node: Option<Option<String>>,
    #[serde(default, deserialize_with = "present")]
    thinking_level: Option<Option<String>>,
    #[serde(default, deserialize_with = "present")]
    verbose_level: Option<Option<Verbosity>>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<Option<T>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

impl Params {
    fn key(&self, call: &Call) -> Result<SessionKey, WireError> {
        let key =
            self.key.as_deref().ok_or_else(|| WireError::invalid("invalid params: missing field `sessionKey`"))?;
        call.app.settings().session_key(Some(key), self.agent_id.as_deref())
    }

    fn existing(&self, call: &Call, tx: &Tx) -> Result<Session> {
        let key = self.key(call)?;
        let unknown =
            || WireError::invalid(format!("there is no session {key}; `openclaw-supervisor sessions` lists them"));
        Ok(stored::find(tx, &key)?.ok_or_else(unknown)?)
    }

    fn opened(&self, call: &Call, tx: &Tx) -> Result<Session> {
        let key = self.key(call)?;
        call.app.settings().agent(key.agent())?;
        stored::open(tx, &key)
    }
}

fn model_fields(choice: Option<Choice>) -> Value {
    let (provider, model, window) =
        choice.map(|choice| (Some(choice.provider), Some(choice.model), choice.context_window)).unwrap_or_default();
    json!({"modelProvider": provider, "model": model, "contextTokens": window})
}

fn defaults(call: &Call) -> Value {
    let settings = call.app.settings();
    model_fields(choice::for_agent(&settings, &call.app.machine, settings.default_agent()).ok())
}

fn to_wire(call: &Call, session: &Session) -> Value {
    let (running, waiting) = call.app.lanes.load(&session.key);
    let mut wire = model_fields(choice::for_session(&call.app.settings(), &call.app.machine, session).ok());
    let fields = json!({"key": session.key, "sessionId": session.uuid, "agentId": session.key.agent(), "label": session.label,
        "kind": if session.key.is_room() { "group" } else { "direct" }, "parentSessionKey": session.key.parent(),
        "updatedAt": session.updated_at, "inputTokens": session.input_tokens, "outputTokens": session.output_tokens,
        "totalTokens": session.input_tokens + session.output_tokens, "abortedLastRun": session.aborted_last_run,
        "workspace": session.setup.workspace, "node": session.setup.node, "hasActiveRun": running, "queued": waiting,
        "thinkingLevel": session.setup.thinking, "verboseLevel": session.setup.verbose.unwrap_or_default()});
    fields.as_object().into_iter().flatten().for_each(|(name, value)| wire[name] = value.clone());
    wire
}

fn history(call: &Call, tx: &Tx, params: Params) -> Result<Value> {
    let key = params.key(call)?;
    if call.caller.is_chat_window() {
        ahead::expect(&call.app, tx, &key, &call.caller.origin(), Cause::Opened);
    }
    let Some(session) = stored::find(tx, &key)? else {
        return Ok(
            json!({"sessionKey": key, "messages": [], "hasMore": false, "totalMessages": 0, "defaults": defaults(call),
                "verboseLevel": Verbosity::default()}),
        );
    };
    let max_messages = params.limit.unwrap_or(200).min(MAX_PAGE);
    let (mut entries, total) = (
        transcript::recent(tx, &session, params.offset, max_messages, MAX_HISTORY_BYTES)?,
        transcript::count(tx, &session)?,
    );
    editors::add_provenance(tx, &session, &mut entries)?;
    crate::store::media::add_enclosures(tx, &session, &mut entries)?;
    let older = total.saturating_sub(params.offset).saturating_sub(entries.len() as u32);
    let (runs, mut last_run) = (transcript::run_ids(tx, &entries)?, None);
    let marked = (older + 1..).zip(entries).zip(runs).map(|((seq, mut entry), run)| {
        entry.body["__openclaw"] = json!({"id": export::entry_id(entry.id), "seq": seq});
        // By this, OpenClaw's clients tell which messages they have shown already.
        let was_steered = entry.body["role"] == "user" && run == last_run;
        if run.is_some() && !was_steered {
            entry.body["__openclaw"]["runId"] = json!(run);
        }
        last_run = run;
        entry.body
    });
    Ok(
        json!({"sessionKey": key, "sessionId": session.uuid, "messages": marked.collect::<Vec<_>>(), "hasMore": older > 0,
        "nextOffset": (older > 0).then_some(total - older), "totalMessages": total, "defaults": defaults(call),
        "sessionInfo": to_wire(call, &session)}),
    )
}

fn list(call: &Call, tx: &Tx, params: Params) -> Result<Value> {
    let filter = Filter { agent: params.agent_id.map(|id| id.to_ascii_lowercase()), search: params.search };
    let found = stored::list(tx, &filter, params.limit.unwrap_or(100).min(MAX_PAGE), params.offset)?;
    let (total, next) = (stored::count(tx, &filter)?, params.offset.saturating_add(found.len() as u32));
    let sessions: Vec<_> = found.iter().map(|session| to_wire(call, session)).collect();
    Ok(json!({"ts": clock::now(), "count": sessions.len(), "totalCount": total, "hasMore": next < total,
        "nextOffset": (next < total).then_some(next), "defaults": defaults(call), "sessions": sessions}))
}

fn describe(call: &Call, tx: &Tx, params: Params) -> Result<Value> {
    let key = params.key(call)?;
    let session = stored::find(tx, &key)?.map(|session| to_wire(call, &session));
    Ok(json!({"session": session, "ancestors": crate::tasks::ancestors(tx, &key)?}))
}

fn resolve(call: &Call, tx: &Tx, params: Params) -> Result<Value> {
    let session = match params.session_id.clone().or(params.label.clone().flatten()) {
        Some(name) => stored::find_by_uuid_or_label(tx, &name)?
            .ok_or_else(|| WireError::invalid(format!("no session is called {name}")))?,
        None => params.existing(call, tx)?,
    };
    Ok(json!({"ok": true, "key": session.key, "agentId": session.key.agent()}))
}

fn export(call: &Call, tx: &Tx, params: Params) -> Result<Value> {
    Ok(json!(export::page(tx, &call.app.settings(), &params.existing(call, tx)?, params.after, None)?))
}

fn create(call: &Call, tx: &Tx, params: Params) -> Result<Value> {
    let key = params.key.clone().or_else(|| Some(format!("chat:{}", random::uuid())));
    patch(call, tx, Params { key, ..params })
}

fn patch(call: &Call, tx: &Tx, params: Params) -> Result<Value> {
    if let Some(name) = UNSUPPORTED.iter().find(|name| params.others.get(**name).is_some_and(|it| !it.is_null())) {
        return Err(WireError::invalid(format!("this supervisor has no session setting {name}")).into());
    }
    let mut session = params.opened(call, tx)?;
    if params.model.is_some() || params.thinking_level.is_some() || params.node.is_some() {
        ahead::expect(&call.app, tx, &session.key, &call.caller.origin(), Cause::Changed);
    }
    if let Some(level) = params.thinking_level {
        sessions::set_thinking(&call.app, tx, &mut session, level.as_deref())?;
    }
    if let Some(level) = params.verbose_level {
        session.setup.verbose = level;
        stored::save_choices(tx, &session)?;
        sessions::announce(&call.app, tx, &session, "patch");
    }
    if let Some(label) = params.label {
        session.label = label.map(|label| openclaw_policies::display::escape_bounded(&label, 200));
        stored::save_choices(tx, &session)?;
        sessions::announce(&call.app, tx, &session, "patch");
    }
    if let Some(model) = params.model {
        sessions::set_model(&call.app, tx, &mut session, model.as_deref())?;
    }
    if let Some(node) = params.node {
        crate::editors::controls::set_node(&call.app, tx, &mut session, node.as_deref())?;
    }
    Ok(changed(call, &session))
}

fn reset(call: &Call, tx: &Tx, params: Params) -> Result<Value> {
    let mut session = params.opened(call, tx)?;
    sessions::reset(&call.app, tx, &mut session, "reset")?;
    ahead::expect(&call.app, tx, &session.key, &call.caller.origin(), Cause::Changed);
    Ok(changed(call, &session))
}

fn changed(call: &Call, session: &Session) -> Value {
    let entry = to_wire(call, session);
    let resolved = json!({"modelProvider": entry["modelProvider"], "model": entry["model"]});
    json!({"ok": true, "key": session.key, "sessionId": session.uuid, "entry": entry, "resolved": resolved})
}

async fn delete(call: Call, params: Params) -> Result<Value> {
    let app = call.app.clone();
    let session = app.store.run(move |tx| params.existing(&call, tx)).await?;
    let key = session.key.clone();
    let busy = || WireError::invalid(format!("{key} is at work; stop it first"));
    let archived = archive::put_away(&app, session).await?.ok_or_else(busy)?;
    Ok(json!({"ok": true, "key": key, "deleted": true, "archived": [archived.to_string_lossy()]}))
}
