//! The conformance suite. It starts a plugin as the supervisor would, in scratch folders, and tries its answers.

mod channel;
mod service;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use openclaw_channels::plugin::{Failure, METHOD_NOT_FOUND, Peer, Update, VERSION};
use openclaw_node::Machine;
use serde::Serialize;
use serde_json::{Value, json};

use super::install::{Order, unpack};
use super::process::{self, Job, Process, Started};
use super::service::{TIME_TO_START, shown};
use super::{Entry, Plugin, shelf};
use crate::agents::machine;
use crate::config::Settings;

#[derive(Serialize)]
pub struct Finding {
    pub name: String,
    pub ok: bool,
    pub detail: Option<String>,
}

struct Suite<'a> {
    settings: &'a Settings,
    machine: Machine,
    plugin: &'a Plugin,
    scratch: &'a Path,
    findings: Vec<Finding>,
}

/// `order` names a plugin by its id, or else anything that could be installed. That is then neither kept nor given any
/// setting, path or host.
pub async fn run(settings: &Settings, order: &Order) -> Result<Vec<Finding>> {
    let scratch = tempfile::Builder::new().prefix("check-").tempdir_in(&settings.home.state)?;
    let id = order.source.trim();
    let plugin = match settings.plugins.get(id) {
        Some(plugin) => Plugin::clone(plugin),
        None if shelf::has(&settings.home, id) => shelf::read(&settings.home, id, Entry::default())?,
        None => unpack(settings, order, scratch.path()).await?,
    };
    let mut suite =
        Suite { settings, machine: machine(settings), plugin: &plugin, scratch: scratch.path(), findings: Vec::new() };
    let manifest = plugin.manifest.verify_thoroughly().and_then(|()| {
        ensure!(plugin.manifest.unknown.is_empty(), "nothing reads {}", plugin.manifest.unknown.join(", "));
        Ok(())
    });
    suite.note("manifest", manifest);
    if let Some(role) = &plugin.manifest.channel {
        channel::run(&mut suite, role).await;
    }
    if plugin.manifest.has_service() {
        service::run(&mut suite, settings.plugins.contains_key(id)).await;
    }
    Ok(suite.findings)
}

impl Suite<'_> {
    fn note<T>(&mut self, name: &str, outcome: Result<T>) -> Option<T> {
        let detail = outcome.as_ref().err().map(|error| shown(&format!("{error:#}")));
        self.findings.push(Finding { name: name.to_owned(), ok: outcome.is_ok(), detail });
        outcome.ok()
    }

    async fn start(&self, job: Job<'_>) -> Result<Started> {
        let hint = if job.is_sealed { ", with the first of its schema's examples as its settings" } else { "" };
        let started = process::start(self.settings, &self.machine, self.plugin, job).await;
        started.with_context(|| format!("cannot start it{hint}"))
    }

    /// What holds in every role.
    async fn basics(&mut self, role: &str, peer: &Peer) {
        let strange = async {
            match exchange(peer, "no.such.method", json!({"text": "\u{e9}\u{2028}\u{1f980}\n".repeat(100_000)})).await?
            {
                Err(Failure { code: METHOD_NOT_FOUND, .. }) => Ok(()),
                _ => bail!("expected the error {METHOD_NOT_FOUND}"),
            }
        };
        self.note(&format!("{role}: refuses a long call of an unknown method"), strange.await);
        peer.notify("no.such.notification");
        self.note(&format!("{role}: outlives an unknown notification"), in_time(peer.ping()).await);
    }

    async fn ending(&mut self, role: &str, peer: Peer, process: Process) {
        drop(peer);
        let ended = tokio::time::timeout(DEADLINE, process.ended()).await;
        self.note(&format!("{role}: ends when its stdin closes"), ended.map_err(|_| anyhow!("it is still running")));
    }

    /// It may refuse, or name the version that it speaks, but not agree to one that it cannot know.
    async fn other_version(&mut self, role: &str, job: Job<'_>) {
        let outcome = async {
            let Started { process: _process, peer, config, state_dir, .. } = self.start(job).await?;
            let setup = json!({"account": "default", "config": config, "stateDir": state_dir, "pingSeconds": 1});
            let answer = exchange(&peer, "initialize", json!({"version": 9999, "role": role, "setup": setup})).await?;
            ensure!(
                answer.ok().is_none_or(|hello| hello["version"] == VERSION),
                "expected an error, or its own version"
            );
            Ok(())
        };
        let outcome = outcome.await;
        self.note(&format!("{role}: does not agree to another version"), outcome);
    }
}

const DEADLINE: Duration = TIME_TO_START;

async fn in_time<T, E: Into<anyhow::Error>>(work: impl Future<Output = Result<T, E>>) -> Result<T> {
    let done = tokio::time::timeout(DEADLINE, work).await;
    done.map_err(|_| anyhow!("no answer within {} s", DEADLINE.as_secs()))?.map_err(Into::into)
}

/// The plugin's answer, which may be an error of its own.
async fn exchange(peer: &Peer, method: &str, params: Value) -> Result<Result<Value, Failure>> {
    in_time(async {
        let mut call = peer.ask(method, params).await?;
        loop {
            match call.next().await? {
                Update::Progress(_) => {}
                Update::Done(result) => return anyhow::Ok(Ok(result)),
                Update::Failed(Failure { code: METHOD_NOT_FOUND, .. }) if !method.starts_with("no.such") => {
                    bail!("it does not have the method {method}")
                }
                Update::Failed(failure) => return Ok(Err(failure)),
            }
        }
    })
    .await
}
