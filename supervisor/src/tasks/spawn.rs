//! From an order to a subagent: who it is, where it works, and with what rights.

use anyhow::{Result, anyhow, bail, ensure};
use openclaw_backends::{Runtime, Thinking};
use openclaw_protocol::session_key::SessionKey;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::SubagentSettings;
use super::rights::{self, SUBAGENT};
use super::task::{Kind, Notify, Owner, Task};
use crate::agents::choice;
use crate::app::App;
use crate::config::Agent;
use crate::inbox::{Envelope, Origin, Profile};
use crate::random;
use crate::sessions::Setup;
use crate::store::sessions::Session;
use crate::store::{self, Tx};

const BRIEFING: &str = "You are a subagent. Do the task below. Your last message goes to whoever started you, so make it the whole result.";

/// OpenClaw's arguments of `sessions_spawn`, and ours.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub task: String,
    #[serde(alias = "taskName")]
    pub label: Option<String>,
    pub agent_id: Option<String>,
    pub model: Option<String>,
    pub thinking: Option<String>,
    pub node: Option<String>,
    pub worktree: Option<bool>,
    pub after: Option<Vec<String>>,
    pub notify: Option<Notify>,
    #[serde(alias = "timeoutSeconds")]
    pub run_timeout_seconds: Option<u32>,
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

impl Order {
    pub const KEYS: &str = "task, label, agentId, model, thinking, node, after, notify and runTimeoutSeconds";
}

pub struct Parent {
    pub origin: Origin,
    pub owner: Option<Owner>,
    /// As it holds for its turn. `None` for an operator, whom no agent's settings bind.
    pub agent: Option<Agent>,
    /// See [`Setup::lent_to`].
    pub lent_to: Vec<String>,
}

pub struct Child {
    pub task: Task,
    pub setup: Setup,
    model: Option<String>,
    /// It would work on another machine than its parent.
    pub moves: bool,
}

/// Checks all of an order but `after` and the count of children, and stores nothing.
pub fn prepare(app: &App, parent: &Parent, order: &Order) -> Result<Child> {
    let settings = app.settings();
    let given =
        |text: &Option<String>| text.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned);
    ensure!(!order.task.trim().is_empty(), "`task` is empty");
    let most = settings.config.limits.message_bytes.get();
    ensure!(order.task.len() + BRIEFING.len() + 2 <= most, "`task` is over {most} bytes (limits.messageBytes)");
    let usual = parent.agent.as_ref().unwrap_or(settings.default_agent());
    let rules = SubagentSettings::of(&settings, usual);
    let named = given(&order.agent_id);
    ensure!(named.is_some() || rules.require_agent_id != Some(true), "give `agentId` (subagents.requireAgentId)");
    let agent = settings.agent(named.as_deref().unwrap_or(&usual.id))?;

    let mut setup = match &parent.agent {
        Some(above) => place(&rules, parent, above, agent)?,
        None => Setup::default(),
    };
    // Naming the machine that it is on anyway must not take it out of its parent's folder.
    let is_there = |name: &String| app.nodes.find_one(name).is_ok_and(|node| Some(node.id) == setup.node);
    if let Some(node) = given(&order.node).filter(|name| !is_there(name)) {
        (setup.node, setup.workspace, setup.subfolder) = (Some(node), None, None);
    }
    let node = setup.node.as_ref().or(agent.entry.node.as_ref());
    // Its own folder on the parent's node is as far from the parent as another machine.
    let leaves = |above: &Agent| agent.id != above.id && agent.entry.node.is_some() && !setup.lent_to.is_empty();
    let moves = parent.agent.as_ref().is_some_and(|above| node != above.entry.node.as_ref() || leaves(above));
    let thinking = given(&order.thinking).or(rules.thinking).map(|level| level.parse::<Thinking>());
    setup.thinking = thinking.transpose().map_err(anyhow::Error::msg)?.map(|level| level.to_string());

    // Another agent was picked for its own model.
    let model =
        given(&order.model).or(if agent.id == usual.id { rules.model } else { agent.entry.subagents.model.clone() });
    let choice = match &model {
        Some(name) => choice::named(&settings, agent, name),
        None => choice::for_agent(&settings, &app.machine, agent),
    };
    let choice = choice.map_err(|problem| anyhow!(problem))?;
    let kind = if matches!(choice.runtime, Runtime::Acp(_)) { Kind::Acp } else { Kind::Subagent };

    let session = SessionKey::parse(&format!("{SUBAGENT}{}", random::uuid()), &agent.id)?;
    let mut task =
        Task::new(kind, &given(&order.label).unwrap_or_else(|| order.task.clone()), session, parent.origin.clone());
    task.origin = rights::child_of(&parent.origin, parent.agent.as_ref().map(|above| above.id.as_str()), &task.id);
    let mut envelope = Envelope::new(task.origin.clone(), format!("{BRIEFING}\n\n{}", order.task));
    let seconds = order.run_timeout_seconds.or(rules.run_timeout_seconds).filter(|seconds| *seconds > 0);
    envelope.timeout_ms = seconds.map(|seconds| u64::from(seconds) * 1000);
    (task.held, task.owner) = (Some(Box::new(envelope)), parent.owner.clone());
    task.set_notify(order.notify.unwrap_or_default());
    Ok(Child { task, setup, model: model.map(|_| choice.name()), moves })
}

/// What is another agent's own is closed to the parent, so it takes `allowAgents` to get a child into it.
fn place(rules: &SubagentSettings, parent: &Parent, above: &Agent, child: &Agent) -> Result<Setup> {
    let mut lent_to = parent.lent_to.clone();
    if child.id != above.id {
        match rules.lists(&child.id) {
            // The list of an agent that is lent itself opens nothing to the one that borrowed it.
            Some(true) if lent_to.is_empty() => return Ok(Setup::default()),
            Some(false) => bail!("the agent {} is not in subagents.allowAgents", child.id),
            None if parent.origin.profile() != Profile::Owner => {
                bail!("only an owner's own conversation can start another agent, unless subagents.allowAgents lists it")
            }
            _ => lent_to.push(above.id.clone()),
        }
        if child.entry.node.is_some() {
            return Ok(Setup { lent_to, ..Setup::default() });
        }
    }
    let workspace = match above.entry.node {
        Some(_) => above.entry.workspace.clone().map(Into::into),
        None => Some(above.workspace.clone()),
    };
    Ok(Setup { workspace, node: above.entry.node.clone(), lent_to, ..Setup::default() })
}

impl Child {
    /// Makes its session, and returns that with the child's choices still to be saved.
    pub fn open_session(&self, tx: &Tx) -> Result<Session> {
        let session = store::sessions::open(tx, &self.task.session)?;
        Ok(Session { model: self.model.clone(), setup: self.setup.clone(), ..session })
    }
}
