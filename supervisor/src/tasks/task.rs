//! One piece of work in the background, as it is stored.

use anyhow::Result;
use openclaw_protocol::session_key::SessionKey;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::clock::{self, Millis};
use crate::inbox::{Envelope, Origin, Outcome, Status};
use crate::random;
use crate::store::inbox::InboxId;
use crate::store::{self, Tx};

const MAX_TITLE_CHARS: usize = 80;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub id: String,
    pub kind: Kind,
    pub title: String,
    pub state: State,
    pub run_id: String,
    /// Where it runs.
    pub session: SessionKey,
    /// With whose rights.
    pub origin: Origin,
    pub owner: Option<Owner>,
    /// The task that started it.
    pub parent: Option<String>,
    pub flow: Option<String>,
    /// The tasks that must succeed first.
    pub after: Vec<String>,
    /// Its message, until those have.
    pub held: Option<Box<Envelope>>,
    pub notify: Notify,
    pub result: Option<String>,
    /// What of it lies elsewhere, such as the branch of a worktree.
    pub note: Option<String>,
    pub delivery: Delivery,
    pub created_at: Millis,
    pub started_at: Option<Millis>,
    pub ended_at: Option<Millis>,
}

/// The conversation that started a task, and gets its result.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Owner {
    pub session: SessionKey,
    pub origin: Origin,
    pub turn: Option<InboxId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Subagent,
    /// A subagent that is an ACP agent.
    Acp,
    /// A run that a client started with the `agent` method.
    Cli,
    Cron,
    Hook,
    /// An image or a video that a provider is making.
    Media,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum State {
    Queued,
    Running,
    #[serde(alias = "completed")]
    Succeeded,
    Failed,
    TimedOut,
    Cancelled,
    /// Nobody knows how far it got.
    Lost,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Notify {
    #[default]
    DoneOnly,
    /// The person also hears when it starts and ends.
    StateChanges,
    Silent,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    Pending,
    /// In its owner's inbox, or the outbox.
    Delivered,
    NotApplicable,
}

impl State {
    pub fn of(outcome: &Outcome) -> Self {
        match outcome.status {
            Status::Ok => Self::Succeeded,
            Status::Aborted => Self::Cancelled,
            _ if outcome.has_code(Outcome::TIMEOUT) => Self::TimedOut,
            _ if outcome.has_code(Outcome::LOST) => Self::Lost,
            Status::Error | Status::Dropped | Status::Summarized => Self::Failed,
        }
    }

    /// Completes "The task ...".
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Queued => "is queued",
            Self::Running => "is running",
            Self::Succeeded => "has succeeded",
            Self::Failed => "has failed",
            Self::TimedOut => "has timed out",
            Self::Cancelled => "was cancelled",
            Self::Lost => "was lost",
        }
    }
}

impl Task {
    /// Silent, and nobody's.
    pub fn new(kind: Kind, title: &str, session: SessionKey, origin: Origin) -> Self {
        let id = random::short_id();
        Self {
            run_id: format!("task:{id}"),
            id,
            kind,
            title: crate::redact::text(title.trim().lines().next().unwrap_or_default())
                .chars()
                .take(MAX_TITLE_CHARS)
                .collect(),
            state: State::Queued,
            session,
            origin,
            owner: None,
            parent: None,
            flow: None,
            after: Vec::new(),
            held: None,
            notify: Notify::Silent,
            result: None,
            note: None,
            delivery: Delivery::NotApplicable,
            created_at: clock::now(),
            started_at: None,
            ended_at: None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.ended_at.is_none()
    }

    pub fn set_notify(&mut self, notify: Notify) {
        self.notify = notify;
        self.delivery = if notify == Notify::Silent { Delivery::NotApplicable } else { Delivery::Pending };
    }

    /// What it is doing or waiting for.
    pub fn progress(&self, tx: &Tx) -> Result<Option<String>> {
        if self.held.is_some() {
            return Ok(Some(format!("waiting for {}", self.after.join(", "))));
        }
        if self.state != State::Running {
            return Ok(None);
        }
        let in_session =
            |approval: &crate::approvals::Approval| approval.card.session_key.as_deref() == Some(self.session.as_str());
        if let Some(approval) = store::approvals::pending(tx)?.into_iter().find(in_session) {
            return Ok(Some(format!("waiting for approval {}: {}", approval.id, approval.card.brief())));
        }
        Ok(match store::tasks::open_of(tx, &self.session)?.len() {
            0 => store::tasks::last_call(tx, &self.session)?,
            open => Some(format!("{open} of its own tasks are open")),
        })
    }

    /// OpenClaw's summary, with fields of our own. The result is left out, as it can be long.
    pub fn to_wire(&self, tx: &Tx) -> Result<Value> {
        let owner = self.owner.as_ref().map(|owner| &owner.session);
        let summary =
            self.result.as_ref().filter(|_| !self.is_open()).map(|result| openclaw_node::head_and_tail(result, 200));
        Ok(json!({
            "id": self.id, "taskId": self.id, "kind": self.kind, "runtime": self.kind, "title": self.title,
            "status": self.state, "agentId": self.session.agent(), "sessionKey": owner.unwrap_or(&self.session),
            "childSessionKey": self.session, "ownerKey": owner, "requestedBy": self.origin.principal().who(),
            "runId": self.run_id, "flowId": self.flow, "parentTaskId": self.parent, "after": self.after,
            "notifyPolicy": self.notify, "deliveryStatus": self.delivery, "progressSummary": self.progress(tx)?,
            "terminalSummary": summary, "note": self.note,
            "createdAt": self.created_at, "startedAt": self.started_at, "endedAt": self.ended_at,
            "updatedAt": self.ended_at.or(self.started_at).unwrap_or(self.created_at),
        }))
    }
}
