//! `system.run` and its kin, in OpenClaw's shapes.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::time::Duration;

use openclaw_policies::{Ask, Security};
use openclaw_protocol::node::NodeError;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::time::Instant;

use super::audit::refuse;
use super::ceiling::{Ceiling, Needs};
use super::runs::{self, Admitted};
use super::wire::{Consent, Order};
use super::{Service, failed};
use crate::daemon::Call;
use crate::{Cell, ExecRequest, Job, Plan, RunState};

const MAX_PREPARED: usize = 256;
const PREPARED_FOR: Duration = Duration::from_secs(24 * 3600);
const MAX_NAMES: usize = 256;
/// The members of a plan that a gateway hands back as it got them.
const BOUND: [&str; 6] = ["argv", "cwd", "commandText", "commandPreview", "agentId", "sessionKey"];
const SHELLS: [&str; 6] = ["sh", "bash", "/bin/sh", "/bin/bash", "/usr/bin/sh", "/usr/bin/bash"];
/// As `timeout` reports it.
const TIMED_OUT: i32 = 124;

/// The plans that have been shown and not yet run. OpenClaw's gateway drops any member that it does not know, so a
/// seal cannot travel with them.
#[derive(Default)]
pub(super) struct Prepared(Mutex<VecDeque<(Value, Plan, Instant)>>);

#[derive(Deserialize)]
pub(super) struct Which {
    bins: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Argv {
    command: Vec<String>,
    raw_command: Option<String>,
    cwd: Option<PathBuf>,
    env: Option<BTreeMap<String, String>>,
    timeout_ms: Option<u64>,
    agent_id: Option<String>,
    session_key: Option<String>,
    run_id: Option<String>,
    system_run_plan: Option<Value>,
    approved: Option<bool>,
    approval_decision: Option<String>,
    /// Answers at once with the `runId` to poll.
    background: Option<bool>,
    /// Sends output as progress while it comes.
    stream: Option<bool>,
}

impl Argv {
    /// What is given to a shell is judged and run as bash, which reads no start-up file.
    fn shell_text(&self) -> Option<&str> {
        match &self.command[..] {
            [shell, flag, text] if SHELLS.contains(&shell.as_str()) && ["-c", "-lc"].contains(&flag.as_str()) => {
                Some(text)
            }
            _ => None,
        }
    }

    fn script(&self) -> Result<String, NodeError> {
        if self.command.is_empty() {
            return Err(NodeError::invalid("`command` must be a list of a program and its arguments"));
        }
        let preview = self.shell_text().map(str::trim);
        let raw = self.raw_command.as_deref().map(str::trim).filter(|raw| !raw.is_empty());
        if raw.is_some_and(|raw| raw != self.text() && Some(raw) != preview) {
            return Err(NodeError::invalid("rawCommand does not match command"));
        }
        let quoted =
            || self.command.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect::<Vec<_>>();
        Ok(self.shell_text().map_or_else(|| quoted().join(" "), str::to_owned))
    }

    /// As OpenClaw's gateway writes it, which compares the two.
    fn text(&self) -> String {
        let shown = |word: &String| match word.is_empty() || word.contains(|c: char| c.is_whitespace() || c == '"') {
            true => format!("\"{}\"", word.replace('"', "\\\"")),
            false => word.clone(),
        };
        self.command.iter().map(shown).collect::<Vec<_>>().join(" ")
    }

    fn shown(&self, plan: &Plan) -> Value {
        json!({"argv": self.command, "cwd": plan.cwd().to_string_lossy(), "commandText": self.text(),
            "commandPreview": self.shell_text().map(str::trim), "agentId": self.agent_id, "sessionKey": self.session_key})
    }

    fn is_approved(&self) -> bool {
        self.approved == Some(true) || matches!(self.approval_decision.as_deref(), Some("allow-once" | "allow-always"))
    }

    fn timeout(&self) -> Option<Duration> {
        self.timeout_ms.filter(|ms| *ms > 0).map(Duration::from_millis)
    }
}

impl Prepared {
    fn keep(&self, shown: Value, plan: Plan) {
        let mut plans = self.0.lock();
        plans.push_back((shown, plan, Instant::now()));
        if plans.len() > MAX_PREPARED {
            plans.pop_front();
        }
    }

    /// The oldest, so that preparing again cannot renew what an approval was given for.
    fn take(&self, shown: &Value, like: &Plan) -> Option<Plan> {
        let mut plans = self.0.lock();
        plans.retain(|(.., at)| at.elapsed() < PREPARED_FOR);
        let at = plans.iter().position(|(known, plan, _)| known == shown && plan.env() == like.env())?;
        plans.remove(at).map(|(_, plan, _)| plan)
    }
}

impl Service {
    /// Finds programs as a command would.
    pub(super) async fn which(&self, Which { bins }: Which) -> Result<Value, NodeError> {
        if bins.len() > MAX_NAMES {
            return Err(NodeError::invalid(format!("`bins` is limited to {MAX_NAMES} names")));
        }
        let cell = self.cell(&Order::direct(None)).await?;
        let find = |name: &str| Some((name.to_owned(), cell.resolver().find_program(name)?.to_string_lossy().into()));
        let found: Map<_, _> =
            bins.iter().map(|name| name.trim()).filter(|name| !name.contains('/')).filter_map(find).collect();
        Ok(json!({"bins": found}))
    }

    pub(super) async fn prepare_argv(&self, argv: Argv) -> Result<Value, NodeError> {
        let (_, ceiling, plan, needs) = self.judge_argv(&argv).await?;
        if let Some(reason) = needs.lacking(Consent::Person) {
            return Err(refuse(&self.host, "run", plan.command(), &reason));
        }
        let mut shown = argv.shown(&plan);
        self.prepared.keep(shown.clone(), plan);
        // As it holds for this command, since the gateway could only guess at our allowlist.
        let (security, ask) = match needs {
            Needs::Nothing => (Security::Full, Ask::Off),
            _ => (ceiling.policy.security(), Ask::Always),
        };
        shown["policySnapshot"] = json!({"security": security, "ask": ask, "askFallback": "deny", "autoAllowSkills": false, "allowlistRules": []});
        Ok(json!({"plan": shown, "execPolicy": {"security": security, "ask": ask},
            "allowAlwaysCoverage": {"complete": false, "patterns": []}}))
    }

    pub(super) async fn run_argv(&self, argv: Argv, call: &Call) -> Result<Value, NodeError> {
        let run_id = argv.run_id.clone().or(call.key.clone()).unwrap_or_else(runs::new_id);
        let in_background = argv.background == Some(true);
        let script = argv.script()?;
        let job = match self.runs.find(&run_id, Some(&script)).await? {
            Some(job) => job,
            None => {
                let left = call.deadline.saturating_duration_since(Instant::now());
                self.runs.start(&run_id, self.admit(&argv, if in_background { Duration::MAX } else { left }).await?)?
            }
        };
        if in_background {
            return Ok(json!({"runId": run_id}));
        }
        let cancelled = async {
            call.cancel.cancelled().await;
            job.stop();
            std::future::pending().await
        };
        let state = tokio::select! {
            state = follow(&job, argv.stream == Some(true), call) => state,
            never = cancelled => never,
        };
        match state {
            RunState::Ended { result, .. } => {
                let signalled = result.signal.map(|signal| 128 + signal);
                let code = if result.timed_out { Some(TIMED_OUT) } else { result.exit_code.or(signalled) };
                Ok(json!({"runId": run_id, "exitCode": code, "timedOut": result.timed_out, "success": code == Some(0),
                    "stdout": result.output, "stderr": result.errors,
                    "error": (!result.blocked.is_empty()).then(|| result.blocked.join("\n"))}))
            }
            RunState::Failed { message } => Err(failed(message)),
            RunState::Absent => Err(failed("it was cancelled before it started")),
            RunState::Unknown | RunState::Running { .. } => Err(NodeError::new(
                "OUTCOME_UNKNOWN",
                "the node stopped while this ran, so its outcome is unknown; it is not run again",
            )),
        }
    }

    async fn admit(&self, argv: &Argv, time_left: Duration) -> Result<Admitted, NodeError> {
        let (cell, ceiling, fresh, needs) = self.judge_argv(argv).await?;
        let refusal = |reason: &str| refuse(&self.host, "run", fresh.command(), reason);
        let consent = if argv.is_approved() { Consent::Person } else { Consent::Nobody };
        if let Some(reason) = needs.lacking(consent) {
            return Err(refusal(&reason));
        }
        let shown = argv.shown(&fresh);
        let is_unaltered =
            argv.system_run_plan.as_ref().is_some_and(|plan| BOUND.iter().all(|key| plan[key] == shown[key]));
        let prepared = is_unaltered.then(|| self.prepared.take(&shown, &fresh)).flatten();
        let plan = match (consent, prepared) {
            (Consent::Person, Some(prepared)) => prepared,
            (Consent::Person, None) => {
                return Err(refusal("an approval counts once, and only for a plan that this node prepared, unchanged"));
            }
            _ => fresh,
        };
        let plan = plan.with_stderr_apart(ceiling.timeout(argv.timeout()).min(time_left));
        Ok(Admitted { cell, plan, agent: Order::direct(argv.agent_id.as_deref()).agent, consent })
    }

    async fn judge_argv(&self, argv: &Argv) -> Result<(Cell, Ceiling, Plan, Needs), NodeError> {
        let order = Order::direct(argv.agent_id.as_deref());
        let (ceiling, cell) = (Ceiling::of(&self.host, &order.agent)?, self.cell(&order).await?);
        let request = ExecRequest {
            command: argv.script()?,
            workdir: argv.cwd.clone(),
            env: argv.env.clone().unwrap_or_default(),
            timeout: ceiling.timeout(argv.timeout()),
            ..ExecRequest::default()
        };
        let (plan, needs) = ceiling.judge(&cell, cell.prepare(request)?).await?;
        Ok((cell, ceiling, plan, needs))
    }
}

async fn follow(job: &Job, streamed: bool, call: &Call) -> RunState {
    let mut offset = 0;
    while streamed && let Some((text, next)) = job.output_after(offset).await {
        call.progress(&text).await;
        offset = next;
    }
    job.state(None, Duration::MAX).await
}
