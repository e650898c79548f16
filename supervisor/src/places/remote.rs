//! A cell on a node: choosing the node, asking things of the cell, and answering its questions about hosts.

use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::future::select_all;
use openclaw_node::service::wire::{self, HostQuestion, InCell, Opened, Order};
use openclaw_policies::Decision;
use openclaw_policies::hosts::HostRules;
use openclaw_protocol::mux::Incoming;
use openclaw_protocol::session_key::SessionKey;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::time::Instant;

use super::{NodeRef, Tenant};
use crate::agents::guest_folder;
use crate::app::App;
use crate::clock;
use crate::gate::Hosts;
use crate::inbox::Profile;
use crate::nodes::{Connection, Invocation, InvokeError, Node};
use crate::store::places::{self, Pin};
use crate::store::sessions::Session;

/// How long work waits for a node that is not connected.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);
/// More than a file tool may take.
const CALL_DEADLINE: Duration = Duration::from_secs(90);
const ATTEMPTS: u32 = 3;

pub struct Remote {
    pub(super) app: Arc<App>,
    pub(super) session: SessionKey,
    pub(super) order: Order,
    pub node: NodeRef,
    pub opened: Opened,
    hosts: Option<Arc<Hosts>>,
    /// The agent's `sandbox.hosts`. On a node they open public hosts alone.
    listed: HostRules,
}

/// Those that are in use, the latest last.
#[derive(Default)]
pub(super) struct Remotes(Mutex<Vec<Weak<Remote>>>);

/// The id of the node that `selector` gave this session first. A reset frees it from one that takes no work.
pub(super) async fn node_of(tenant: &Tenant<'_>, selector: &str) -> Result<String> {
    let (app, session) = (tenant.app, tenant.session);
    let pin = pin_of(app, session, selector).await?;
    let node = match &pin {
        Some(pin) if pin.epoch == session.epoch => return Ok(pin.node.clone()),
        Some(pin) if app.nodes.get(&pin.node).is_some_and(|node| takes_work(&node)) => pin.node.clone(),
        _ => choose(app, selector).await?.id,
    };
    repin(app, session, selector, pin, node).await
}

/// For single commands. A label gives a session the same node while that takes work, as its files are there.
pub async fn choose_for(app: &App, session: &Session, selector: &str) -> Result<Node> {
    let pin = pin_of(app, session, selector).await?;
    if let Some(node) = pin.as_ref().and_then(|pin| app.nodes.get(&pin.node)).filter(|node| has_label(node, selector)) {
        let gone_for_good = clock::after(node.changed_at.unwrap_or(app.started_at), PATIENCE);
        app.nodes.wait_connected(&node.id, Instant::now() + clock::until(gone_for_good)).await;
        if let Some(node) = app.nodes.get(&node.id).filter(takes_work) {
            return Ok(node);
        }
    }
    let chosen = choose(app, selector).await?;
    if !has_label(&chosen, selector) {
        return Ok(chosen);
    }
    Ok(app.nodes.get(&repin(app, session, selector, pin, chosen.id.clone()).await?).unwrap_or(chosen))
}

async fn pin_of(app: &App, session: &Session, selector: &str) -> Result<Option<Pin>> {
    let (session, selector) = (session.clone(), selector.to_owned());
    app.store.run(move |tx| places::pin_of(tx, &session, &selector)).await
}

async fn repin(app: &App, session: &Session, selector: &str, seen: Option<Pin>, node: String) -> Result<String> {
    let (session, selector) = (session.clone(), selector.to_owned());
    app.store.run(move |tx| places::repin(tx, &session, &selector, seen, node)).await
}

fn takes_work(node: &Node) -> bool {
    node.connected && !node.draining
}

pub fn has_label(node: &Node, wanted: &str) -> bool {
    node.labels.iter().any(|label| label.eq_ignore_ascii_case(wanted))
}

/// Work that was waiting at a start does not fail because its node is slower than we are.
async fn choose(app: &App, selector: &str) -> Result<Node> {
    let labelled: Vec<_> = app.nodes.list().into_iter().filter(|node| has_label(node, selector)).collect();
    if !labelled.is_empty() {
        let until = Instant::now() + clock::until(clock::after(app.started_at, PATIENCE));
        select_all(labelled.iter().map(|node| Box::pin(app.nodes.wait_connected(&node.id, until)))).await;
    }
    app.nodes.find(selector).map_err(|problem| anyhow!(problem))
}

pub(super) async fn connection(app: &App, node: &NodeRef) -> Result<Arc<Connection>> {
    let connection = app.nodes.wait_connected(&node.id, Instant::now() + PATIENCE).await;
    connection.with_context(|| format!("the node {} is not connected", node.name))
}

/// `attempts` counts the first. Give more than one only for what is harmless to do twice.
pub(super) async fn invoke(app: &App, node: &NodeRef, command: &str, params: Value, attempts: u32) -> Result<Value> {
    for _ in 0..attempts {
        connection(app, node).await?;
        match app.nodes.invoke(&node.id, Invocation::new(command, params.clone(), CALL_DEADLINE)).await {
            Ok(answer) => return Ok(answer),
            Err(InvokeError::LinkLost) => {}
            Err(InvokeError::Failed(error)) => bail!("{}", refusal(node, &error.message)),
            Err(error) => bail!("node {}: {error}", node.name),
        }
    }
    bail!("the link to the node {} was lost, so it is unknown whether this was done", node.name)
}

pub(super) fn refusal(node: &NodeRef, message: &str) -> String {
    format!("node {}: {}", node.name, message.trim_start_matches("SYSTEM_RUN_DENIED: "))
}

/// An `agent.*` command's result.
pub(super) fn answer<T: DeserializeOwned>(mut payload: Value) -> Result<T> {
    let answer = payload.get_mut("answer").map(Value::take).unwrap_or_default();
    serde_json::from_value(answer).context("the node's answer cannot be read; give it the supervisor's version")
}

impl Remote {
    /// With `is_home`, the session's own workspace is there.
    pub(super) async fn open(tenant: &Tenant<'_>, node_id: &str, is_home: bool) -> Result<Arc<Self>> {
        let Tenant { app, session, agent, profile, hosts } = tenant;
        let advice = if is_home { " This session stays on the node where it began; /new frees it." } else { "" };
        let known = app.nodes.get(node_id).with_context(|| format!("The node is no longer paired.{advice}"))?;
        let node = NodeRef::from(&known);
        connection(app, &node).await.map_err(|_| anyhow!("The node {} is not connected.{advice}", node.name))?;
        let can_host = app.nodes.get(node_id).is_some_and(|node| node.offers(wire::OPEN));
        ensure!(
            can_host,
            "The node {} cannot host a session: that takes openclaw-node, with its agent.* commands allowed.",
            node.name
        );

        let order = Order {
            agent: agent.id.clone(),
            session: session.uuid.clone(),
            guest: if let Profile::Guest(name) = profile { Some(guest_folder(name)) } else { None },
            lent_to: session.setup.lent_to.clone(),
            workspace: agent
                .entry
                .workspace
                .as_deref()
                .map(str::trim)
                .filter(|path| is_home && !path.is_empty())
                .map(Into::into),
            subfolder: tenant.subfolder().filter(|_| is_home),
            access: agent.sandbox.workspace_access(session.key.is_main()),
            limits: agent.sandbox.limits,
        };
        let params = serde_json::to_value(InCell { cell: order.clone(), request: () })?;
        let opened = answer(invoke(app, &node, wire::OPEN, params, ATTEMPTS).await?)?;
        let (hosts, listed) = (hosts.clone(), agent.sandbox.host_rules());
        let remote =
            Arc::new(Self { app: Arc::clone(app), session: session.key.clone(), order, node, opened, hosts, listed });
        let mut remotes = app.places.remotes.0.lock();
        remotes.retain(|remote| remote.strong_count() > 0);
        remotes.push(Arc::downgrade(&remote));
        Ok(remote)
    }

    pub(super) fn is_connected(&self) -> bool {
        self.app.nodes.connection(&self.node.id).is_some()
    }

    pub(super) fn params(&self, request: impl Serialize) -> Result<Value> {
        Ok(serde_json::to_value(InCell { cell: self.order.clone(), request })?)
    }

    /// Asks again if the link is lost meanwhile.
    pub async fn ask<T: DeserializeOwned>(&self, command: &str, request: impl Serialize) -> Result<T> {
        answer(invoke(&self.app, &self.node, command, self.params(request)?, ATTEMPTS).await?)
    }

    pub(super) async fn ask_once<T: DeserializeOwned>(&self, command: &str, request: impl Serialize) -> Result<T> {
        answer(invoke(&self.app, &self.node, command, self.params(request)?, 1).await?)
    }

    async fn allow(&self, host: &str, port: u16) -> Result<(), String> {
        let verdict = self.listed.check_name(host, port);
        match (verdict.decision, &self.hosts) {
            (Decision::Allow, _) => Ok(()),
            (Decision::Ask, Some(hosts)) => hosts.allow_on(Some(&self.node), host, port).await,
            _ => Err(verdict.reason),
        }
    }
}

pub(super) fn accept_question(app: Arc<App>, connection: Arc<Connection>, incoming: Incoming) {
    let Incoming { header, mut stream, .. } = incoming;
    let Ok(HostQuestion { cell, host, port }) = serde_json::from_value(header) else { return };
    let is_asking = |remote: &Arc<Remote>| remote.node.id == connection.node && remote.order.name() == cell;
    let remotes = app.places.remotes.0.lock().clone();
    let remote = remotes.iter().rev().filter_map(Weak::upgrade).find(is_asking);
    app.spawn(async move {
        let answer = match remote {
            None => Err("it is not in the node's `sandbox.hosts`, and no session is there to ask".to_owned()),
            Some(remote) => tokio::select! {
                answer = remote.allow(&host, port) => answer,
                _ = stream.read_u8() => return,
            },
        };
        // If the program has stopped waiting, nobody needs it.
        let _ = wire::send(&mut stream, &answer).await;
    });
}
