//! The hooks that come with the supervisor, under OpenClaw's names. Each is off until the config names it.

use std::collections::HashSet;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use cap_std::fs::{Dir, OpenOptions};
use openclaw_node::read_beneath;
use openclaw_node::state::create_private_dir;
use serde_json::{Value, json};

use super::settings::Hook;
use super::{Event, globs};
use crate::app::App;
use crate::config::{Agent, Settings};
use crate::inbox::{Envelope, Origin};
use crate::schedule::{Purpose, Recipient, WakeMode, Work, user_zone, work};
use crate::store::{self, Tx};
use crate::untrusted::own_lines;
use crate::{delivery, random};

const BOOT: &str = "boot-md";
const EXTRA_FILES: &str = "bootstrap-extra-files";
const COMMAND_LOG: &str = "command-logger";
const SESSION_MEMORY: &str = "session-memory";
pub const NAMES: [&str; 4] = [BOOT, EXTRA_FILES, COMMAND_LOG, SESSION_MEMORY];

const BOOT_PROMPT: &str = "The supervisor has just started. Do what BOOT.md asks. Your reply goes to nobody, so use the \
`message` tool, with a channel and a target, for anything that a person should hear.";
const MAX_BOOT_BYTES: usize = 256 << 10;
const MAX_LOG_BYTES: u64 = 10 << 20;
const REMEMBERED_MESSAGES: u32 = 15;
/// Tool calls lie between the messages that are wanted.
const MAX_SCANNED_MESSAGES: u32 = 1000;
const BOOTSTRAP_NAMES: [&str; 8] =
    ["AGENTS.md", "CLAUDE.md", "SOUL.md", "TOOLS.md", "IDENTITY.md", "USER.md", "BOOTSTRAP.md", "MEMORY.md"];
const MAX_EXTRA_FILES: usize = 50;

/// For the list of hooks.
pub fn events(name: &str) -> Vec<String> {
    let events: &[&str] = match name {
        BOOT => &["gateway:startup"],
        COMMAND_LOG => &["command"],
        SESSION_MEMORY => &["session:new", "session:reset", "session:auto-reset"],
        _ => &["the system prompt"],
    };
    events.iter().map(|&event| event.to_owned()).collect()
}

pub fn hears(name: &str, kind: &str, action: &str) -> bool {
    matches!(
        (name, kind, action),
        (BOOT, "gateway", "startup")
            | (COMMAND_LOG, "command", _)
            | (SESSION_MEMORY, "session", "new" | "reset" | "auto-reset")
    )
}

pub async fn run(app: &Arc<App>, name: &str, hook: &Hook, event: &Event) -> Result<()> {
    match name {
        BOOT => boot(app).await,
        SESSION_MEMORY => remember(app, hook, event).await,
        COMMAND_LOG => {
            let (folder, event) = (app.settings().home.state.join("logs"), event.json.clone());
            tokio::task::spawn_blocking(move || log_command(&folder, &event)).await?
        }
        _ => Ok(()),
    }
}

async fn boot(app: &Arc<App>) -> Result<()> {
    let (settings, mut seen, mut result) = (app.settings(), HashSet::new(), Ok(()));
    let agents: Vec<_> = settings.agents.values().filter(|agent| seen.insert(agent.workspace.clone())).collect();
    for agent in agents {
        result = result.and(boot_agent(app, agent).await.with_context(|| format!("the BOOT.md of {}", agent.id)));
    }
    result
}

async fn boot_agent(app: &Arc<App>, agent: &Agent) -> Result<()> {
    let workspace = agent.workspace.clone();
    let text = tokio::task::spawn_blocking(move || read_beneath(&workspace, "BOOT.md", MAX_BOOT_BYTES)).await??;
    let text = text.unwrap_or_default().trim_start_matches('\u{feff}').trim().replace("\r\n", "\n");
    if text.is_empty() {
        return Ok(());
    }
    let (prefix, id) = (format!("boot:{}:", agent.id), random::short_id());
    let session = app.settings().session_key(Some(&format!("boot:{id}")), Some(&agent.id))?;
    let work = Work {
        run_id: format!("{prefix}{id}"),
        session,
        is_throwaway: true,
        purpose: Purpose::Event(Recipient::nobody()),
    };
    let origin = Origin::config().delegate(format!("hook:{BOOT}"), None, None).into();
    let (task_app, envelope) = (app.clone(), Envelope::new(origin, format!("{BOOT_PROMPT}\n\n# BOOT.md\n\n{text}")));
    // One that a crash cut off is taken up again, and stands for this start too.
    let begin = move |tx: &Tx| match store::schedule::count_work(tx, &prefix)? {
        0 => work::begin(&task_app, tx, &work, envelope, WakeMode::Now),
        _ => Ok(()),
    };
    app.store.run(begin).await
}

fn log_command(folder: &Path, event: &Value) -> Result<()> {
    create_private_dir(folder)?;
    let path = folder.join("commands.log");
    if path.metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
        std::fs::rename(&path, folder.join("commands.log.1"))?;
    }
    let line = json!({"timestamp": event["timestamp"], "action": event["action"], "sessionKey": event["sessionKey"],
        "senderId": event["from"], "source": event["context"]["commandSource"]});
    Ok(std::fs::File::options().create(true).append(true).open(path)?.write_all(format!("{line}\n").as_bytes())?)
}

/// Saves the end of the conversation that was just reset. What guests said never enters the owner's memory.
async fn remember(app: &Arc<App>, hook: &Hook, event: &Event) -> Result<()> {
    let (settings, (key, epoch)) =
        (app.settings(), event.session.clone().zip(event.epoch).context("no session ended")?);
    let Some(agent) = settings.agents.get(key.agent()).filter(|agent| agent.entry.node.is_none()) else {
        return Ok(());
    };
    let ended = key.clone();
    let messages = app.store.run(move |tx| store::hooks::ended_conversation(tx, &ended, epoch, MAX_SCANNED_MESSAGES));
    let wanted = hook.messages.map_or(REMEMBERED_MESSAGES, u32::from) as usize;
    let mut lines: Vec<_> = messages.await?.iter().filter_map(spoken).take(wanted).collect();
    if lines.is_empty() {
        return Ok(());
    }
    lines.reverse();
    let [at, reason] = [&event.json["timestamp"], &event.json["context"]["reason"]].map(Value::as_str);
    let at = chrono::DateTime::parse_from_rfc3339(at.unwrap_or_default())?.with_timezone(&user_zone(&settings));
    let text = format!(
        "# Conversation, ended {}\n\n- Session: {key}\n- Ended by: {}\n\n{}\n",
        at.format("%Y-%m-%d %H:%M %Z"),
        reason.unwrap_or_default(),
        lines.join("\n\n")
    );
    let (workspace, stem) = (agent.workspace.clone(), at.format("%Y-%m-%d-%H%M").to_string());
    tokio::task::spawn_blocking(move || save_memory(&workspace, &stem, &text)).await?
}

fn spoken(message: &Value) -> Option<String> {
    let blocks = message["content"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
    let text: Vec<_> = message["content"].as_str().into_iter().chain(blocks).collect();
    // What others wrote must not come back later as the owner's own notes.
    let text = Vec::from_iter(own_lines(text.iter().flat_map(|text| text.lines()))).join("\n");
    let text = delivery::without_silence(text.trim());
    (!text.is_empty()).then(|| format!("{}: {text}", message["role"].as_str().unwrap_or_default()))
}

/// Follows no link out of the workspace, as the agent may have made one.
fn save_memory(workspace: &Path, stem: &str, text: &str) -> Result<()> {
    let folder = Dir::open_ambient_dir(workspace, cap_std::ambient_authority())?;
    folder.create_dir_all("memory")?;
    for copy in 1..100 {
        let name = if copy == 1 { format!("memory/{stem}.md") } else { format!("memory/{stem}-{copy}.md") };
        match folder.open_with(&name, OpenOptions::new().write(true).create_new(true)) {
            Ok(mut file) => return Ok(file.write_all(text.as_bytes()).and_then(|()| file.sync_all())?),
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
            // It was saved just before a crash.
            Err(_) if read_beneath(workspace, &name, text.len() + 1).is_ok_and(|it| it.as_deref() == Some(text)) => {
                return Ok(());
            }
            Err(_) => {}
        }
    }
    anyhow::bail!("there are too many files named memory/{stem}")
}

/// Further files for the system prompt, relative to the workspace. Lists folders, so it blocks.
pub fn bootstrap_files(settings: &Settings, agent: &Agent) -> Vec<String> {
    let Some(hook) = settings.config.hooks.internal.get(EXTRA_FILES) else { return Vec::new() };
    let Ok(root) = Dir::open_ambient_dir(&agent.workspace, cap_std::ambient_authority()) else { return Vec::new() };
    let mut found = globs::find(&root, &hook.paths);
    // Those at the top are in the prompt already.
    found.retain(|path| path.iter().count() > 1 && BOOTSTRAP_NAMES.iter().any(|name| path.ends_with(name)));
    let names: indexmap::IndexSet<_> = found.iter().filter_map(|path| path.to_str().map(str::to_owned)).collect();
    names.into_iter().take(MAX_EXTRA_FILES).collect()
}
