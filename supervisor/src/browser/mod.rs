//! The `browser` tool, here or on a node.

mod routing;
mod tool;

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use async_trait::async_trait;
use openclaw_node::HostGate;
use openclaw_node::browser::{self, BrowserSettings, CallersRules, Order, Outcome, Request, Setup};
use openclaw_policies::Decision;
use openclaw_policies::hosts::HostRules;
pub use routing::NodeRouting;

use crate::app::App;
use crate::config::Settings;
use crate::gate::{Asker, Hosts};
use crate::places::NodeRef;

pub const TOOLS: &[&dyn crate::tools::Toolset] = &[&tool::Browser];

/// Those of this machine.
#[derive(Default)]
pub struct Browsers(OnceLock<browser::Browsers>);

impl Browsers {
    /// Lets them write their cookies.
    pub async fn shutdown(&self) {
        if let Some(browsers) = self.0.get() {
            browsers.stop_all().await;
        }
    }
}

/// OpenClaw's browser is a plugin, and people turn it off as one too.
fn is_on(settings: &Settings) -> bool {
    let own = &settings.config.browser;
    own.enabled != Some(false) && settings.config.plugins.allows_browser(*own != BrowserSettings::default())
}

async fn call_here(asker: &Asker, hosts: Arc<Hosts>, request: &Request) -> Result<Outcome> {
    let (app, settings) = (&asker.app, asker.app.settings());
    let browsers = app.browser.0.get_or_init(|| {
        app.spawn(follow_settings(app.clone(), settings.clone()));
        browser::Browsers::new(app.machine.clone(), &settings.home.state)
    });
    let setup =
        Setup { settings: settings.config.browser.clone(), sandbox: asker.agent()?.sandbox, caller: <_>::default() };
    Ok(browsers.call(&asker.session.uuid, setup, request, Some(hosts)).await)
}

/// Open pages go on making requests, so none may outlive the rules that it began under.
async fn follow_settings(app: Arc<App>, mut before: Arc<Settings>) {
    let rules = |settings: &Settings| {
        let hosts: Vec<_> = settings.agents.values().map(|agent| agent.sandbox.hosts.clone()).collect();
        (is_on(settings), settings.config.browser.clone(), hosts)
    };
    let mut changes = app.settings_changes();
    while let Ok(now) = changes.wait_for(|now| rules(now) != rules(&before)).await.map(|now| now.clone()) {
        before = now;
        app.browser.shutdown().await;
    }
}

async fn call_node(asker: &Asker, hosts: Arc<Hosts>, node: NodeRef, request: Request) -> Result<Outcome> {
    let (settings, session) = (asker.app.settings(), &asker.session);
    let own = &settings.config.browser;
    let entries = [&asker.agent()?.sandbox.hosts[..], &own.hosts[..], &own.ssrf_policy.allowed_hostnames[..]].concat();
    let listed = entries.iter().filter_map(|entry| entry.parse().ok()).collect();
    let caller = CallersRules { ssrf_policy: own.ssrf_policy.clone(), hosts: entries };
    let order = Order { session: session.uuid.clone(), session_key: session.key.to_string(), request, caller };
    let connection = asker.app.nodes.connection(&node.id).context("the node is not connected, so nothing was done")?;
    let stream = connection.open(browser::STREAM, serde_json::json!(order))?;
    let outcome = browser::follow(stream, &Unlisted { listed, hosts, node }).await;
    outcome.context("the node did not say how this ended, and it may have been done; take a snapshot to see")
}

/// A node asks about the public hosts that it does not list. A person is asked about those that we do not list either.
struct Unlisted {
    listed: HostRules,
    hosts: Arc<Hosts>,
    node: NodeRef,
}

#[async_trait]
impl HostGate for Unlisted {
    async fn allow(&self, host: &str, port: u16) -> Result<(), String> {
        let verdict = self.listed.check_name(host, port);
        match verdict.decision {
            Decision::Allow => Ok(()),
            Decision::Ask => self.hosts.allow_on(Some(&self.node), host, port).await,
            Decision::Deny => Err(verdict.reason),
        }
    }
}
