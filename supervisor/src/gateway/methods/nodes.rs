//! Listing, naming, approving, revoking and using nodes.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use openclaw_policies::display::escape_bounded;
use openclaw_policies::scopes::Scope;
use openclaw_protocol::{ErrorCode, WireError};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Call, Methods, NoParams};
use crate::events::Topic;
use crate::nodes::name::check_name;
use crate::nodes::{Invocation, InvokeError, Node, allow, pairing};
use crate::store::nodes::{self, Record};
use crate::store::{Tx, audit};
use crate::{clock, random};

const DEFAULT_TIMEOUT_MS: u64 = 30_000;
const MAX_TIMEOUT_MS: u64 = 24 * 3600 * 1000;
/// All that an operator can say about a run. Whatever could stand for an approval is left behind.
const RUN_FIELDS: [&str; 7] = ["command", "rawCommand", "cwd", "env", "timeoutMs", "background", "stream"];

pub fn register(methods: &mut Methods) {
    methods.add("node.list", Scope::Read, list);
    methods.add("node.describe", Scope::Read, describe);
    methods.add("node.invoke", Scope::Write, invoke);
    methods.add("node.pair.list", Scope::Pairing, requests);
    methods.add_tx("node.pair.approve", Scope::Pairing, approve);
    methods.add_tx("node.pair.reject", Scope::Pairing, reject);
    methods.add_tx("node.pair.remove", Scope::Pairing, remove);
    methods.add_tx("node.rename", Scope::Pairing, rename);
    methods.add_tx("node.label", Scope::Admin, label);
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ByNode {
    node_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ByRequest {
    request_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rename {
    node_id: String,
    display_name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Label {
    node_id: String,
    labels: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Invoke {
    node_id: String,
    command: String,
    params: Option<Map<String, Value>>,
    timeout_ms: Option<u64>,
    idempotency_key: Option<String>,
    /// Sends each chunk as an interim response.
    #[serde(default)]
    progress: bool,
}

fn to_wire(node: &Node) -> Value {
    let mut caps: Vec<_> = node.commands.iter().filter_map(|command| command.split('.').next()).collect();
    caps.dedup();
    let mut wire = json!({"nodeId": node.id, "displayName": node.name, "platform": node.platform, "version": node.version,
        "labels": node.labels, "caps": caps, "commands": node.commands, "unapprovedCommands": node.unapproved, "paired": true,
        "connected": node.connected, "draining": node.draining, "load": node.load, "ephemeral": node.ephemeral});
    if let Some(address) = node.address {
        wire["remoteIp"] = json!(address);
    }
    if let Some(at) = node.changed_at {
        wire[if node.connected { "connectedAtMs" } else { "lastSeenAtMs" }] = at.into();
    }
    wire
}

async fn list(call: Call, _: NoParams) -> Result<Value> {
    Ok(json!({"ts": clock::now(), "nodes": call.app.nodes.list().iter().map(to_wire).collect::<Vec<_>>()}))
}

async fn describe(call: Call, params: ByNode) -> Result<Value> {
    let mut wire = to_wire(&call.app.nodes.find_one(&params.node_id).map_err(WireError::invalid)?);
    wire["ts"] = clock::now().into();
    Ok(wire)
}

async fn requests(call: Call, _: NoParams) -> Result<Value> {
    let nodes = call.app.nodes.list();
    let pending: Vec<_> = nodes.iter().filter_map(pairing::request_to_wire).collect();
    Ok(json!({"pending": pending, "paired": nodes.iter().map(to_wire).collect::<Vec<_>>()}))
}

fn approve(call: &Call, tx: &Tx, params: ByRequest) -> Result<Value> {
    call.caller.require(Scope::Admin)?;
    let (mut node, mut record) = resolve(call, tx, &params, "approved")?;
    record.approved.extend(node.unapproved.iter().cloned());
    pairing::save(&call.app, tx, record)?;
    node.commands.append(&mut node.unapproved);
    Ok(json!({"requestId": params.request_id, "node": to_wire(&node)}))
}

/// The node asks again when it next connects.
fn reject(call: &Call, tx: &Tx, params: ByRequest) -> Result<Value> {
    let (node, mut record) = resolve(call, tx, &params, "rejected")?;
    record.declared.retain(|command| !node.unapproved.contains(command));
    pairing::save(&call.app, tx, record)?;
    Ok(json!({"requestId": params.request_id, "nodeId": node.id}))
}

fn resolve(call: &Call, tx: &Tx, ByRequest { request_id }: &ByRequest, decision: &str) -> Result<(Node, Record)> {
    let asks = |node: &Node| pairing::request_to_wire(node).is_some_and(|request| request["requestId"] == **request_id);
    let node = call.app.nodes.list().into_iter().find(asks).ok_or_else(|| WireError::invalid("unknown requestId"))?;
    let event = json!({"requestId": request_id, "nodeId": node.id, "decision": decision, "ts": clock::now()});
    let (app, record) = (call.app.clone(), stored(call, tx, &node.id)?);
    tx.after_commit(move || app.events.emit(Topic::NodePairingResolved, || event));
    Ok((node, record))
}

fn remove(call: &Call, tx: &Tx, params: ByNode) -> Result<Value> {
    let record = managed(call, tx, &params.node_id)?;
    pairing::revoke(&call.app, tx, &record.id)?;
    Ok(json!({"nodeId": record.id, "displayName": record.name}))
}

fn rename(call: &Call, tx: &Tx, params: Rename) -> Result<Value> {
    let (record, name) = (managed(call, tx, &params.node_id)?, params.display_name.trim().to_owned());
    check_name(&name)?;
    let taken = WireError::invalid(format!("another node is called {name}"));
    ensure!(nodes::named(tx, &name)?.is_none_or(|holder| holder == record.id), taken);
    let renamed = json!({"nodeId": record.id, "displayName": name});
    pairing::save(&call.app, tx, Record { name, ..record })?;
    Ok(renamed)
}

fn label(call: &Call, tx: &Tx, Label { node_id, labels }: Label) -> Result<Value> {
    let record = stored(call, tx, &node_id)?;
    pairing::check_labels(&labels)?;
    let labelled = json!({"nodeId": record.id, "labels": labels});
    pairing::save(&call.app, tx, Record { labels, ..record })?;
    Ok(labelled)
}

/// As for any device, this takes an admin or the gateway's own credential.
fn managed(call: &Call, tx: &Tx, selector: &str) -> Result<Record> {
    if call.caller.by_device_token {
        call.caller.require(Scope::Admin)?;
    }
    stored(call, tx, selector)
}

fn stored(call: &Call, tx: &Tx, selector: &str) -> Result<Record> {
    let node = call.app.nodes.find_one(selector).map_err(WireError::invalid)?;
    Ok(nodes::get(tx, &node.id)?.ok_or_else(|| WireError::invalid("that node has just been revoked"))?)
}

async fn invoke(call: Call, request: Invoke) -> Result<Value> {
    let Invoke { node_id, command, params, timeout_ms, idempotency_key, progress } = request;
    let internal = || WireError::invalid(format!("node.invoke does not allow {command:?}"));
    call.caller.require(allow::operator_scope(&command).ok_or_else(internal)?)?;
    let node = call.app.nodes.find(&node_id).map_err(WireError::invalid)?;
    // Apart from the keys of agents' runs, so that it can neither stand in for one nor forestall it.
    let key = format!("operator:{}", idempotency_key.unwrap_or_else(random::uuid));
    let params = unprivileged(&command, params.unwrap_or_default(), &key)?;

    let record = audit::Record {
        id: 0,
        at_ms: clock::now(),
        turn: None,
        session_key: String::new(),
        asked_by: call.caller.name(),
        tool: "node.invoke".into(),
        subject: escape_bounded(&subject(&node, &command, &params), 4000),
        allowed: true,
        decided_by: call.caller.name(),
        reason: "an operator's own call".into(),
        approval_id: None,
        outcome: Some("sent".into()),
    };
    if !allow::is_harmless(&command) && node.connected && node.offers(&command) {
        call.app.store.run(move |tx| audit::insert(tx, &record)).await?;
    }
    let timeout = timeout_ms.filter(|millis| *millis > 0).unwrap_or(DEFAULT_TIMEOUT_MS).min(MAX_TIMEOUT_MS);
    let mut invocation = Invocation::new(&command, params.into(), Duration::from_millis(timeout)).keyed(key);
    if let Some(interim) = call.interim.filter(|_| progress) {
        invocation = invocation.on_progress(move |chunk| (interim.0)(json!({"status": "progress", "chunk": chunk})));
    }
    let payload = call.app.nodes.invoke(&node.id, invocation).await.map_err(|error| failure(&node, error))?;
    Ok(
        json!({"ok": true, "nodeId": node.id, "command": command, "payloadJSON": payload.to_string(), "payload": payload}),
    )
}

/// An approval comes only from the gate, so an operator's run gets what the node's own rules allow unasked.
fn unprivileged(command: &str, mut params: Map<String, Value>, key: &str) -> Result<Map<String, Value>> {
    if !["system.run", "system.run.prepare"].contains(&command) {
        return Ok(params);
    }
    let claims = |field| params.get(field).is_some_and(|value| !matches!(value, Value::Null | Value::Bool(false)));
    if claims("approved") || claims("approvalDecision") {
        let message = "node.invoke cannot carry an approval; have an agent run the command, or send `! COMMAND`";
        bail!(WireError::invalid(message).with_details(json!({"code": "MISSING_RUN_ID"})));
    }
    params.retain(|field, _| RUN_FIELDS.contains(&field.as_str()));
    if command == "system.run" {
        params.extend([("runId".to_owned(), key.into()), ("suppressNotifyOnExit".to_owned(), true.into())]);
    }
    Ok(params)
}

fn subject(node: &Node, command: &str, params: &Map<String, Value>) -> String {
    let detail = params.get("command").or(params.get("path")).map(|detail| format!(" {detail}"));
    format!("{command}{} on {}", detail.unwrap_or_default(), node.name)
}

fn failure(node: &Node, error: InvokeError) -> WireError {
    let message = error.to_string();
    let (class, code) = match &error {
        InvokeError::NotDispatched(_) if node.connected => (ErrorCode::InvalidRequest, "NOT_DISPATCHED"),
        InvokeError::NotDispatched(_) => (ErrorCode::Unavailable, "NOT_CONNECTED"),
        InvokeError::LinkLost => (ErrorCode::Unavailable, "DISCONNECTED"),
        InvokeError::TimedOut => (ErrorCode::Unavailable, "TIMEOUT"),
        InvokeError::Failed(error) => (ErrorCode::Unavailable, error.code.as_str()),
    };
    let details = json!({"code": code, "nodeError": {"code": code, "message": message},
        "nodeCommandDispatched": !matches!(error, InvokeError::NotDispatched(_))});
    WireError::new(class, message).with_details(details)
}
