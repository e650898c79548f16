//! The owner's rules for commands, from `node.json5` and `exec-approvals.json`. No message changes either.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use openclaw_policies::{ApprovalsFile, Ask, CommandPolicy, Decision, ExecSettings, Security};
use openclaw_protocol::node::NodeError;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::wire::Consent;
use super::{blocking, failed};
use crate::daemon::{Host, NodeConfig};
use crate::paths::{follow, within};
use crate::{Cell, Plan, Widening};

const APPROVALS: &str = "exec-approvals.json";

#[derive(Clone)]
pub(super) struct Ceiling {
    pub policy: CommandPolicy,
    /// Passes all that no deny rule could match.
    deny_rules: CommandPolicy,
    /// The same for `alwaysAsk`.
    ask_rules: CommandPolicy,
    /// The owner wrote `security` or `ask`, so a supervisor's settings do not stand in for a person.
    has_a_mode: bool,
    pub config: Arc<NodeConfig>,
}

/// What a command takes to run.
pub(super) enum Needs {
    Nothing,
    /// A person's answer, or a standing one.
    Consent(String),
    Person(String),
    Impossible(String),
}

impl Needs {
    /// Why `consent` is not enough.
    pub fn lacking(&self, consent: Consent) -> Option<String> {
        match (self, consent) {
            (Self::Impossible(why), _) => Some(format!("this node's own rules refuse it: {why}")),
            (Self::Nothing, _) | (_, Consent::Person) | (Self::Consent(_), Consent::Standing) => None,
            (Self::Consent(why) | Self::Person(why), _) => Some(format!("approval required: {why}")),
        }
    }
}

impl Ceiling {
    /// While `exec-approvals.json` is broken, nothing runs.
    pub fn of(host: &Host, agent: &str) -> Result<Self, NodeError> {
        let (config, file) = (host.config(), read_approvals(&host.state)?.1);
        let exec = &config.exec;
        let only = |rules: ExecSettings| {
            let rules = ExecSettings { security: Some(Security::Full), ..rules };
            CommandPolicy::new(&rules, None, &ApprovalsFile::default(), agent, &host.user_home)
        };
        Ok(Self {
            policy: CommandPolicy::new(exec, None, &file, agent, &host.user_home).on_node(),
            deny_rules: only(ExecSettings { deny: exec.deny.clone(), ..Default::default() }),
            ask_rules: only(ExecSettings { always_ask: exec.always_ask.clone(), ..Default::default() }),
            has_a_mode: exec.security.is_some() || exec.ask.is_some() || exec.mode.is_some() || file.sets_a_mode(agent),
            config,
        })
    }

    pub fn timeout(&self, asked: Option<Duration>) -> Duration {
        let own = self.policy.timeout();
        asked.map_or(own, |asked| if self.config.exec.timeout_seconds.is_some() { asked.min(own) } else { asked })
    }

    /// Whether a supervisor's word alone runs any command in the sandbox.
    pub fn passes_everything(&self) -> bool {
        let unasked = !self.has_a_mode || self.policy.security() == Security::Full && self.policy.ask() != Ask::Always;
        unasked && self.config.exec.deny.is_empty() && self.config.exec.always_ask.is_empty()
    }

    /// Also binds the plan to the programs that it was judged by.
    pub async fn judge(&self, cell: &Cell, plan: Plan) -> Result<(Plan, Needs), NodeError> {
        let (ceiling, cell) = (self.clone(), cell.clone());
        blocking(move || {
            let (needs, programs) = ceiling.needs(&cell, &plan);
            Ok((plan.bound_to(&programs)?, needs))
        })
        .await
    }

    fn needs(&self, cell: &Cell, plan: &Plan) -> (Needs, Vec<PathBuf>) {
        let check = |policy: &CommandPolicy| {
            policy.check_with_env(plan.command(), &plan.overrides(), plan.cwd(), cell.resolver())
        };
        let own_words = |reason: &str| reason.replace("tools.exec.", "exec.");
        // An approval is only the supervisor's word, so what might break a deny rule cannot be left to one.
        let ruled = (!self.config.exec.deny.is_empty()).then(|| check(&self.deny_rules));
        if let Some(ruled) = ruled.filter(|verdict| verdict.decision != Decision::Allow) {
            return (Needs::Impossible(own_words(&ruled.reason)), Vec::new());
        }
        let verdict = check(&self.policy);
        let why = own_words(&verdict.reason);
        let is_ruled = || !self.config.exec.always_ask.is_empty() && check(&self.ask_rules).decision != Decision::Allow;
        let needs = match (verdict.decision, self.beyond_sandbox(cell, plan.widening())) {
            (Decision::Deny, _) => Needs::Impossible(why),
            (_, Some(wider)) => wider,
            (Decision::Allow, None) => Needs::Nothing,
            (Decision::Ask, None) if self.has_a_mode || is_ruled() => Needs::Person(why),
            (Decision::Ask, None) => Needs::Consent(why),
        };
        (needs, verdict.programs)
    }

    fn beyond_sandbox(&self, cell: &Cell, widening: &Widening) -> Option<Needs> {
        let in_roots = |path: &PathBuf| within(path, &cell.0.shared);
        let own_access = self.config.sandbox.workspace_access(true);
        let stays_inside = match widening {
            Widening::None => return None,
            Widening::Elevated => false,
            Widening::Paths { read, write } => {
                let least = if write.is_empty() { crate::WorkspaceAccess::Ro } else { crate::WorkspaceAccess::Rw };
                own_access >= least && read.iter().chain(write).all(in_roots)
            }
        };
        Some(if self.policy.ask() == Ask::Off && self.policy.security() != Security::Full {
            Needs::Impossible("exec.ask is off, so nothing goes beyond the sandbox".to_owned())
        } else if cell.is_guest() || !(stays_inside || self.config.elevated) {
            Needs::Impossible(
                "it goes beyond the node's `roots`, and its owner has not set `elevated: true`".to_owned(),
            )
        } else {
            Needs::Person("it goes beyond the sandbox".to_owned())
        })
    }
}

/// Whether a person at the supervisor can open a public host that `sandbox.hosts` does not list.
pub(crate) fn takes_approvals(host: &Host) -> bool {
    Ceiling::of(host, "main")
        .is_ok_and(|ceiling| ceiling.policy.ask() != Ask::Off || ceiling.policy.security() == Security::Full)
}

/// The real paths of the roots. One inside another adds nothing, and an agent could have made it a link.
pub(super) fn real_roots(roots: &[PathBuf]) -> Vec<PathBuf> {
    let followed: Vec<_> = roots.iter().filter_map(|root| Some((root, follow(root).ok()?))).collect();
    let others = |own: &Path| -> Vec<_> {
        followed.iter().filter(|(root, _)| *root != own).map(|(_, other)| other.real.clone()).collect()
    };
    followed.iter().filter(|(root, way)| !way.depends_on(&others(root))).map(|(_, way)| way.real.clone()).collect()
}

/// The result of `system.execApprovals.get`.
pub(super) fn approvals_snapshot(host: &Host) -> Result<Value, NodeError> {
    let (text, file) = read_approvals(&host.state)?;
    let mut file = json!(file);
    file.get_mut("socket").and_then(Value::as_object_mut).map(|socket| socket.remove("token"));
    let hash = hex::encode(Sha256::digest(text.as_deref().unwrap_or_default()));
    Ok(
        json!({"path": host.state.join(APPROVALS).to_string_lossy(), "exists": text.is_some(), "hash": hash, "file": file}),
    )
}

pub(crate) fn read_approvals(state: &Path) -> Result<(Option<String>, ApprovalsFile), NodeError> {
    let path = state.join(APPROVALS);
    let broken = |problem: String| failed(format!("the node's {} cannot be used: {problem}", path.display()));
    match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok((None, ApprovalsFile::default())),
        Err(error) => Err(broken(error.to_string())),
        Ok(text) => {
            let value: Value =
                json5::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| broken(error.to_string()))?;
            Ok((Some(text), serde_json::from_value(value).map_err(|error| broken(error.to_string()))?))
        }
    }
}
