//! Pending approvals, and the record of what was decided.

use std::time::Duration;

use anyhow::{Result, ensure};
use openclaw_policies::display::escape;
use openclaw_policies::scopes::Scope;
use openclaw_protocol::WireError;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Methods, NoParams};
use crate::approvals::{self, Answer, Approval, Card};
use crate::random;
use crate::store::{self, Tx, audit};

const MAX_ID_BYTES: usize = 128;
const MAX_COMMAND_BYTES: usize = 256 << 10;

pub fn register(methods: &mut Methods) {
    methods.add_tx("exec.approval.list", Scope::Approvals, list);
    methods.add_tx("exec.approval.get", Scope::Approvals, get);
    methods.add_tx("exec.approval.resolve", Scope::Approvals, resolve);
    methods.add_tx("approval.resolve", Scope::Approvals, resolve);
    methods.add("exec.approval.request", Scope::Approvals, request);
    methods.add("exec.approval.waitDecision", Scope::Approvals, wait);
    methods.add_tx("audit.decisions", Scope::Read, decisions);
    methods.add_tx("plugin.approval.list", Scope::Approvals, list_as_plugins);
    methods.add_tx("plugin.approval.resolve", Scope::Approvals, resolve);
    // OpenClaw's clients list these kinds of prompt too. We raise none of them.
    methods.add("openclaw.approval.list", Scope::Approvals, |_, _: NoParams| async { Ok(json!([])) });
    methods.add("question.list", Scope::Read, |_, _: NoParams| async { Ok(json!({"questions": []})) });
}

#[derive(Deserialize)]
struct ById {
    id: String,
}

fn list(_: &Call, tx: &Tx, _: NoParams) -> Result<Value> {
    Ok(store::approvals::pending(tx)?.iter().map(Approval::to_wire).collect())
}

/// OpenClaw's TUI shows no other kind. Its other clients list both kinds, and would show each approval twice.
fn list_as_plugins(call: &Call, tx: &Tx, _: NoParams) -> Result<Value> {
    let pending = if call.caller.is_openclaw_tui() { store::approvals::pending(tx)? } else { Vec::new() };
    Ok(pending.iter().map(Approval::to_plugin_wire).collect())
}

fn get(_: &Call, tx: &Tx, ById { id }: ById) -> Result<Value> {
    let approval = approvals::find(tx, &id)?;
    let (mut wire, card) = (approval.to_wire(), approval.card);
    (wire["commandText"], wire["allowedDecisions"]) = (json!(card.command), json!(card.allowed_decisions));
    (wire["host"], wire["agentId"]) = (json!(card.host), json!(card.agent_id));
    Ok(wire)
}

#[derive(Deserialize)]
struct Resolve {
    id: String,
    decision: Answer,
}

/// Repeating the answer that counted is no error, so a client can retry.
fn resolve(call: &Call, tx: &Tx, Resolve { id, decision }: Resolve) -> Result<Value> {
    let answered = approvals::answer(&call.app, tx, &id, decision, &call.caller.name())?;
    let ruling = answered.approval.ruling;
    let too_late = WireError::invalid(answered.to_string())
        .with_details(json!({"reason": "APPROVAL_ALREADY_RESOLVED", "ruling": ruling}));
    ensure!(ruling == Some(decision.into()), too_late);
    Ok(json!({"ok": true, "applied": answered.counted, "summary": answered.to_string()}))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    id: Option<String>,
    command: String,
    cwd: Option<String>,
    agent_id: Option<String>,
    session_key: Option<String>,
    timeout_ms: Option<u32>,
    #[serde(default)]
    two_phase: bool,
}

/// Lets a client put a question of its own to the approvers. The answer permits nothing here.
async fn request(call: Call, request: Request) -> Result<Value> {
    let id = request.id.unwrap_or_else(random::short_id);
    let is_id = (1..=MAX_ID_BYTES).contains(&id.len()) && id.chars().all(|letter| letter.is_ascii_graphic());
    ensure!(is_id, WireError::invalid(format!("an approval id has 1 to {MAX_ID_BYTES} visible ASCII characters")));
    ensure!(request.command.len() <= MAX_COMMAND_BYTES, WireError::invalid("the command is over the limit of 256 KiB"));
    let card = Card {
        command: escape(&request.command),
        tool: "exec".into(),
        cwd: request.cwd.as_deref().map(escape),
        agent_id: request.agent_id.as_deref().map(escape),
        session_key: request.session_key.as_deref().map(escape),
        asked_by: call.caller.name(),
        reason: "a client of the gateway asks".into(),
        allowed_decisions: vec![Answer::AllowOnce, Answer::AllowAlways, Answer::Deny],
        ..Card::on_this_machine()
    };
    let usual = call.app.settings().config.approvals.exec.timeout();
    let approval =
        Approval::new(id, card, None, request.timeout_ms.map_or(usual, |millis| Duration::from_millis(millis.into())));
    let accepted = json!({"status": "accepted", "id": approval.id, "createdAtMs": approval.created_at, "expiresAtMs": approval.expires_at});
    let app = call.app.clone();
    let open = move |tx: &Tx| {
        ensure!(store::approvals::get(tx, &approval.id)?.is_none(), WireError::invalid("that approval id is in use"));
        approvals::open(&app, tx, approval, None)
    };
    let ruling = call.app.store.run(open).await?;
    match call.interim.filter(|_| request.two_phase) {
        Some(interim) => interim.0(accepted),
        None if request.two_phase => return Ok(accepted),
        None => {}
    }
    Ok(ruling.get().await.to_wire())
}

async fn wait(call: Call, ById { id }: ById) -> Result<Value> {
    let app = call.app.clone();
    let ruling = call.app.store.run(move |tx| Ok(approvals::ruling(&app, approvals::find(tx, &id)?))).await?;
    Ok(ruling.get().await.to_wire())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Decisions {
    session_key: Option<String>,
    before: Option<i64>,
    limit: Option<u32>,
}

fn decisions(call: &Call, tx: &Tx, params: Decisions) -> Result<Value> {
    let key = params.session_key.map(|name| call.app.settings().session_key(Some(&name), None)).transpose()?;
    let limit = params.limit.unwrap_or(100).min(1000);
    Ok(json!({"decisions": audit::list(tx, key.as_ref().map(|key| key.as_str()), params.before, limit)?}))
}
