//! The node's `doctor`. It never signs in to the gateway, since that would take the link from a running node.

use std::borrow::Cow;
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::Result;
use openclaw_policies::{ApprovalsFile, Ask, CommandPolicy, Security};
use openclaw_protocol::knock::knock;

use super::NodeConfig;
use super::host::Home;
use super::pairing::Pairing;
use crate::Machine;
use crate::doctor::clock::{self, Reading};
use crate::doctor::programs::{self, CLIS, Cli};
use crate::doctor::{Check, Finding, Options, Report, Site, Trial, modes};
use crate::paths::children;
use crate::service::{login_file, read_approvals};

const JOIN: &str =
    "Run `openclaw-supervisor nodes invite` on the supervisor's machine, and here the command it prints.";

pub async fn run(home: &Home, options: &Options, as_json: bool) -> ExitCode {
    let mut report = Report::new(options, as_json, |text| Cow::Borrowed(text));
    let loaded = home.read_config().and_then(|config| Ok((config, read_approvals(&home.state)?.1)));
    match &loaded {
        Ok(((_, warnings), _)) => report.run(Check::Config, async { config(home, warnings) }).await,
        Err(error) => report.add(Check::Config, Finding::bad_config(error)),
    }
    let private: Vec<_> = children(&home.state).filter(|path| is_private(path)).chain([home.config.clone()]).collect();
    report.run(Check::Files, async { modes::check(&home.state, &private, options.fix) }).await;
    let pairing = home.key().and_then(|_| Pairing::read(&home.state));
    report.run(Check::Gateway, gateway(home, &pairing)).await;
    let pairing = pairing.ok().flatten();

    if let Ok(((config, _), approvals)) = &loaded {
        let machine = home.machine(String::new());
        let workspace = config.roots.first().cloned().unwrap_or_default();
        let site = Site { workspace, other_workspaces: Vec::new(), settings: config.sandbox.clone() };
        report.run(Check::Backends, backends(home, config, &machine, &site)).await;
        report.run(Check::Approvers, async { vec![approvers(home, config, approvals)] }).await;
        report.run(Check::Exposure, async { exposure(config, pairing.as_ref()) }).await;
        report.run(Check::Sandbox, site.self_test(&machine, "This node")).await;
    }
    report.run(Check::Clock, async { clock::check(&home.state, reach(pairing.as_ref()).await.ok()) }).await;
    report.finish()
}

fn is_private(path: &std::path::Path) -> bool {
    ["device-key", "gateway.json", "exec-approvals.json"].iter().any(|name| path.ends_with(name))
}

fn config(home: &Home, warnings: &[String]) -> Vec<Finding> {
    let file = home.config.display();
    let usable = match home.config.exists() {
        true => format!("{file} is usable."),
        false => format!("There is no {file}, so the defaults hold."),
    };
    [Finding::ok(usable)].into_iter().chain(warnings.iter().map(|it| Finding::doubtful_config(it))).collect()
}

async fn gateway(home: &Home, pairing: &Result<Option<Pairing>>) -> Vec<Finding> {
    let pairing = match pairing {
        Ok(Some(pairing)) => pairing,
        Ok(None) => return vec![Finding::error("This node is not paired.", JOIN)],
        Err(error) => return vec![Finding::error(format!("{error:#}"), JOIN)],
    };
    let running = match home.is_running() {
        true => Finding::ok("The node is running."),
        false => Finding::warning(
            "The node is not running.",
            "Start it with `openclaw-node run`, or for good with `openclaw-node service install`.",
        ),
    };
    let answers = match reach(Some(pairing)).await {
        Ok(reading) => Finding::ok(format!("{} answers.", reading.source())),
        Err(causes) => Finding::error(
            format!("The gateway cannot be reached at {causes}"),
            "Start the supervisor, and open its port in any firewall. If its address or certificate has changed, \
             run the node with --url or --tls-fingerprint.",
        ),
    };
    vec![running, answers]
}

/// The time of the gateway at the first address that answers.
async fn reach(pairing: Option<&Pairing>) -> Result<Reading, String> {
    let Some(pairing) = pairing.filter(|pairing| !pairing.urls.is_empty()) else { return Err("no address".to_owned()) };
    let ask = async |url: &String| {
        let asked_at = SystemTime::now();
        let challenge = knock(url, pairing.tls_fingerprint).await.map_err(|cause| format!("{url}: {cause}"))?;
        Ok(Reading::new(url, asked_at, challenge.ts))
    };
    futures_util::future::select_ok(pairing.urls.iter().map(|url| Box::pin(ask(url)))).await.map(|(first, _)| first)
}

async fn backends(home: &Home, config: &NodeConfig, machine: &Machine, site: &Site) -> Vec<Finding> {
    let installed = CLIS.iter().map(|cli| cli.program.to_owned()).filter(|name| machine.find_program(name).is_some());
    let commands = config.agents.clone().unwrap_or_else(|| installed.collect());
    if commands.is_empty() {
        return vec![Finding::info("No agent is installed or listed, so this node serves commands and files only.")];
    }
    let trial = match Trial::offline(machine, site) {
        Ok(trial) => trial,
        Err(error) => return vec![Finding::error(format!("No agent can start: {error}"), "Change that setting.")],
    };
    let mut findings = Vec::new();
    for command in &commands {
        let Some(cli) = command.rsplit('/').next().and_then(Cli::named) else {
            findings.push(programs::presence(&trial, command));
            continue;
        };
        let sign_in = format!("openclaw-supervisor login {} --node NAME, on the supervisor's machine", cli.program);
        let token = login_file(&home.state.join("logins").join(format!("{}-cli", cli.program)));
        findings.extend(match (cli.version(&trial, command).await, token) {
            (Err(finding), _) => vec![finding],
            (Ok(version), Some(token)) => vec![cli.judge(&version), cli.login(&trial, command, &token, &sign_in).await],
            (Ok(version), None) => {
                let needs = format!("{} has no login here. It needs the supervisor's key, or: {sign_in}", cli.program);
                vec![cli.judge(&version), Finding::info(needs)]
            }
        });
    }
    findings
}

fn approvers(home: &Home, config: &NodeConfig, approvals: &ApprovalsFile) -> Finding {
    let policy = CommandPolicy::new(&config.exec, None, approvals, "main", &home.user);
    match (policy.security(), policy.ask()) {
        (Security::Deny, _) => Finding::info("exec.security is \"deny\", so no command runs, whoever approves."),
        (Security::Allowlist, Ask::Off) => Finding::info("exec.ask is \"off\", so no approval adds to the allowlist."),
        (Security::Full, Ask::Off | Ask::OnMiss) => Finding::warning(
            "exec.security is \"full\", so this node asks for no approval of a command in its sandbox.",
            "Unless you mean that, set exec.security to \"allowlist\" in node.json5.",
        ),
        _ => Finding::ok("Commands that need approval get it from the supervisor's approvers."),
    }
}

fn exposure(config: &NodeConfig, pairing: Option<&Pairing>) -> Vec<Finding> {
    let roots: Vec<_> = config.roots.iter().map(|root| root.display().to_string()).collect();
    let mut findings = vec![Finding::ok(format!("The supervisor can reach {}.", roots.join(", ")))];
    findings.extend(pairing.and_then(|pairing| pairing.check_transport(false).err()).map(|error| {
        let fix = "Join again with a code from `nodes invite --open`, which uses TLS, and remove allowPlaintext.";
        match config.allow_plaintext {
            true => Finding::warning("The link is not encrypted, so anyone on the way can command this machine.", fix),
            false => Finding::error(format!("{error:#}"), fix),
        }
    }));
    findings.extend(config.elevated.then(|| {
        Finding::warning(
            "elevated is on, so whoever controls the supervisor can run commands with all your rights.",
            "Unless you need that, remove `elevated` from node.json5.",
        )
    }));
    findings
}
