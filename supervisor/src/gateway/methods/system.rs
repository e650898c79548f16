//! How the supervisor is doing, and what it offers.

use anyhow::Result;
use openclaw_policies::scopes::Scope;
use serde_json::{Value, json};

use super::{Call, Methods, NoParams, channels};
use crate::agents::choice;
use crate::clock;
use crate::schedule::heartbeat;
use crate::store::sessions::{self, Filter};
use crate::store::{Tx, approvals, inbox, tasks};

const ERROR_MEMORY: clock::Millis = 24 * 3600 * 1000;

pub fn register(methods: &mut Methods) {
    methods.add_tx("health", Scope::Read, health);
    methods.add_tx("status", Scope::Read, status);
    methods.add("system-presence", Scope::Read, presence);
    methods.add("agents.list", Scope::Read, |call, _: NoParams| async move { Ok(agents(&call)) });
}

/// It goes through the store, so it fails when that is stuck.
fn health(call: &Call, tx: &Tx, _: NoParams) -> Result<Value> {
    let (started, settings) = (clock::now(), call.app.settings());
    let path = settings.home.database();
    let summary = |agent: Option<&String>| -> Result<Value> {
        let count = sessions::count(tx, &Filter { agent: agent.cloned(), search: None })?;
        Ok(json!({"path": path.to_string_lossy(), "count": count, "recent": []}))
    };
    let default = &settings.default_agent().id;
    let every = |id: &str| heartbeat::of(&settings, id).map(|beat| beat.every());
    let agents = settings.agents.keys().map(|id| {
        let heartbeat = json!({"enabled": every(id).is_some(), "everyMs": every(id)});
        Ok(json!({"agentId": id, "isDefault": id == default, "heartbeat": heartbeat, "sessions": summary(Some(id))?}))
    });
    let mut channels = serde_json::Map::new();
    for account in channels::accounts(&call.app, tx)? {
        let name = |key: &str| account[key].as_str().unwrap_or_default().to_owned();
        let summary = json!({"accountId": name("accountId"), "configured": true,
            "connected": account["state"] == "healthy", "lastError": account["lastError"]});
        channels.entry(name("channel")).or_insert(summary.clone())["accounts"][name("accountId")] = summary.clone();
    }
    let order: Vec<_> = channels.keys().collect();
    Ok(json!({"ok": true, "ts": started, "channels": channels, "channelOrder": order, "channelLabels": {},
        "heartbeatSeconds": every(default).unwrap_or(0) / 1000,
        "defaultAgentId": default, "agents": agents.collect::<Result<Vec<_>>>()?, "sessions": summary(None)?,
        "durationMs": clock::now() - started}))
}

fn status(call: &Call, tx: &Tx, _: NoParams) -> Result<Value> {
    let (app, settings) = (&call.app, call.app.settings());
    let (running, queued) = app.lanes.total_load();
    let errors = inbox::errors_since(tx, clock::now() - ERROR_MEMORY)?;
    Ok(json!({
        "runtimeVersion": env!("CARGO_PKG_VERSION"), "pid": std::process::id(), "uptimeMs": clock::now() - app.started_at,
        "agents": agents(call)["agents"], "sandbox": crate::agents::protection(&app.machine, &settings),
        "sessions": {"count": sessions::count(tx, &Filter::default())?},
        "turns": {"running": running, "queued": queued}, "agentProcesses": app.pool.processes(),
        "activeSessions": app.lanes.active(), "openTasks": tasks::count_open(tx)?,
        "errors": errors.into_iter().collect::<Value>(), "restingModels": app.models.health.describe(),
        "channels": channels::accounts(app, tx)?,
        "pendingApprovals": approvals::count_pending(tx)?, "clients": app.events.listeners().len(),
        "config": {"path": settings.home.config.to_string_lossy(), "error": *app.config_error.lock(), "warnings": settings.warnings},
    }))
}

async fn presence(call: Call, _: NoParams) -> Result<Value> {
    let describe = |caller: &crate::gateway::Caller| {
        let client = &caller.client;
        json!({"host": client.display_name.as_ref().unwrap_or(&client.id), "mode": client.mode, "version": client.version,
            "platform": client.platform, "deviceId": caller.device, "roles": [caller.role], "scopes": caller.scopes, "ts": clock::now()})
    };
    Ok(call.app.events.listeners().iter().map(|listener| describe(&listener.caller)).collect())
}

fn agents(call: &Call) -> Value {
    let settings = call.app.settings();
    let agents = settings.agents.values().map(|agent| {
        let mut entry =
            json!({"id": agent.id, "name": agent.entry.name, "workspace": agent.workspace.to_string_lossy()});
        match choice::for_agent(&settings, &call.app.machine, agent) {
            Ok(choice) => {
                (entry["model"], entry["agentRuntime"]) =
                    (json!({"primary": choice.name()}), json!({"id": choice.runtime_id}))
            }
            Err(problem) => entry["problem"] = problem.into(),
        }
        entry
    });
    json!({"defaultId": settings.default_agent().id, "mainKey": "main", "scope": "per-sender", "agents": agents.collect::<Vec<_>>()})
}
