//! `login`: a CLI's own sign-in, on the user's terminal.

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use openclaw_backends::login_command;
use openclaw_sandbox::{Confinement, Launch, Stdio};
use tokio::signal::unix::{SignalKind, signal};

use crate::agents::choice::{self, VENDORS};
use crate::config::{Secrets, Settings};
use crate::home::create_private_dir;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_parser = ["claude", "claude-cli", "codex", "codex-cli"])]
    backend: String,
    /// Passed on to the CLI's sign-in, such as --device-auth for codex
    #[arg(last = true)]
    extra: Vec<String>,
}

pub async fn run(context: super::Context, arguments: Arguments) -> Result<ExitCode> {
    let home = &context.home;
    let settings = Settings::load(home, Secrets::None).await?;
    let vendor =
        VENDORS.iter().find(|vendor| arguments.backend.starts_with(vendor.program)).context("no such backend")?;
    let folder = home.login(vendor.backend);
    let runtime = choice::cli(&settings, vendor.backend).map_err(|problem| anyhow!(problem))?;
    let spec = runtime.and_then(|runtime| login_command(&runtime, &folder)).context("that backend has no sign-in")?;
    home.create()?;
    create_private_dir(&folder)?;
    spec.fresh_files.iter().try_for_each(|file| file.apply())?;

    // The person runs this themselves, and it needs their browser.
    let mut launch = Launch::new(&spec.program, &folder, Confinement::Unconfined);
    launch.stdio = Stdio::Inherit;
    launch.args = spec.args.into_iter().chain(arguments.extra).map(Into::into).collect();
    launch.env =
        std::env::vars_os().chain(spec.env.iter().map(|(name, value)| (name.into(), value.expose().into()))).collect();
    let _the_child_handles_ctrl_c = signal(SignalKind::interrupt())?;
    let ending = openclaw_sandbox::spawn(launch).await?.wait().await;
    ensure!(ending.status.success(), "{} did not sign in ({})", vendor.program, ending.status);
    super::output::print(format_args!("Signed in. Every agent that runs on {} now uses this login.", vendor.program));
    Ok(ExitCode::SUCCESS)
}
