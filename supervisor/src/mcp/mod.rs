//! Outside MCP servers, whose tools every backend is offered.

mod catalog;
mod http;
mod link;
mod process;
mod server;
mod settings;
mod sse;
mod toolset;

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::join_all;
use openclaw_node::{SandboxSettings, WorkspaceAccess};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
pub use settings::{McpSettings, warnings};

use self::server::Server;
use self::settings::{Entry, Transport, obstacle};
use crate::app::App;
use crate::config::{Agent, Settings};
use crate::gate::Asker;
use crate::inbox::Profile;

const MAX_SERVERS: usize = 64;

pub const TOOLS: &[&dyn crate::tools::Toolset] = &[&toolset::Tools];

/// Those that have been needed, running or not, with the one that was needed last at the end.
#[derive(Default)]
pub struct Servers(Mutex<Vec<Arc<Server>>>);

/// All that a server is started with. Sessions for which this is the same share it.
#[derive(Clone, PartialEq)]
struct Spec {
    name: String,
    entry: Entry,
    /// Or else it is a session's own, from an editor.
    is_configured: bool,
    /// The agent's, if it works there.
    workspace: Option<PathBuf>,
    sandbox: SandboxSettings,
}

impl Servers {
    /// `None` if too many are running.
    fn get(&self, spec: Spec) -> Option<Arc<Server>> {
        let mut servers = self.0.lock();
        let known = servers.iter().position(|server| server.spec == spec).map(|index| servers.remove(index));
        if servers.len() >= MAX_SERVERS {
            let Some(unused) = servers.iter().position(|server| !server.is_running()) else {
                tracing::warn!("the MCP server {} is left out, as {MAX_SERVERS} are running", spec.name);
                return None;
            };
            servers.remove(unused);
        }
        servers.push(known.unwrap_or_else(|| Arc::new(Server::new(spec))));
        servers.last().cloned()
    }
}

impl Spec {
    fn configured(settings: &Settings, name: &str, entry: &Entry) -> Self {
        // What is opened to agents is not opened to it: code that they can write would run with its secrets.
        let shared = &settings.config.agents.defaults.sandbox;
        let shared = SandboxSettings { read: Vec::new(), write: Vec::new(), ports: Vec::new(), ..shared.clone() };
        let workspace_access = entry.sandbox.workspace_access.or(Some(WorkspaceAccess::None));
        let sandbox = SandboxSettings { workspace_access, ..SandboxSettings::merged(&shared, &entry.sandbox) };
        Self { name: name.to_owned(), entry: entry.clone(), is_configured: true, workspace: None, sandbox }
    }

    /// It gets what the agent has, and cannot ask for more.
    fn of_session(agent: &Agent, name: &str, entry: &Value) -> Option<Self> {
        let entry = Entry::deserialize(entry).ok().filter(|entry| entry.is_enabled() && entry.flaw().is_none());
        let Some(mut entry) = entry else {
            tracing::warn!("a session's MCP server {name:?} is left out, as it has no usable command or url");
            return None;
        };
        entry.cwd = None;
        let sandbox = SandboxSettings { ports: Vec::new(), workspace_access: None, ..agent.sandbox.clone() };
        Some(Self { name: name.to_owned(), entry, is_configured: false, workspace: None, sandbox })
    }

    /// With as much of the workspace as it asks for and the agent has. A node's workspace is out of its reach.
    fn beside(mut self, agent: &Agent, agents_access: WorkspaceAccess) -> Self {
        let access = match (self.sandbox.workspace_access, agents_access) {
            _ if agent.entry.node.is_some() || self.entry.transport() != Some(Transport::Stdio) => {
                WorkspaceAccess::None
            }
            (Some(WorkspaceAccess::None), _) | (_, WorkspaceAccess::None) => WorkspaceAccess::None,
            (Some(WorkspaceAccess::Ro), _) | (_, WorkspaceAccess::Ro) => WorkspaceAccess::Ro,
            _ => WorkspaceAccess::Rw,
        };
        self.workspace = (access != WorkspaceAccess::None).then(|| agent.workspace.clone());
        self.sandbox.workspace_access = Some(access);
        self
    }

    fn is_current(&self, settings: &Settings) -> bool {
        let is_same = |entry| {
            let now = Self::configured(settings, &self.name, entry).sandbox;
            let sandbox = SandboxSettings { workspace_access: self.sandbox.workspace_access, ..now };
            *entry == self.entry && sandbox == self.sandbox && obstacle(settings, &self.name, entry).is_none()
        };
        !self.is_configured || settings.config.mcp.servers.get(&self.name).is_some_and(is_same)
    }
}

/// Those that this turn may use, the config's first.
fn servers_of(asker: &Asker) -> Vec<Arc<Server>> {
    let (settings, own) = (asker.app.settings(), &asker.session.setup.mcp_servers);
    let configured = &settings.config.mcp.servers;
    let agent = (!configured.is_empty() || !own.is_empty()).then(|| asker.agent().ok()).flatten();
    let Some(agent) = agent else { return Vec::new() };
    let is_owner = asker.origin.profile() == Profile::Owner;
    let access =
        if is_owner { agent.sandbox.workspace_access(asker.session.key.is_main()) } else { WorkspaceAccess::None };

    let usable = configured.iter().filter(|(name, entry)| {
        entry.is_enabled()
            && entry.is_for(&agent.id)
            && crate::tasks::agents_above(&asker.origin, &agent.id).iter().all(|above| entry.is_for(above))
            && (is_owner || entry.guests)
            && obstacle(&settings, name, entry).is_none()
    });
    // A name in the config keeps its meaning, as the tool policy may vouch for it.
    let is_free = |name: &str| {
        !configured.keys().any(|taken| catalog::prefix(taken).eq_ignore_ascii_case(&catalog::prefix(name)))
    };
    let own = own.iter().filter(|(name, _)| is_owner && is_free(name));
    usable
        .map(|(name, entry)| Spec::configured(&settings, name, entry))
        .chain(own.filter_map(|(name, entry)| Spec::of_session(&agent, name, entry)))
        .filter_map(|spec| asker.app.mcp.get(spec.beside(&agent, access)))
        .collect()
}

/// Each configured server with its state and its tools, as the default agent would get them. Starts those not yet seen.
pub async fn list(app: &Arc<App>) -> Vec<Value> {
    let settings = app.settings();
    let described: Vec<_> =
        settings.config.mcp.servers.iter().map(|(name, entry)| describe(app, &settings, name, entry)).collect();
    join_all(described).await
}

async fn describe(app: &Arc<App>, settings: &Settings, name: &str, entry: &Entry) -> Value {
    let agent = settings.default_agent();
    let off = if entry.is_enabled() { obstacle(settings, name, entry) } else { Some("it is not enabled") };
    let spec = Spec::configured(settings, name, entry).beside(agent, agent.sandbox.workspace_access(true));
    let Some(server) = off.is_none().then(|| app.mcp.get(spec)).flatten() else {
        return json!({"name": name, "state": "off", "error": off.unwrap_or("too many are running"), "tools": []});
    };
    let tools: Vec<_> = server.tools(app).await.iter().map(|tool| tool.spec.name.clone()).collect();
    let (state, error) = server.state();
    json!({"name": name, "state": state, "error": error, "tools": tools})
}

pub fn start(_app: &Arc<App>, _tx: &crate::store::Tx) -> anyhow::Result<()> {
    Ok(())
}
