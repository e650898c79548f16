//! `plugins`. It needs no supervisor, and one that runs follows the config.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use openclaw_policies::display::escape;
use serde_json::{Value, json};

use super::Context;
use super::output::{table, text};
use crate::config::{Secrets, Settings};
use crate::plugins::install::{self, Order};
use crate::plugins::{self, check};

const TIME_TO_ASK: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the plugins (the default)
    List,
    /// Copy a plugin into the state folder, and show what it asks for. It stays off until it is enabled
    Install(Order),
    /// Remove an installed plugin and its entry in the config. Its data stays
    Uninstall {
        /// As `plugins list` shows it
        id: String,
    },
    /// Turn a plugin on in the config
    Enable {
        /// As `plugins list` shows it
        id: String,
    },
    /// Turn a plugin off in the config
    Disable {
        /// As `plugins list` shows it
        id: String,
    },
    /// Run the conformance suite on a plugin, in its sandbox
    Check {
        /// A plugin's id, or anything that `install` takes
        plugin: String,
        /// The plugin's folder within a source that holds several
        #[arg(long)]
        path: Option<PathBuf>,
    },
}

pub async fn run(context: Context, Arguments { action }: Arguments) -> Result<ExitCode> {
    let (home, out) = (&context.home, context.out);
    match action.unwrap_or(Action::List) {
        Action::List => {
            let mut report = plugins::report(&Settings::load(home, Secrets::None).await?);
            add_health(&context, &mut report).await;
            let row = |plugin: &Value| ["id", "version", "state", "offers"].map(|key| text(&plugin[key]));
            let noted = items(&report["plugins"]).filter(|plugin| plugin["note"].is_string());
            let notes: String = noted.map(|it| format!("\n{}: {}", text(&it["id"]), text(&it["note"]))).collect();
            let head = ["PLUGIN", "VERSION", "STATE", "OFFERS"];
            out.show(&report, || format!("{}\n{notes}", table(&report["plugins"], "", head, row)).trim_end().into());
        }
        Action::Install(order) => {
            home.create()?;
            let settings = Settings::load(home, Secrets::None).await?;
            let plugin = install::install(&settings, &order).await?;
            let (id, about) = (plugin.id(), plugins::describe(&plugin));
            let next = match settings.written("plugins.entries")[id]["enabled"].as_bool() {
                Some(true) => "It is enabled already.".to_owned(),
                _ => format!("To turn it on: openclaw-supervisor plugins enable {id}"),
            };
            out.show(&about, || format!("Installed {id} in {}\n{}{next}", text(&about["rootDir"]), terms(&about)));
        }
        Action::Uninstall { id } => {
            let (settings, id) = (Settings::load(home, Secrets::None).await?, id.trim());
            let data = install::uninstall(&settings, id)?;
            let mut lines = vec![format!("Removed {id}.")];
            lines.extend(data.iter().map(|folder| format!("Its data stays in {}", folder.display())));
            if !settings.written("channels")[id].is_null() {
                lines.push(format!("channels.{id} stays in the config."));
            }
            let data: Vec<_> = data.iter().map(|folder| folder.to_string_lossy()).collect();
            out.show(&json!({"id": id, "data": data}), || lines.join("\n"));
        }
        Action::Enable { id } => switch(&context, id.trim(), true).await?,
        Action::Disable { id } => switch(&context, id.trim(), false).await?,
        Action::Check { plugin, path } => {
            home.create()?;
            let settings = Settings::load(home, Secrets::All).await?;
            let findings = json!(check::run(&settings, &Order { source: plugin, path, force: false }).await?);
            let failures = items(&findings).filter(|finding| finding["ok"] != true).count();
            let line = |finding: &Value| match &finding["detail"] {
                Value::Null => format!("ok    {}", text(&finding["name"])),
                detail => format!("FAIL  {}: {}", text(&finding["name"]), text(detail)),
            };
            let lines = || items(&findings).map(line).collect::<Vec<_>>().join("\n");
            out.show(&json!({"ok": failures == 0, "checks": findings}), lines);
            return Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn switch(Context { home, out, .. }: &Context, id: &str, on: bool) -> Result<()> {
    install::switch(&Settings::load(home, Secrets::None).await?, id, on)?;
    let mut warnings = if on { Settings::load(home, Secrets::All).await?.warnings } else { Vec::new() };
    warnings.retain(|warning| ["plugins.entries", "channels"].iter().any(|it| warning.contains(&format!("{it}.{id}"))));
    if !out.json {
        warnings.iter().for_each(|warning| eprintln!("warning: {}", escape(warning)));
    }
    let said = || format!("{} is {}.", escape(id), if on { "enabled" } else { "disabled" });
    out.show(&json!({"id": id, "enabled": on, "warnings": warnings}), said);
    Ok(())
}

/// From the supervisor, if one is running.
async fn add_health(context: &Context, report: &mut Value) {
    let ask = async { anyhow::Ok(context.connect().await?.call("plugins.list", Value::Null).await?) };
    let Ok(Ok(live)) = tokio::time::timeout(TIME_TO_ASK, ask).await else { return };
    for row in report["plugins"].as_array_mut().into_iter().flatten().filter(|row| row["enabled"] == true) {
        let is_it = |other: &&Value| ["id", "rootDir", "enabled"].iter().all(|key| other[key] == row[key]);
        if let Some(live) = items(&live["plugins"]).find(is_it) {
            *row = live.clone();
        }
    }
}

/// What the owner agrees to by enabling it.
fn terms(about: &Value) -> String {
    let rows =
        [("Offers", "offers"), ("Secrets", "secrets"), ("Reads", "read"), ("Writes", "write"), ("Reaches", "hosts")];
    let given = rows.into_iter().filter(|(_, key)| items(&about[key]).next().is_some());
    given.map(|(label, key)| format!("  {label:<8} {}\n", text(&about[key]).replace('\n', " "))).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
