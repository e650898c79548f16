//! A command on a node that has only OpenClaw's commands: no sandbox, no journal, and no view of its files.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use openclaw_node::{ExecRequest, RunOutput, Widening};
use openclaw_policies::{Ask, Security};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{NodeRef, Ran, remote};
use crate::app::App;
use crate::gate::Asker;
use crate::nodes::{Invocation, InvokeError, Node};
use crate::random;

/// So that the node's own report of a timeout comes first.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ForeignRun {
    pub node: NodeRef,
    pub request: ExecRequest,
    /// As the node gave it.
    plan: Map<String, Value>,
    /// Why the node wants a person's answer.
    pub insists: Option<String>,
}

impl ForeignRun {
    pub async fn prepare(asker: &Asker, node: &Node, request: ExecRequest) -> Result<Self> {
        ensure!(
            request.widening == Widening::None,
            "{} has no sandbox; leave out readPaths, writePaths and elevated",
            node.name
        );
        ensure!(!node.platform.starts_with("win"), "{} runs Windows, whose commands cannot be judged", node.name);
        // As OpenClaw's gateway wraps it. A login shell's script is read only if `rawCommand` repeats it.
        let flag =
            if node.platform == "darwin" || node.platform.to_lowercase().starts_with("macos") { "-c" } else { "-lc" };
        let node = NodeRef::from(node);
        let key = &asker.session.key;
        let mut params = shared_params(&request, &["/bin/sh", flag, &request.command]);
        params.extend(given([
            ("rawCommand", json!(request.command)),
            ("cwd", json!(request.workdir)),
            ("agentId", json!(key.agent())),
            ("sessionKey", json!(key.to_string())),
        ]));
        // Unless it is told that nobody will be asked, the node refuses what it could not bind to an approval.
        let policy = asker.judge()?.commands;
        if policy.security() == Security::Full && policy.ask() != Ask::Always {
            params.extend(given([("security", json!(Security::Full)), ("ask", json!(Ask::Off))]));
        }
        let prepared = remote::invoke(&asker.app, &node, "system.run.prepare", params.into(), 2).await?;
        let plan = prepared["plan"].as_object().context("the node prepared no plan")?.clone();
        // The node may name its shell by another path. The script is what a person is shown.
        let script = prepared["plan"]["argv"].as_array().and_then(|argv| argv.last()?.as_str());
        ensure!(
            script.map(str::trim) == Some(request.command.trim()),
            "the node prepared another command than it was given"
        );

        let policy = |key: &str| prepared["execPolicy"][key].as_str().unwrap_or("unknown");
        let insists = match (policy("security"), policy("ask")) {
            ("deny", _) => bail!("the policy of the node {} denies every command", node.name),
            ("full", "off" | "on-miss") | ("allowlist", "off") => None,
            (security, ask) => Some(format!("its policy is security {security}, ask {ask}")),
        };
        Ok(Self { node, request, plan, insists })
    }

    pub fn cwd(&self) -> Option<&str> {
        self.plan.get("cwd")?.as_str()
    }

    pub(super) async fn perform(&self, app: &App, by_a_person: bool) -> Result<Ran> {
        let (plan, run_id) = (Value::from(self.plan.clone()), random::uuid());
        let mut params = shared_params(&self.request, &plan["argv"]);
        params.extend(given([
            ("rawCommand", plan["commandText"].clone()),
            ("cwd", plan["cwd"].clone()),
            ("agentId", plan["agentId"].clone()),
            ("sessionKey", plan["sessionKey"].clone()),
            ("timeoutMs", json!(self.request.timeout.as_millis())),
            ("runId", json!(run_id)),
            ("suppressNotifyOnExit", json!(true)),
            ("approved", json!(by_a_person.then_some(true))),
            ("approvalDecision", json!(by_a_person.then_some("allow-once"))),
            ("systemRunPlan", plan.clone()),
        ]));
        remote::connection(app, &self.node).await?;
        let invocation = Invocation::new("system.run", params.into(), self.request.timeout.saturating_add(GRACE));
        let result = match app.nodes.invoke(&self.node.id, invocation.keyed(run_id)).await {
            Ok(result) => result,
            Err(InvokeError::NotDispatched(why)) => bail!(why),
            Err(InvokeError::Failed(error)) => bail!(remote::refusal(&self.node, &error.message)),
            Err(InvokeError::LinkLost | InvokeError::TimedOut) => {
                let name = &self.node.name;
                return Ok(Ran::Unknown(format!(
                    "The node {name} did not answer, so the command's outcome is unknown. It was not run again."
                )));
            }
        };
        let texts = ["stdout", "stderr", "error"].into_iter().filter_map(|key| result[key].as_str());
        let texts: Vec<_> = texts.map(|text| text.trim_end_matches('\n')).filter(|text| !text.is_empty()).collect();
        Ok(Ran::Ended(RunOutput {
            exit_code: result["exitCode"].as_i64().and_then(|code| code.try_into().ok()),
            timed_out: result["timedOut"] == true,
            output: texts.join("\n"),
            ..RunOutput::default()
        }))
    }
}

fn shared_params(request: &ExecRequest, argv: &impl Serialize) -> Map<String, Value> {
    given([("command", json!(argv)), ("env", json!((!request.env.is_empty()).then_some(&request.env)))]).collect()
}

/// OpenClaw takes a missing member, but not always a null one.
fn given(members: impl IntoIterator<Item = (&'static str, Value)>) -> impl Iterator<Item = (String, Value)> {
    members.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.to_owned(), value))
}
