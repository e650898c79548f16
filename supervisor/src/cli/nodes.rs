//! `nodes`

use std::process::ExitCode;

use super::Context;

#[derive(clap::Args)]
pub struct Arguments {}

pub async fn run(_context: Context, _arguments: Arguments) -> anyhow::Result<ExitCode> {
    anyhow::bail!("this command is not built yet")
}
