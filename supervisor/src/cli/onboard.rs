//! `onboard`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::Context;
pub use crate::onboard::Options as Arguments;

pub async fn run(context: Context, arguments: Arguments) -> Result<ExitCode> {
    let summary = Box::pin(crate::onboard::run(&context.home, context.port, &arguments, !context.out.json)).await?;
    context.out.show(&json!(summary), || {
        let width = summary.next.iter().map(|step| step.command.len()).max().unwrap_or_default();
        let steps = summary.next.iter().map(|step| format!("\n  {:<width$}  {}", step.command, step.purpose));
        format!("\nNext:{}", steps.collect::<String>())
    });
    Ok(ExitCode::SUCCESS)
}
