//! Which folders and rights a session's sandbox gets.

use std::path::{Path, PathBuf};

use openclaw_node::{CellNetwork, CellSpec, Machine, MachineSetup, Protection, SandboxSettings, remove_beneath};
use sha2::{Digest, Sha256};

use crate::config::{Agent, Settings};
use crate::home::Home;
use crate::inbox::Profile;
use crate::redact;
use crate::store::sessions::Session;

pub fn machine(settings: &Settings) -> Machine {
    let machine = Machine::new(MachineSetup {
        // A host name would not do: a Mac's changes with its network.
        name: format!("gateway:{}", settings.home.state.display()),
        user_home: settings.home.user.clone(),
        environment: environment().collect(),
        protected: vec![settings.home.state.clone()],
        secret_variables: Vec::new(),
        gateway_port: Some(settings.config.gateway.port()),
    });
    protect(&machine, settings);
    machine
}

/// Keeps the config's files, and every variable that holds one of its secrets, from children.
pub fn protect(machine: &Machine, settings: &Settings) {
    let secret = environment().filter(|(_, value)| redact::text(value) != *value).map(|(name, _)| name);
    let tls_key = settings.config.gateway.tls.key_path.iter().map(|path| settings.home.resolve(path));
    machine.protect(settings.files.iter().cloned().chain(tls_key), secret);
}

/// What the default agent's children get on this kernel.
pub fn protection(machine: &Machine, settings: &Settings) -> Protection {
    let mut protection = machine.protection().under(settings.default_agent().sandbox.ceiling.unwrap_or_default());
    match (protection.confines, settings.default_agent().sandbox.allow_unconfined) {
        (true, _) => {}
        (false, Some(true)) => {
            protection.summary.push_str("; children run UNCONFINED, as sandbox.allowUnconfined accepts")
        }
        (false, _) => protection.summary.push_str("; no child starts unless sandbox.allowUnconfined accepts that"),
    }
    protection
}

fn environment() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

/// `session` names the folder of the session. `network` is what an owner gets.
pub fn cell_spec(
    settings: &Settings,
    agent: &Agent,
    profile: &Profile,
    session: &str,
    network: CellNetwork,
) -> CellSpec {
    let agent_folder = settings.home.state.join("agents").join(&agent.id);
    let session_folder = session_folder(&settings.home, session);
    let spec = |name: &str, workspace, home, network| CellSpec {
        name: session.to_owned(),
        workspace,
        home,
        state: session_folder.join(name).join("state"),
        temp: session_folder.join(name).join("tmp"),
        lane_lock: Some(session_folder.join("lane.lock")),
        settings: agent.sandbox.clone(),
        main_session: false,
        read: crate::skills::readable(settings, agent, profile),
        other_workspaces: settings.agents.values().map(|other| other.workspace.clone()).collect(),
        path_prepend: Vec::new(),
        network,
    };
    match profile {
        Profile::Owner => spec("owner", agent.workspace.clone(), agent_folder.join("home"), network),
        Profile::Guest(name) => {
            let name = guest_folder(name);
            let folder = agent_folder.join("guests").join(&name);
            let mut guest = spec(&name, folder.join("scratch"), folder.join("home"), CellNetwork::ModelOnly);
            // What the owner opened for their own work is not a guest's to see.
            (guest.settings.read, guest.settings.write) = (Vec::new(), Vec::new());
            guest
        }
    }
}

/// For a program that serves the supervisor and no agent. `folder` holds its home and its temporary files.
pub fn service_cell_spec(settings: &Settings, name: String, workspace: PathBuf, folder: &Path) -> CellSpec {
    // What the owner accepted about this machine's kernel holds here too, and nothing that they opened for agents.
    let SandboxSettings { allow_unconfined, network_fallback, ceiling, .. } = settings.config.agents.defaults.sandbox;
    CellSpec {
        name,
        workspace,
        home: folder.join("home"),
        state: folder.join("state"),
        temp: folder.join("tmp"),
        lane_lock: Some(folder.join("lock")),
        settings: SandboxSettings { allow_unconfined, network_fallback, ceiling, ..Default::default() },
        main_session: false,
        read: Vec::new(),
        other_workspaces: settings.agents.values().map(|agent| agent.workspace.clone()).collect(),
        path_prepend: Vec::new(),
        network: CellNetwork::Listed,
    }
}

pub fn guest_folder(name: &str) -> String {
    hex::encode(&Sha256::digest(name)[..12])
}

pub async fn remove_session_folders(home: &Home, session: &Session) {
    let folder = session_folder(home, &session.uuid);
    let (sessions, name) = (session_folder(home, ""), session.uuid.clone());
    let removed = tokio::task::spawn_blocking(move || remove_beneath(&sessions, name)).await;
    match removed.unwrap_or_else(|fault| Err(fault.into())) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            tracing::warn!("cannot remove {}: {error}", folder.display())
        }
        _ => {}
    }
}

fn session_folder(home: &Home, name: &str) -> PathBuf {
    home.state.join("sessions").join(name)
}
