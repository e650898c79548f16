//! A hook that is a program. It runs confined, reads the event on stdin, and answers with its exit status.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use openclaw_node::{AgentLaunch, CellNetwork, CellSpec, Child, SandboxSettings, head_and_tail};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::Event;
use super::settings::Hook;
use crate::agents::cell_spec;
use crate::app::App;
use crate::inbox::Profile;

const DEFAULT_TIMEOUT_SECONDS: u32 = 30;
const MAX_OUTPUT_BYTES: u64 = 16 << 10;
const MAX_REASON_CHARS: usize = 1000;

pub async fn run(app: &Arc<App>, name: &str, hook: &Hook, command: &str, event: &Event) -> Result<()> {
    let limit = Duration::from_secs(hook.timeout_seconds.map_or(DEFAULT_TIMEOUT_SECONDS, u32::from).into());
    let ran =
        tokio::time::timeout(limit, async { converse(launch(app, name, hook, command, event).await?, event).await });
    ran.await.ok().with_context(|| format!("it did not end within {} s (timeoutSeconds)", limit.as_secs()))?
}

/// It gets the agent's workspace and sandbox, but a home of its own, where the agent cannot plant anything.
async fn launch(app: &Arc<App>, name: &str, hook: &Hook, command: &str, event: &Event) -> Result<Child> {
    let settings = app.settings();
    let id = hook.agent_id.as_deref().or(event.session.as_ref().map(|session| session.agent()));
    let agent = id.map_or(Ok(settings.default_agent()), |id| settings.agent(id))?;
    let folder = settings.home.state.join("agents").join(&agent.id).join("hooks");
    let folder = folder.join(hex::encode(&Sha256::digest(name)[..8]));
    let spec = CellSpec {
        workspace: if agent.entry.node.is_some() { folder.join("scratch") } else { agent.workspace.clone() },
        home: folder.join("home"),
        state: folder.join("state"),
        temp: folder.join("tmp"),
        lane_lock: None,
        settings: SandboxSettings { ports: Vec::new(), ..SandboxSettings::merged(&agent.sandbox, &hook.sandbox) },
        main_session: true,
        ..cell_spec(&settings, agent, &Profile::Owner, "hook", CellNetwork::Listed)
    };
    let machine = app.machine.clone();
    let cell = tokio::task::spawn_blocking(move || machine.cell(spec)).await??;

    let path =
        if command.contains('/') { Some(settings.home.resolve(command)) } else { app.machine.find_program(command) };
    let path = path.with_context(|| format!("there is no program {command}"))?;
    if event.json["action"] == "before-tool" {
        let (resolver, arguments) = (cell.resolver(), hook.args.iter().map(|argument| cell.absolute(argument)));
        for file in arguments.filter(|file| file.is_file()).chain([path.clone()]) {
            let folder = file.parent().and_then(|folder| resolver.canonical(folder));
            let is_open =
                [resolver.canonical(&file), folder].iter().flatten().any(|real| resolver.is_agent_writable(real));
            ensure!(!is_open, "the agent could rewrite {}; keep it outside the workspace", file.display());
        }
    }
    let program = path.to_string_lossy().into_owned();
    // The one part of the state folder that a hook may read, and that no agent can reach.
    let read = Some(settings.home.state.join("hooks")).filter(|folder| folder.is_dir()).into_iter().collect();
    Ok(cell
        .launch(AgentLaunch { program, args: hook.args.clone(), env: hook.env.clone(), read, ..AgentLaunch::default() })
        .await?)
}

async fn converse(Child { mut stdin, stdout, stderr, process }: Child, event: &Event) -> Result<()> {
    // It need not read its input.
    let tell = async move { drop(stdin.write_all(format!("{}\n", event.json).as_bytes()).await) };
    let ((), said, complained, ending) = tokio::join!(tell, beginning(stdout), beginning(stderr), process.wait());
    match [said.trim(), complained.trim()].into_iter().find(|text| !text.is_empty()) {
        _ if ending.status.success() => Ok(()),
        Some(text) => bail!("{}", head_and_tail(text, MAX_REASON_CHARS)),
        None => bail!("it ended with {}", ending.status),
    }
}

async fn beginning(mut stream: impl AsyncRead + Unpin) -> String {
    let mut kept = Vec::new();
    let _ = (&mut stream).take(MAX_OUTPUT_BYTES).read_to_end(&mut kept).await;
    let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
    String::from_utf8_lossy(&kept).into_owned()
}
