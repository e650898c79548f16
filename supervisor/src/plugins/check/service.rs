//! The roles besides that of a channel. No declared tool or command is run, since nobody knows what that would do.

use anyhow::{Result, anyhow, bail, ensure};
use openclaw_backends::Piece;
use openclaw_channels::plugin::{Peer, decode, initialize_service};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::{Suite, exchange, in_time};
use crate::clock;
use crate::plugins::process::{Job, Started};
use crate::plugins::roles::memory::{self, Found, Stored, Text};
use crate::plugins::roles::{commands, context, hooks, models, tools};
use crate::plugins::service::job;

const ROLE: &str = "service";
const AGENT: &str = "conformance-check";
const FACT: &str = "The conformance check remembers a quince.";

/// One that `is_on` gets its real settings and sandbox, and so has no excuse for an error.
pub(super) async fn run(suite: &mut Suite<'_>, is_on: bool) {
    let (plugin, scratch) = (suite.plugin, suite.scratch);
    let job = |folder: &str| match job(plugin, &scratch.join(folder)) {
        job if is_on => job,
        job => Job { config: job.schema.example(), is_sealed: true, ..job },
    };
    let started = suite.start(job("service")).await;
    let Some(Started { process, peer, requests, config, state_dir }) = suite.note("service: starts", started) else {
        return;
    };
    drop(requests);
    let hello = in_time(initialize_service(&peer, config, &state_dir)).await;
    if suite.note("service: answers initialize", hello).is_none() {
        return;
    }

    let (manifest, asker) = (&plugin.manifest, Asker { peer: &peer, excuses_errors: !is_on });
    let session = format!("agent:{AGENT}:main");
    let caller = json!({"agentId": AGENT, "sessionKey": session, "runId": "check", "from": "check", "isOwner": true});
    if !manifest.tools.is_empty() {
        let params = json!({"name": "no_such_tool", "arguments": {}, "caller": caller});
        suite.note("tools: refuses one that it does not have", asker.refused(tools::METHOD, params).await);
    }
    if !manifest.commands.is_empty() {
        let params = json!({"name": "no_such_command", "arguments": "", "caller": caller});
        suite.note("commands: refuses one that it does not have", asker.refused(commands::METHOD, params).await);
    }
    if !manifest.hooks.is_empty() {
        let event = |kind: &str, action: &str, context: Value| {
            json!({"type": kind, "action": action, "timestamp": clock::rfc3339(clock::now()), "sessionKey": session,
                "agentId": AGENT, "from": "check", "context": context})
        };
        if manifest.hooks.iter().any(|event| ["agent", "agent:before-tool"].contains(&event.0.as_str())) {
            let arguments = json!({"command": "true", "workdir": "/", "env": {}});
            let call = json!({"tool": "exec", "subject": "true", "arguments": arguments, "runId": "check"});
            let ruling = asker.ask::<hooks::Ruling>(hooks::METHOD, event("agent", "before-tool", call)).await;
            suite.note("hooks: rules on a tool call", ruling);
        }
        let answer = exchange(&peer, hooks::METHOD, event("gateway", "check", json!({}))).await;
        suite.note("hooks: answers an event that it does not know", answer);
    }
    if manifest.context {
        let answer = asker.ask::<context::Answer>(context::METHOD, json!({"text": "Hello", "caller": caller})).await;
        suite.note("context: answers", answer);
    }
    if manifest.memory {
        suite.note("memory: stores, finds, reads and forgets, for one agent alone", asker.remember().await);
    }
    if let Some(model) = manifest.models.first() {
        let messages = json!([{"role": "user", "content": [{"type": "text", "text": "Say hello."}]}]);
        let request = json!({"model": model.id, "system": "", "tools": [], "messages": messages, "maxTokens": 64});
        suite.note("models: completes a prompt", asker.ask::<Piece>(models::METHOD, request).await);
    }
    suite.basics(ROLE, &peer).await;
    suite.ending(ROLE, peer, process).await;
    suite.other_version(ROLE, job("service-version")).await;
}

struct Asker<'a> {
    peer: &'a Peer,
    excuses_errors: bool,
}

impl Asker<'_> {
    /// `None` after an error that is excused.
    async fn ask<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<Option<T>> {
        match exchange(self.peer, method, params).await? {
            Ok(result) => Ok(Some(decode(result)?)),
            Err(_) if self.excuses_errors => Ok(None),
            Err(failure) => Err(anyhow!("{method} failed: {}", failure.message)),
        }
    }

    async fn refused(&self, method: &str, params: Value) -> Result<()> {
        match exchange(self.peer, method, params).await? {
            Ok(result) if result["isError"] != true => bail!("expected an error"),
            _ => Ok(()),
        }
    }

    async fn remember(&self) -> Result<()> {
        let Some(Stored { id }) = self.ask(memory::STORE, json!({"agentId": AGENT, "text": FACT})).await? else {
            return Ok(());
        };
        let finds = async |agent: &str| {
            let found = self.ask(memory::SEARCH, json!({"agentId": agent, "query": "quince", "maxResults": 6})).await?;
            anyhow::Ok(found.is_some_and(|Found { results }| results.iter().any(|hit| hit.id == id)))
        };
        let (own, another) = (finds(AGENT).await, finds("another-agent").await);
        let read = self.ask(memory::GET, json!({"agentId": AGENT, "id": id})).await;
        self.ask::<IgnoredAny>(memory::FORGET, json!({"agentId": AGENT, "id": id})).await?;
        ensure!(own?, "a search does not find what was stored");
        ensure!(!another?, "another agent's search finds it");
        ensure!(read?.is_some_and(|Text { text }| text == FACT), "{} does not give what was stored", memory::GET);
        ensure!(!finds(AGENT).await?, "a search finds what was forgotten");
        Ok(())
    }
}
