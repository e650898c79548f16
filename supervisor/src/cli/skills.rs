//! `skills`. It needs no supervisor, which reads the folders afresh for each turn.

use std::process::ExitCode;

use anyhow::{Context as _, Result};
use serde_json::Value;

use super::output::{table, text};
use super::{Context, progress};
use crate::agents::machine;
use crate::config::{Secrets, Settings};
use crate::skills::{self, install};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    /// Whose skills, in place of the default agent's
    #[arg(long, global = true)]
    agent: Option<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the skills (the default)
    List {
        /// Only those that can be used
        #[arg(long)]
        eligible: bool,
    },
    /// Say what each skill lacks. Fails if a skill cannot be read, or the one named cannot be used
    Check {
        /// Only this skill
        name: Option<String>,
    },
    /// Copy a skill into the agent's workspace
    Install(install::Order),
}

pub async fn run(Context { home, out, .. }: Context, Arguments { action, agent }: Arguments) -> Result<ExitCode> {
    let settings = Settings::load(&home, Secrets::None).await?;
    let agent = agent.map_or(Ok(settings.default_agent()), |id| settings.agent(&id))?;
    let report_of = |keep: &dyn Fn(&Value) -> bool| {
        let mut report = skills::report(&settings, &machine(&settings), agent);
        report["skills"] = items(&report["skills"]).filter(|skill| keep(skill)).cloned().collect();
        report
    };
    match action.unwrap_or(Action::List { eligible: false }) {
        Action::List { eligible } => {
            let report = report_of(&|skill| !eligible || skill["eligible"] == true);
            let row = |skill: &Value| {
                let state = if skill["eligible"] == true { "ready" } else { "unusable" };
                [text(&skill["name"]), state.to_owned(), text(&skill["source"]), text(&skill["description"])]
            };
            let head = ["SKILL", "STATE", "SOURCE", "DESCRIPTION"];
            out.show(&report, || table(&report["skills"], "There are no skills.", head, row) + &faults(&report));
        }
        Action::Check { name } => {
            let report = report_of(&|skill| name.as_ref().is_none_or(|name| is_named(skill, name)));
            let is_sound = match name {
                None => items(&report["faults"]).next().is_none(),
                Some(name) => {
                    let unknown = || {
                        format!(
                            "there is no skill {name:?}; `openclaw-supervisor skills` lists them{}",
                            faults(&report)
                        )
                    };
                    items(&report["skills"]).next().with_context(unknown)?["eligible"] == true
                }
            };
            out.show(&report, || {
                items(&report["skills"]).map(standing).collect::<Vec<_>>().join("\n") + &faults(&report)
            });
            return Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
        Action::Install(order) => {
            home.create()?;
            let installed = progress::during("Installing", install::install(&settings, agent, order)).await?;
            let report = report_of(&|skill| is_named(skill, installed["name"].as_str().unwrap_or_default()));
            let real = |it: &Value| std::fs::canonicalize(it["baseDir"].as_str()?).ok();
            let state = match items(&report["skills"]).next() {
                Some(skill) if real(skill) == real(&installed) => standing(skill),
                Some(other) => format!("It is hidden by the skill of the same name in {}", text(&other["baseDir"])),
                None => faults(&report),
            };
            out.show(&installed, || format!("Installed in {}\n{state}", text(&installed["baseDir"])));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn is_named(skill: &Value, name: &str) -> bool {
    skill["name"].as_str().is_some_and(|own| own.eq_ignore_ascii_case(name))
}

fn standing(skill: &Value) -> String {
    let reasons: Vec<_> = items(&skill["reasons"]).map(text).collect();
    format!("{}: {}", text(&skill["name"]), if reasons.is_empty() { "ready".to_owned() } else { reasons.join("; ") })
}

fn faults(report: &Value) -> String {
    let line = |fault: &Value| format!("\n{} is left out: {}", text(&fault["path"]), text(&fault["reason"]));
    items(&report["faults"]).map(line).collect()
}
