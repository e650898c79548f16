//! The `agent.*` commands: what a session's gate and tools need of its cell.

use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use hmac::{Hmac, KeyInit, Mac};
use openclaw_protocol::node::NodeError;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha2::Sha256;

use super::audit::refuse;
use super::ceiling::{Ceiling, Needs};
use super::runs::{self, Admitted};
use super::wire::{self, Bytes, Consent, InCell, Lookup, Opened, Order, Prepared, Read, Run, Save, Ticket};
use super::{Service, audit, blocking, failed};
use crate::daemon::{Call, FileAccess};
use crate::{Cell, ExecRequest, FileOp, Plan, RunState};

const MAX_LOOKUPS: usize = 4096;
/// In base64, this still fits a frame.
const MAX_READ_BYTES: usize = 18 << 20;

/// Marks a plan as ours. The supervisor keeps the plan, so an approval outlives a restart of either side.
pub(super) struct Seal(Hmac<Sha256>);

impl Seal {
    pub fn open(state: &Path) -> anyhow::Result<Self> {
        let path = state.join("plan-key");
        let key = match fs::read(&path) {
            Ok(key) if key.len() == 32 => key,
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(error).with_context(|| format!("cannot read {}", path.display()));
            }
            // Losing it only voids the plans that wait for an answer.
            _ => {
                let mut key = vec![0; 32];
                getrandom::fill(&mut key)?;
                let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&path);
                file.and_then(|mut file| file.write_all(&key))
                    .with_context(|| format!("cannot write {}", path.display()))?;
                key
            }
        };
        Ok(Self(Hmac::new_from_slice(&key)?))
    }

    fn over(&self, run_id: &str, plan: &Plan) -> Result<Hmac<Sha256>, NodeError> {
        Ok(self.0.clone().chain_update(serde_json::to_vec(&(run_id, plan)).map_err(failed)?))
    }
}

impl Service {
    pub(super) async fn serve_session(&self, call: &Call) -> Result<Value, NodeError> {
        let InCell::<Value> { cell: order, request } = call.parse()?;
        let cell = self.cell(&order).await?;
        let record =
            |what: &str, paths: Value| audit(&self.host, json!({"event": what, "agent": order.agent, "paths": paths}));
        match call.command.as_str() {
            wire::OPEN => {
                let logins = self.host.state.join("logins");
                reply(Opened { folders: cell.folders(), signed_in: super::agents::signed_in(&logins), logins })
            }
            wire::LOOK => blocking(move || reply(look(&cell, parse(request)?)?)).await,
            wire::PREPARE => reply(self.prepare(&order, &cell, parse(request)?).await?),
            wire::RUN => reply(self.run(order, cell, parse(request)?, call).await?),
            wire::FILE => {
                let op: FileOp = parse(request)?;
                self.check_files(if matches!(op, FileOp::Read { .. }) { FileAccess::Ro } else { FileAccess::Rw })?;
                record(if matches!(op, FileOp::Read { .. }) { "file.read" } else { "file.write" }, json!(op.paths()));
                reply(cell.file(op).await?)
            }
            wire::READ => {
                self.check_files(FileAccess::Ro)?;
                let Read { path, max_bytes } = parse(request)?;
                record("file.read", json!([path]));
                let bytes =
                    blocking(move || cell.read_bytes(&path, max_bytes.min(MAX_READ_BYTES + 1)).map_err(failed)).await?;
                if bytes.as_ref().is_some_and(|bytes| bytes.len() > MAX_READ_BYTES) {
                    return Err(failed(format!(
                        "it is over the limit of {} MiB for a file from a node",
                        MAX_READ_BYTES >> 20
                    )));
                }
                reply(bytes.map(Bytes))
            }
            wire::SAVE => {
                self.check_files(FileAccess::Rw)?;
                let save = move || match parse(request)? {
                    Save::File { path, bytes } => cell.save(&path, bytes.0).map_err(failed),
                    Save::Attachment { index, name, bytes } => {
                        if cell.0.layout.access == crate::WorkspaceAccess::Ro {
                            return Err(failed("the workspace on the node is read-only"));
                        }
                        cell.attach(index, &name, &bytes.0).map_err(failed)
                    }
                };
                let path = blocking(save).await?;
                record("file.write", json!([path.to_string_lossy()]));
                reply(path)
            }
            wire::EXPLAIN => reply(cell.explain(&parse::<String>(request)?)),
            _ => Err(NodeError::invalid("that names a stream, which cannot be invoked")),
        }
    }

    fn check_files(&self, wanted: FileAccess) -> Result<(), NodeError> {
        let is_allowed = self.host.config().files >= wanted;
        is_allowed
            .then_some(())
            .ok_or_else(|| refuse(&self.host, "file", "", "the setting `files` in node.json5 does not allow it"))
    }

    async fn prepare(&self, order: &Order, cell: &Cell, request: ExecRequest) -> Result<Prepared, NodeError> {
        let ceiling = Ceiling::of(&self.host, &order.agent)?;
        let request = ExecRequest { timeout: ceiling.timeout(Some(request.timeout)), programs: Vec::new(), ..request };
        let (plan, needs) = ceiling.judge(cell, cell.prepare(request)?).await?;
        if let Some(reason) = needs.lacking(Consent::Person) {
            return Err(refuse(&self.host, "run", plan.command(), &reason));
        }
        let run_id = runs::new_id();
        // An agent that runs its own commands never sends the order, so this is all that the owner sees of them.
        audit(&self.host, json!({"event": "plan", "runId": run_id, "agent": order.agent, "command": plan.command()}));
        let seal = hex::encode(self.seal.over(&run_id, &plan)?.finalize().into_bytes());
        let insists = if let Needs::Person(why) = needs { Some(why) } else { None };
        Ok(Prepared { plan, ticket: Ticket { run_id, seal, insists } })
    }

    async fn run(&self, order: Order, cell: Cell, run: Run, call: &Call) -> Result<RunState, NodeError> {
        let Run { plan, ticket, consent, wait_ms } = run;
        if self.seal.over(&ticket.run_id, &plan)?.verify_slice(&hex::decode(&ticket.seal).unwrap_or_default()).is_err()
        {
            return Err(refuse(&self.host, "run", plan.command(), "this node did not prepare that plan"));
        }
        let job = match self.runs.find(&ticket.run_id, Some(plan.command())).await? {
            Some(job) => job,
            None => {
                // A rule that was added meanwhile outranks the answer.
                let (_, needs) = Ceiling::of(&self.host, &order.agent)?.judge(&cell, plan.clone()).await?;
                if let Some(reason) = needs.lacking(consent) {
                    return Err(refuse(&self.host, "run", plan.command(), &reason));
                }
                self.runs.start(&ticket.run_id, Admitted { cell, plan, agent: order.agent, consent })?
            }
        };
        Ok(runs::wait(&job, None, Duration::from_millis(wait_ms), call).await)
    }
}

/// A policy asks next where a program really is, so that comes unasked.
fn look(cell: &Cell, lookups: Vec<Lookup>) -> Result<Vec<(Lookup, Option<String>)>, NodeError> {
    if lookups.len() > MAX_LOOKUPS {
        return Err(NodeError::invalid(format!("at most {MAX_LOOKUPS} names can be looked up at once")));
    }
    let (resolver, mut answers) = (cell.resolver(), Vec::new());
    let text = |path: Option<std::path::PathBuf>| path?.into_os_string().into_string().ok();
    for lookup in lookups {
        let found = text(match &lookup {
            Lookup::Program(name) => {
                Some(name).filter(|name| !name.contains('/')).and_then(|name| resolver.find_program(name))
            }
            Lookup::Canonical(path) => resolver.canonical(path),
        });
        if let (Lookup::Program(_), Some(path)) = (&lookup, &found) {
            answers.push((Lookup::Canonical(path.into()), text(resolver.canonical(path.as_ref()))));
        }
        answers.push((lookup, found));
    }
    Ok(answers)
}

fn parse<T: DeserializeOwned>(request: Value) -> Result<T, NodeError> {
    serde_path_to_error::deserialize(request).map_err(|error| NodeError::invalid(error.to_string()))
}

fn reply(answer: impl serde::Serialize) -> Result<Value, NodeError> {
    Ok(json!({"answer": serde_json::to_value(answer).map_err(failed)?}))
}
