//! `doctor`: what is wrong with this installation, and the fix for each. The mechanism is the node library's.

pub mod approvers;
pub mod backends;
pub mod channels;
mod clock;
mod exposure;
mod gateway;

use std::path::PathBuf;
use std::process::ExitCode;

use gateway::Presence;
pub use gateway::is_elsewhere;
use openclaw_node::Machine;
use openclaw_node::doctor::{Check, Finding, Options, Report, Site, modes};

use crate::config::{Agent, Secrets, Settings};
use crate::gate::Grants;
use crate::home::Home;
use crate::models::profiles::Profiles;
use crate::{agents, redact};

/// In the state folder. The database and the sessions have only the folder's own mode to keep them.
const SECRET_FILES: [&str; 6] =
    [".env", "auth-profiles.json", "device-key", "exec-approvals.json", "gateway-tls.pem", "gateway-token"];

pub async fn run(home: &Home, port: Option<u16>, options: &Options, as_json: bool) -> ExitCode {
    let mut report = Report::new(options, as_json, redact::text);
    let loaded = async {
        let (mut settings, grants) = (Settings::load(home, Secrets::All).await?, Grants::open(home)?);
        Profiles::read(home)?;
        settings.config.gateway.port = port.or(settings.config.gateway.port);
        anyhow::Ok((settings, grants.current()))
    };
    let loaded = loaded.await;
    let settings = loaded.as_ref().ok().map(|(settings, _)| settings);
    match &loaded {
        Ok((settings, _)) => report.run(Check::Config, async { config(settings) }).await,
        Err(error) => report.add(Check::Config, Finding::bad_config(error)),
    }
    report.run(Check::Files, async { modes::check(&home.state, &private_files(home, settings), options.fix) }).await;
    let Ok((settings, grants)) = &loaded else { return report.finish() };

    let presence = Presence::find(settings).await;
    report.run(Check::Gateway, presence.check(settings)).await;
    if !matches!(presence, Presence::Elsewhere { .. }) {
        let machine = agents::machine(settings);
        report.run(Check::Backends, backends::check(settings, &machine)).await;
        report.run(Check::Channels, channels::check(settings, &presence)).await;
        report.run(Check::Approvers, async { approvers::check(settings, grants, presence.status()) }).await;
        report.run(Check::Exposure, async { exposure::check(settings, grants) }).await;
        report.run(Check::Sandbox, sandboxes(settings, &machine)).await;
    }
    report.run(Check::Clock, clock::check(settings, &presence)).await;
    report.finish()
}

pub fn is_running(home: &Home) -> bool {
    openclaw_node::doctor::is_locked(&home.state.join("supervisor.lock"))
}

pub fn site(settings: &Settings, agent: &Agent) -> Site {
    let other_workspaces = settings.agents.values().map(|other| other.workspace.clone()).collect();
    Site { workspace: agent.workspace.clone(), other_workspaces, settings: agent.sandbox.clone() }
}

fn config(settings: &Settings) -> Vec<Finding> {
    let file = settings.home.config.display();
    let usable = match settings.has_config_file {
        true => format!("{file} is usable."),
        false => format!("There is no {file}, so the defaults hold."),
    };
    [Finding::ok(usable)].into_iter().chain(settings.warnings.iter().map(|it| Finding::doubtful_config(it))).collect()
}

fn private_files(home: &Home, settings: Option<&Settings>) -> Vec<PathBuf> {
    let mut files: Vec<_> = SECRET_FILES.iter().map(|name| home.state.join(name)).collect();
    files.push(home.config.clone());
    if let Some(settings) = settings {
        files.extend(settings.files.iter().cloned());
        files.extend(settings.config.gateway.tls.key_path.iter().map(|path| home.resolve(path)));
    }
    files
}

/// One after the other, as each test listens for a signal to this process.
async fn sandboxes(settings: &Settings, machine: &Machine) -> Vec<Finding> {
    let mut findings = Vec::new();
    for agent in settings.agents.values() {
        let who = format!("Agent {}", agent.id);
        findings.extend(match &agent.entry.node {
            Some(node) => vec![Finding::info(format!("{who} works on {node}; `openclaw-node doctor` there tests it."))],
            None => site(settings, agent).self_test(machine, &who).await,
        });
    }
    findings
}
