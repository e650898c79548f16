//! `sessions`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use openclaw_protocol::client::Client;
use serde_json::{Value, json};

use super::output::{Output, local_time, table, text};
use super::progress;

#[derive(clap::Subcommand)]
pub enum Action {
    /// List sessions, the latest first (the default)
    List {
        /// Only this agent's
        #[arg(long)]
        agent: Option<String>,
    },
    /// Write a session's whole transcript as OpenClaw's JSONL
    Export {
        /// A session's key or name
        #[arg(default_value = "main")]
        key: String,
        /// A file, in place of standard output
        #[arg(long, short)]
        output: Option<PathBuf>,
    },
    /// Start a fresh conversation in a session
    Reset {
        /// A session's key or name
        key: String,
    },
    /// Move a session's transcript to the archive, and forget the session
    Delete {
        /// A session's key or name
        key: String,
    },
}

pub async fn run(mut client: Client, action: Option<Action>, out: Output) -> Result<()> {
    match action.unwrap_or(Action::List { agent: None }) {
        Action::List { agent } => list(client, agent, out).await?,
        Action::Export { key, output: None } => export(client, &key, None).await?,
        Action::Export { key, output } => progress::during("Exporting", export(client, &key, output)).await?,
        Action::Reset { key } => {
            let reset = client.call("sessions.reset", json!({"key": key})).await?;
            out.show(&reset, || format!("{} starts afresh.", text(&reset["key"])));
        }
        Action::Delete { key } => {
            let deleted = client.call("sessions.delete", json!({"key": key})).await?;
            out.show(&deleted, || format!("Archived as {}.", text(&deleted["archived"])));
        }
    }
    Ok(())
}

async fn list(mut client: Client, agent: Option<String>, out: Output) -> Result<()> {
    let mut sessions = Vec::new();
    loop {
        let page =
            client.call("sessions.list", json!({"agentId": agent, "offset": sessions.len(), "limit": 500})).await?;
        sessions.extend(page["sessions"].as_array().into_iter().flatten().cloned());
        if page["hasMore"] != true {
            break;
        }
    }
    let row = |session: &Value| {
        let state = if session["hasActiveRun"] == true { "running" } else { "idle" };
        let model = format!("{}/{}", text(&session["modelProvider"]), text(&session["model"]));
        [
            text(&session["key"]),
            local_time(&session["updatedAt"]),
            state.to_owned(),
            model,
            text(&session["totalTokens"]),
        ]
    };
    let listing = json!({"count": sessions.len(), "sessions": sessions});
    out.show(&listing, || {
        table(
            &listing["sessions"],
            "There are no sessions yet.",
            ["SESSION", "UPDATED", "STATE", "MODEL", "TOKENS"],
            row,
        )
    });
    Ok(())
}

async fn export(mut client: Client, key: &str, output: Option<PathBuf>) -> Result<()> {
    let mut page = client.call("sessions.export", json!({"key": key})).await?;
    let mut sink: Box<dyn Write + Send> = match output {
        Some(path) => {
            let private = File::options().write(true).create(true).truncate(true).mode(0o600).open(&path);
            Box::new(private.with_context(|| format!("cannot write {}", path.display()))?)
        }
        None => Box::new(std::io::stdout()),
    };
    loop {
        match sink.write_all(page["jsonl"].as_str().unwrap_or_default().as_bytes()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
            written => written?,
        }
        if page["next"].is_null() {
            return Ok(sink.flush()?);
        }
        page = client.call("sessions.export", json!({"key": key, "after": page["next"]})).await?;
    }
}
