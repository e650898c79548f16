//! Findings, and how they are shown.

use std::borrow::Cow;
use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use clap::ValueEnum;
use openclaw_policies::display::escape_bounded;
use serde::Serialize;
use serde_json::json;

const MAX_CHARS: usize = 2000;

#[derive(clap::Args)]
#[command(after_help = "Exit 1 means that an error was found. Warnings alone give 0.")]
pub struct Options {
    /// Make files private that should be. Nothing else is ever changed
    #[arg(long, alias = "repair")]
    pub fix: bool,
    /// Run only these checks
    #[arg(long, value_name = "CHECK", value_delimiter = ',')]
    only: Vec<Check>,
    /// Leave these checks out
    #[arg(long, value_name = "CHECK", value_delimiter = ',')]
    skip: Vec<Check>,
    /// OpenClaw's; nothing is asked either way
    #[arg(long, hide = true)]
    non_interactive: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    Config,
    Files,
    Gateway,
    Backends,
    Channels,
    Approvers,
    Exposure,
    Clock,
    Sandbox,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Ok,
    Info,
    Warning,
    Error,
}

/// There is no way to make a warning or an error without its fix.
#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Finding {
    pub severity: Severity,
    pub message: String,
    pub fix_hint: Option<String>,
}

impl Finding {
    pub fn ok(message: impl Into<String>) -> Self {
        Self { severity: Severity::Ok, message: message.into(), fix_hint: None }
    }

    pub fn info(message: impl Into<String>) -> Self {
        Self { severity: Severity::Info, ..Self::ok(message) }
    }

    pub fn warning(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, message: message.into(), fix_hint: Some(fix.into()) }
    }

    pub fn error(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Error, ..Self::warning(message, fix) }
    }

    pub fn bad_config(problem: &anyhow::Error) -> Self {
        Self::error(format!("{problem:#}"), "Correct the file that is named, and run doctor again.")
    }

    pub fn doubtful_config(warning: &str) -> Self {
        Self::warning(warning, "Change that setting as it says, or remove it.")
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    check_id: Check,
    #[serde(flatten)]
    finding: Finding,
}

/// As text, each finding is printed as it is made.
pub struct Report<'a> {
    options: &'a Options,
    as_json: bool,
    /// Takes secrets out of a text.
    mask: fn(&str) -> Cow<'_, str>,
    entries: Vec<Entry>,
}

impl<'a> Report<'a> {
    pub fn new(options: &'a Options, as_json: bool, mask: fn(&str) -> Cow<'_, str>) -> Self {
        Self { options, as_json, mask, entries: Vec::new() }
    }

    /// `findings` is not started if the options leave `check` out.
    pub async fn run(&mut self, check: Check, findings: impl Future<Output = Vec<Finding>>) {
        let Options { only, skip, .. } = self.options;
        if (only.is_empty() || only.contains(&check)) && !skip.contains(&check) {
            findings.await.into_iter().for_each(|finding| self.add(check, finding));
        }
    }

    /// Whatever the options say, as for a fault that keeps other checks from running.
    pub fn add(&mut self, check: Check, mut finding: Finding) {
        for text in [&mut finding.message].into_iter().chain(&mut finding.fix_hint) {
            *text = (self.mask)(text).into_owned();
        }
        if self.entries.iter().any(|entry| entry.check_id == check && entry.finding == finding) {
            return;
        }
        if !self.as_json {
            show(check, &finding);
        }
        self.entries.push(Entry { check_id: check, finding });
    }

    pub fn finish(self) -> ExitCode {
        let count = |severity| self.entries.iter().filter(|entry| entry.finding.severity == severity).count();
        let (errors, warnings) = (count(Severity::Error), count(Severity::Warning));
        let counted = |count: usize, what: &str| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
        print(&if self.as_json {
            format!("{:#}", json!({"schemaVersion": 1, "ok": errors == 0, "findings": self.entries}))
        } else {
            format!("\n{}, {}.", counted(errors, "error"), counted(warnings, "warning"))
        });
        if errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

fn show(check: Check, finding: &Finding) {
    let (word, colour) = match finding.severity {
        Severity::Ok => ("ok", 32),
        Severity::Info => ("info", 36),
        Severity::Warning => ("warning", 33),
        Severity::Error => ("error", 31),
    };
    let is_coloured = std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let word = if is_coloured { format!("\x1b[{colour}m{word:<7}\x1b[0m") } else { format!("{word:<7}") };
    let name = check.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default();
    // Programs and servers have their say in a message, and must not pass for a finding of their own.
    let line = |text: &str| escape_bounded(text, MAX_CHARS).replace(['\n', '\t'], " ");
    print(&format!("{word}  {name:<9}  {}", line(&finding.message)));
    finding.fix_hint.iter().for_each(|fix| print(&format!("{:20}Fix: {}", "", line(fix))));
}

fn print(line: &str) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
