//! `doctor`.

use std::process::ExitCode;

use anyhow::Result;
pub use openclaw_node::doctor::Options as Arguments;

use super::Context;

pub async fn run(context: Context, arguments: Arguments) -> Result<ExitCode> {
    Ok(Box::pin(crate::doctor::run(&context.home, context.port, &arguments, context.out.json)).await)
}
