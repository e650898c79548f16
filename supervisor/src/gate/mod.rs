//! The one gate. Every tool call passes here, whatever the backend, and only this module can make a [`Permit`].

mod call;
mod grants;
mod hosts;
mod judge;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
pub use call::Call;
pub use grants::Grants;
pub use hosts::{Hosts, NO_TURN};
pub use judge::Judge;
use openclaw_policies::display::{escape, escape_bounded};
use openclaw_policies::{ApprovalsFile, Decision, Grant, Verdict};
use serde::{Deserialize, Serialize};

use crate::app::App;
use crate::approvals::{self, Answer, Approval, Card, Ruling};
use crate::config::Agent;
use crate::inbox::{Origin, TurnOptions};
use crate::lanes::Seat;
use crate::places::{NodeRef, Place, View};
use crate::store::inbox::InboxId;
use crate::store::sessions::Session;
use crate::store::{self, Tx, audit, host_grants};
use crate::{clock, hooks, random, redact};

const MAX_PREVIEW_CHARS: usize = 4000;
const MAX_SUBJECT_CHARS: usize = 256 << 10;

/// The turn on whose behalf the gate is asked.
#[derive(Clone)]
pub struct Asker {
    pub app: Arc<App>,
    pub session: Session,
    pub turn: InboxId,
    pub run_id: String,
    pub origin: Origin,
    /// `provider/model`, or empty if no model is involved.
    pub model: String,
    pub options: TurnOptions,
    pub seat: Arc<Seat>,
}

/// Leave to do exactly this call, once. It exists only after its audit row is on disk.
pub struct Permit {
    call: Call,
    audit: i64,
    by_a_person: bool,
}

/// Why not, in words for the agent.
pub struct Refusal(pub String);

/// What is kept with an approval, so that its ruling can be acted on by a later process.
#[derive(Clone, Serialize, Deserialize)]
pub struct Claim {
    call: Call,
    /// The very rules that the card showed.
    grants: Vec<Grant>,
    /// The machine that the card named, unless that is this one.
    node: Option<NodeRef>,
}

/// An approval that outlived the process that asked for it, with its ruling.
pub struct Ruled {
    approval: Approval,
    claim: Claim,
}

/// A decision, about to be recorded.
struct Finding {
    allowed: bool,
    by: String,
    reason: String,
}

impl Asker {
    /// The session's agent as it holds for this turn: with the session's own choices, and no more than it was handed.
    pub fn agent(&self) -> Result<Agent> {
        let settings = self.app.settings();
        let mut agent = settings.agent(self.session.key.agent())?.clone();
        self.session.setup.apply(&mut agent, &self.origin.profile());
        crate::tasks::narrow(&settings, &mut agent, &self.origin);
        Ok(agent)
    }

    pub fn judge(&self) -> Result<Judge> {
        Ok(Judge::new(&self.app.settings(), &self.agent()?, &self.app.grants.current(), &self.origin, &self.model))
    }

    fn judge_on(&self, node: Option<&NodeRef>) -> Result<Judge> {
        let Some(node) = node else { return self.judge() };
        let grants = self.app.grants.current().on_node(&node.id);
        Ok(Judge::new(&self.app.settings(), &self.agent()?, &grants, &self.origin, &self.model).on_node())
    }

    fn record(&self, tool: &str, subject: &str, finding: Finding, approval_id: Option<String>) -> audit::Record {
        audit::Record {
            id: 0,
            at_ms: clock::now(),
            turn: Some(self.turn),
            session_key: self.session.key.to_string(),
            asked_by: self.origin.who(),
            tool: tool.to_owned(),
            subject: escape_bounded(subject, MAX_SUBJECT_CHARS),
            allowed: finding.allowed,
            decided_by: finding.by,
            reason: escape(&finding.reason),
            approval_id,
            outcome: None,
        }
    }
}

impl Permit {
    pub fn call(&self) -> &Call {
        &self.call
    }

    pub fn audit_id(&self) -> i64 {
        self.audit
    }

    /// Whether someone answered for this very call, rather than a rule.
    pub fn is_by_a_person(&self) -> bool {
        self.by_a_person
    }

    /// Uses the permit up, and records how the call ended.
    pub async fn conclude(self, asker: &Asker, outcome: &str) {
        let outcome = escape_bounded(outcome, 200);
        hooks::after_tool(asker, &self.call, &outcome).await;
        if let Err(error) = asker.app.store.run(move |tx| audit::conclude(tx, self.audit, &outcome)).await {
            tracing::error!("cannot record how a call ended: {error:#}");
        }
    }
}

/// A fault of ours closes the gate.
impl<E: Into<anyhow::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(format!("{:#}", error.into()))
    }
}

impl From<Verdict> for Finding {
    fn from(verdict: Verdict) -> Self {
        let rule = serde_json::json!(verdict.rule);
        let by = format!("policy:{}", rule.as_str().unwrap_or_default());
        Self { allowed: verdict.decision == Decision::Allow, by, reason: verdict.reason }
    }
}

/// Decides a call, by the policy or else by a person.
pub async fn decide(asker: &Asker, place: &Place, call_id: Option<&str>, call: Call) -> Result<Permit, Refusal> {
    // A question that was given up half-way leaves the turn without its slot.
    asker.seat.take().await;
    let node = call.node().or(place.node()).cloned();
    let judge = asker.judge_on(node.as_ref())?;
    let verdict = place.consult(|view| judge.check(&call, view)).await?;
    if verdict.decision != Decision::Deny
        && let Err(reason) = hooks::before_tool(asker, &call).await
    {
        return commit(asker, call, Finding { allowed: false, by: "hook".into(), reason }, None, node).await;
    }
    if verdict.decision != Decision::Ask {
        return commit(asker, call, verdict.into(), None, node).await;
    }
    if let Some((approval, claim)) = kept_for(asker, &call).await? {
        return honour(asker, approval, claim, Some(place)).await;
    }
    let claim = Claim { call: call.bound_to(&verdict.programs)?, grants: verdict.grants, node };
    let approval = ask(asker, random::short_id(), call_id, &claim, &verdict.reason).await?;
    honour(asker, approval, claim, Some(place)).await
}

/// Waits for the ruling on an approval that outlived the process that asked for it. `None` if it was allowed but only
/// the agent can carry it out: it is then kept for the same call later in the turn.
pub async fn resume(asker: &Asker, approval: Approval) -> Result<Option<Ruled>, Refusal> {
    let app = asker.app.clone();
    let reopen = move |tx: &Tx| {
        let claim = store::approvals::claim(tx, &approval.id)?.context("the approval was used already")?;
        Ok((claim, approvals::ruling(&app, approvals::find(tx, &approval.id)?)))
    };
    let (claim, ruling) = asker.app.store.run(reopen).await?;
    let approval = asker.seat.vacate_during(ruling.get()).await;
    Ok((!(approval.is_allowed() && claim.call.is_agents_own())).then_some(Ruled { approval, claim }))
}

impl Ruled {
    pub fn call(&self) -> &Call {
        &self.claim.call
    }

    pub async fn honour(self, asker: &Asker, place: &Place) -> Result<Permit, Refusal> {
        honour(asker, self.approval, self.claim, Some(place)).await
    }
}

/// The approval that [`resume`] kept for this very call.
async fn kept_for(asker: &Asker, call: &Call) -> Result<Option<(Approval, Claim)>> {
    if !call.is_agents_own() {
        return Ok(None);
    }
    let (turn, wanted) = (asker.turn, serde_json::to_value(call)?);
    let find = move |tx: &Tx| {
        for approval in store::approvals::unredeemed(tx, turn)?.into_iter().filter(Approval::is_allowed) {
            let claim = store::approvals::claim(tx, &approval.id)?;
            if let Some(claim) = claim.filter(|claim| serde_json::json!(claim.call) == wanted) {
                return Ok(Some((approval, claim)));
            }
        }
        Ok(None)
    };
    asker.app.store.run(find).await
}

/// Records a call that could not even be judged.
pub async fn reject(asker: &Asker, tool: &str, subject: &str, problem: String) -> Refusal {
    let record =
        asker.record(tool, subject, Finding { allowed: false, by: "executor".into(), reason: problem.clone() }, None);
    asker.app.store.run(move |tx| audit::insert(tx, &record)).await.map_or_else(Refusal::from, |_| Refusal(problem))
}

/// Records that nothing will run on this approval, unless something has.
pub fn abandon(tx: &Tx, approval: &Approval) -> Result<()> {
    if store::approvals::claim(tx, &approval.id)?.is_none() || !store::approvals::redeem(tx, &approval.id)? {
        return Ok(());
    }
    let card = approval.card.clone();
    let record = audit::Record {
        id: 0,
        at_ms: clock::now(),
        turn: approval.turn,
        session_key: card.session_key.unwrap_or_default(),
        asked_by: card.asked_by,
        tool: card.tool,
        subject: card.command,
        allowed: false,
        decided_by: "supervisor".into(),
        reason: format!("{}, and whatever asked has ended", approval.state()),
        approval_id: Some(approval.id.clone()),
        outcome: None,
    };
    audit::insert(tx, &record).map(drop)
}

/// Waits for the ruling, holding no slot meanwhile.
async fn ask(asker: &Asker, id: String, call_id: Option<&str>, claim: &Claim, reason: &str) -> Result<Approval> {
    // A connection cannot outlive a restart, so no turn waits for it after one.
    let turn = (!matches!(claim.call, Call::Host { .. })).then_some(asker.turn);
    let lifetime = asker.app.settings().config.approvals.exec.timeout();
    let approval = Approval::new(id, card(asker, call_id, claim, reason), turn, lifetime);
    let (app, claim) = (asker.app.clone(), claim.clone());
    let ruling = asker.app.store.run(move |tx| approvals::open(&app, tx, approval, Some(&claim))).await?;
    Ok(asker.seat.vacate_during(ruling.get()).await)
}

fn card(asker: &Asker, call_id: Option<&str>, Claim { call, grants, node }: &Claim, reason: &str) -> Card {
    let shown = |text: &str| escape(&redact::text(text));
    let grants: Vec<_> = match call {
        // A grant to this agent alone would not spare the next question.
        Call::Host { .. } if !crate::tasks::agents_above(&asker.origin, asker.session.key.agent()).is_empty() => {
            Vec::new()
        }
        Call::Host { host, port } => vec![shown(&format!("connections to {host}:{port}"))],
        _ => grants.iter().map(|grant| shown(&grant.to_string())).collect(),
    };
    let always = (!grants.is_empty()).then_some(Answer::AllowAlways);
    Card {
        command: shown(&call.subject()),
        tool: shown(call.tool()),
        cwd: call.cwd().as_deref().map(shown),
        agent_id: Some(asker.session.key.agent().to_owned()),
        session_key: Some(asker.session.key.to_string()),
        run_id: Some(asker.run_id.clone()),
        tool_call_id: call_id.map(shown),
        asked_by: shown(&asker.origin.who()),
        reason: shown(reason),
        opens: call.opens().as_deref().map(shown),
        preview: call.preview().map(|text| escape_bounded(&redact::text(&text), MAX_PREVIEW_CHARS)),
        allowed_decisions: [Some(Answer::AllowOnce), always, Some(Answer::Deny)].into_iter().flatten().collect(),
        grants,
        ..node.as_ref().map_or_else(Card::on_this_machine, |node| Card::on_node(&node.id, shown(&node.name)))
    }
}

/// Acts on a ruling. The policy is asked again, as a deny rule that was added meanwhile outranks the answer.
async fn honour(asker: &Asker, approval: Approval, claim: Claim, place: Option<&Place>) -> Result<Permit, Refusal> {
    let judge = asker.judge_on(claim.node.as_ref())?;
    let is_unanswered = matches!(approval.ruling, Some(Ruling::Expired | Ruling::Unreachable));
    let (mut now, mut fallback) = (None, None);
    if let Some(place) = place.filter(|_| approval.is_allowed() || is_unanswered) {
        let id_of = |node: Option<&NodeRef>| node.map(|node| node.id.clone());
        if id_of(claim.call.node().or(place.node())) != id_of(claim.node.as_ref()) {
            let reason = "it was approved for another machine than the session now works on".into();
            return commit(
                asker,
                claim.call,
                Finding { allowed: false, by: "executor".into(), reason },
                Some(approval),
                claim.node,
            )
            .await;
        }
        let check = |view: &View| {
            (Some(judge.check(&claim.call, view)), is_unanswered.then(|| judge.fallback(&claim.call, view)))
        };
        (now, fallback) = place.consult(check).await?;
    }
    let by = approval.ruled_by.clone().unwrap_or_default();
    let finding = match (approval.ruling, now.filter(|verdict| verdict.decision == Decision::Deny), fallback) {
        (_, Some(denied), _) => denied.into(),
        (Some(Ruling::AllowOnce | Ruling::AllowAlways), ..) => Finding { allowed: true, by, reason: approval.state() },
        (Some(Ruling::Expired), _, Some(fallback)) => {
            let fallback = Finding::from(fallback);
            Finding { reason: format!("the approval expired: {}", fallback.reason), ..fallback }
        }
        (Some(Ruling::Unreachable), _, fallback) => {
            let reason = "this needs an approval, and no approver could be reached; \
                          the owner can name one in commands.ownerAllowFrom";
            let allowed = fallback.filter(|verdict| verdict.decision == Decision::Allow);
            allowed.map_or(Finding { allowed: false, by, reason: reason.into() }, Finding::from)
        }
        _ => Finding { allowed: false, by, reason: format!("the approval was {}", approval.state()) },
    };
    if finding.allowed && approval.ruling == Some(Ruling::AllowAlways) && !claim.grants.is_empty() {
        store_grants(asker, claim.grants, claim.node.as_ref()).await;
    }
    commit(asker, claim.call, finding, Some(approval), claim.node).await
}

/// The call is allowed even if this fails: the person only gets asked again.
async fn store_grants(asker: &Asker, grants: Vec<Grant>, node: Option<&NodeRef>) {
    let (app, agent) = (asker.app.clone(), asker.session.key.agent());
    let agent = node.map_or_else(|| agent.to_owned(), |node| ApprovalsFile::key_on_node(agent, &node.id));
    let add = move |file: &mut ApprovalsFile| {
        for grant in &grants {
            file.add(&agent, grant, &random::uuid(), clock::now().unsigned_abs());
        }
        Ok(())
    };
    if let Ok(Err(error)) = tokio::task::spawn_blocking(move || app.grants.edit(add)).await {
        tracing::error!("cannot store an allow-always grant: {error:#}");
    }
}

async fn commit(
    asker: &Asker,
    call: Call,
    finding: Finding,
    approval: Option<Approval>,
    node: Option<NodeRef>,
) -> Result<Permit, Refusal> {
    let refusal = (!finding.allowed).then(|| Refusal(finding.reason.clone()));
    let always = approval.as_ref().is_some_and(|approval| approval.ruling == Some(Ruling::AllowAlways));
    let by_a_person = approval.as_ref().is_some_and(Approval::is_allowed);
    let reason = node.map_or(finding.reason.clone(), |node| format!("{} (on the node {})", finding.reason, node.name));
    let record =
        asker.record(call.tool(), &call.subject(), Finding { reason, ..finding }, approval.map(|approval| approval.id));
    let host =
        if let Call::Host { host, port } = &call { Some((asker.session.clone(), host.clone(), *port)) } else { None };
    let write = move |tx: &Tx| {
        if let Some(id) = &record.approval_id {
            ensure!(store::approvals::redeem(tx, id)?, "the approval was withdrawn");
        }
        if let Some((session, host, port)) = host.filter(|_| record.allowed) {
            host_grants::add(tx, &session, always, &host, port)?;
        }
        audit::insert(tx, &record)
    };
    let audit = asker.app.store.run(write).await?;
    refusal.map_or(Ok(Permit { call, audit, by_a_person }), Err)
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Denied: {}", self.0)
    }
}
