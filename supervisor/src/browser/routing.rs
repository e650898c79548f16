//! Which machine's browser takes a call.

use anyhow::{Context, Result, anyhow, ensure};
use openclaw_node::browser::PROXY;
use serde::Deserialize;

use crate::app::App;
use crate::nodes::Node;

/// `gateway.nodes.browser`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeRouting {
    mode: Mode,
    /// Takes the calls that name no node.
    node: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    /// A node stands in if this machine has no browser.
    #[default]
    Auto,
    Manual,
    Off,
}

/// Those that are paired and have a browser, connected or not, so that the tools do not change with the weather.
pub fn nodes(app: &App) -> Vec<Node> {
    let is_on = app.settings().config.gateway.nodes.browser.mode != Mode::Off;
    app.nodes.list().into_iter().filter(|node| is_on && has_browser(node)).collect()
}

/// Not OpenClaw's own, whose traffic would pass none of our rules.
fn has_browser(node: &Node) -> bool {
    node.is_ours && node.offers(PROXY)
}

/// `None` is this machine. `target` and `named` are the call's; `own` is the node on which the session works.
pub fn choose(app: &App, target: Option<&str>, named: Option<&str>, own: Option<&str>) -> Result<Option<Node>> {
    let (settings, nodes) = (app.settings(), nodes(app));
    let NodeRouting { mode, node: pinned } = &settings.config.gateway.nodes.browser;
    let here = || settings.config.browser.program(&app.machine).map(|_| None).map_err(|why| anyhow!(why));
    if named.is_none() && matches!(target, Some("host" | "sandbox")) {
        return here();
    }
    let own = own.filter(|own| nodes.iter().any(|node| node.id == *own));
    if let Some(name) = named.or(own).or(pinned.as_deref().filter(|_| *mode != Mode::Off)) {
        ensure!(*mode != Mode::Off, "browsers on nodes are turned off by gateway.nodes.browser.mode");
        let node = app.nodes.find(name).map_err(|why| anyhow!(why))?;
        ensure!(has_browser(&node), "the node {} offers no browser that can be used", node.name);
        return Ok(Some(node));
    }
    if target != Some("node") && (here().is_ok() || *mode != Mode::Auto || nodes.is_empty()) {
        return here();
    }
    let connected: Vec<_> = nodes.into_iter().filter(|node| node.connected).collect();
    let names: Vec<_> = connected.iter().map(|node| node.name.as_str()).collect();
    ensure!(names.len() <= 1, "name one of these in `node`: {}", names.join(", "));
    connected.into_iter().next().context("no node with a browser is connected").map(Some)
}
