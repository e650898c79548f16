//! `policy` and `sandbox`: the supervisor's own judgement, with no supervisor running.

use std::ffi::OsString;
use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use openclaw_node::{Cell, CellNetwork, CellSpec};
use openclaw_policies::display::escape;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::output::{Output, text};
use crate::agents::{cell_spec, machine, protection};
use crate::config::{Agent, Secrets, Settings};
use crate::gate::{Grants, Judge};
use crate::home::Home;
use crate::inbox::{Origin, Profile};

#[derive(clap::Subcommand)]
pub enum PolicyAction {
    /// Say whether a command would be allowed, asked about or denied, and why. It is not run
    Check {
        /// The agent, in place of the default one
        #[arg(long)]
        agent: Option<String>,
        /// The folder that it would run in (the agent's workspace)
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
        /// One shell string, or - to read it from standard input
        #[arg(required = true)]
        command: Vec<String>,
    },
}

#[derive(clap::Subcommand)]
pub enum SandboxAction {
    /// Run a program confined as an agent's commands are, and exit with its status
    Run {
        /// The agent, in place of the default one
        #[arg(long)]
        agent: Option<String>,
        /// The folder to run it in (the agent's workspace)
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
        /// The program to run
        program: String,
        /// Its arguments
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Say what this machine's kernel enforces, and what it does not
    Status,
}

pub async fn policy(home: &Home, PolicyAction::Check { agent, cwd, command }: PolicyAction, out: Output) -> Result<()> {
    let command = match command.join(" ") {
        dash if dash == "-" => read_command().context("cannot read the command")?,
        command => command,
    };
    let (judge, cell) = as_agent(home, agent).await?;
    let cwd = cwd.map(std::path::absolute).transpose()?.unwrap_or_else(|| cell.workspace().to_owned());
    let verdict = judge.check_command(&command, &cell.resolver().canonical(&cwd).unwrap_or(cwd), &cell);
    let grants: Vec<_> = verdict.grants.iter().map(ToString::to_string).collect();
    let report = json!({"verdict": verdict.decision, "reason": verdict.reason, "rule": verdict.rule, "word": verdict.word, "grants": grants});
    out.show(&report, || {
        let always: String =
            grants.iter().map(|grant| format!("\nallow-always would store: {}", escape(grant))).collect();
        format!("{}: {} (rule: {}){always}", text(&report["verdict"]), text(&report["reason"]), text(&report["rule"]))
    });
    Ok(())
}

/// Stops far past what the policy reads, where more text changes no verdict.
fn read_command() -> std::io::Result<String> {
    const MAX_BYTES: u64 = 1 << 20;
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub async fn sandbox(home: &Home, action: SandboxAction, out: Output) -> Result<ExitCode> {
    let SandboxAction::Run { agent, cwd, program, arguments } = action else {
        let settings = Settings::load(home, Secrets::None).await?;
        let protection = protection(&machine(&settings), &settings);
        out.show(&json!(protection), || protection.to_string());
        return Ok(ExitCode::SUCCESS);
    };
    openclaw_sandbox::prepare_daemon().context("cannot protect this process")?;
    let (_, cell) = as_agent(home, agent).await?;
    let cwd = cwd.map(std::path::absolute).transpose()?;
    let _the_child_handles_ctrl_c = signal(SignalKind::interrupt())?;
    let ending = cell.run_attached(&program, &arguments, cwd.as_deref()).await?;
    cell.explain("").iter().for_each(|hint| eprintln!("sandbox: {}", escape(hint)));
    Ok(u8::try_from(ending.code()).map_or(ExitCode::FAILURE, ExitCode::from))
}

/// The policy and the cell that an operator's turn with this agent gets. Nobody can be asked about a host.
async fn as_agent(home: &Home, id: Option<String>) -> Result<(Judge, Cell)> {
    let settings = Settings::load(home, Secrets::None).await?;
    let agent: &Agent = id.map_or(Ok(settings.default_agent()), |id| settings.agent(&id))?;
    let origin = Origin::Operator { name: String::new(), may_approve: false };
    let judge = Judge::new(
        &settings,
        agent,
        &Grants::open(home)?.current(),
        &origin,
        agent.model.as_deref().unwrap_or_default(),
    );
    home.create()?;
    let spec = CellSpec {
        lane_lock: None,
        main_session: true,
        path_prepend: judge.commands.path_prepend().to_vec(),
        ..cell_spec(&settings, agent, &Profile::Owner, &format!("terminal-{}", agent.id), CellNetwork::Listed)
    };
    let cell = machine(&settings).cell(spec)?;
    cell.add_variables(crate::skills::environment(&settings, agent, &Profile::Owner));
    Ok((judge, cell))
}
