//! A stdio server, under a keeper and in a sandbox of its own. No agent can see its variables or its home.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, ensure};
use openclaw_node::{AgentLaunch, Cell, CellNetwork, CellSpec, Machine, SandboxSettings, WorkspaceAccess};
use parking_lot::Mutex;
use rmcp::RoleClient;
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use sha2::{Digest, Sha256};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;

use super::link::MAX_MESSAGE_BYTES;
use super::{Spec, catalog};
use crate::app::App;
use crate::config::Settings;

const STDERR_KEPT: usize = 2000;
/// How long its exit may trail the end of its output.
const LINGER: Duration = Duration::from_secs(1);
const FLOOD_WINDOW: Duration = Duration::from_secs(60);
const FLOOD_LINES: usize = 100_000;
const FLOOD_BYTES: usize = 512 << 20;

/// Programs that fetch the server before they run it, and where from.
const RUNNERS: [(&[&str], &[&str]); 2] =
    [(&["npx", "pnpx", "bunx"], &["*.npmjs.org"]), (&["uvx", "pipx"], &["pypi.org", "*.pythonhosted.org"])];

pub(super) struct Process {
    tree: openclaw_node::Process,
    cell: Cell,
    stderr: Arc<Mutex<Vec<u8>>>,
    stderr_ended: CancellationToken,
    flooded: CancellationToken,
}

impl Process {
    pub async fn start(app: &Arc<App>, spec: &Spec) -> Result<(Self, impl Transport<RoleClient> + use<>)> {
        let (settings, machine, entry) = (app.settings(), app.machine.clone(), &spec.entry);
        let command = entry.command.as_deref().unwrap_or_default().trim();
        let path = |text: &str| settings.home.resolve(text).to_string_lossy().into_owned();
        let runner =
            RUNNERS.iter().find(|(names, _)| names.iter().any(|name| command.rsplit('/').next() == Some(name)));
        let launch = AgentLaunch {
            program: command.to_owned(),
            // Its own home is another.
            args: entry.args.iter().map(|arg| if arg.starts_with("~/") { path(arg) } else { arg.clone() }).collect(),
            env: entry.env.iter().map(|(name, value)| (name.clone(), value.expose().to_owned())).collect(),
            hosts: runner.into_iter().flat_map(|(_, hosts)| hosts.iter().map(|host| (*host).to_owned())).collect(),
            ..AgentLaunch::default()
        };
        let (spec, args) = (spec.clone(), launch.args.clone());
        let cell = tokio::task::spawn_blocking(move || make_cell(&machine, &settings, &spec, &args)).await??;
        let mut child = cell.launch(launch).await.map_err(|error| match error {
            openclaw_node::Error::ProgramNotFound(_) if command.contains(' ') => {
                anyhow!("its command {command:?} was not found. Arguments belong in args")
            }
            openclaw_node::Error::ProgramNotFound(_) => anyhow!("its command {command:?} was not found"),
            error => error.into(),
        })?;

        let (stderr, stderr_ended) = (Arc::new(Mutex::new(Vec::new())), CancellationToken::new());
        let (tail, reading) = (stderr.clone(), stderr_ended.clone().drop_guard());
        app.spawn(async move {
            let (mut chunk, _reading) = ([0; 2048], reading);
            while let Ok(length @ 1..) = child.stderr.read(&mut chunk).await {
                let mut tail = tail.lock();
                let excess = (tail.len() + length).saturating_sub(STDERR_KEPT);
                tail.extend_from_slice(&chunk[..length]);
                tail.drain(..excess);
            }
        });
        let flooded = CancellationToken::new();
        let stdout = InspectReader::new(child.stdout, meter(flooded.clone()));
        let pipes = AsyncRwTransport::new_client(stdout, child.stdin).with_max_line_length(MAX_MESSAGE_BYTES);
        Ok((Self { tree: child.process, cell, stderr, stderr_ended, flooded }, pipes))
    }

    pub async fn flooded(&self) -> Error {
        self.flooded.cancelled().await;
        anyhow!("it printed more than 100,000 lines or 512 MiB within a minute")
    }

    /// Ends it, and adds to `error` what it last said and what the sandbox stopped.
    pub async fn explain(&self, error: Error) -> Error {
        let mut text = match timeout(LINGER, self.tree.wait()).await {
            Ok(ending) if !ending.status.success() => format!("{error:#} ({})", ending.status),
            _ => format!("{error:#}"),
        };
        self.tree.stop().await;
        timeout(LINGER, self.stderr_ended.cancelled()).await.ok();
        let said = String::from_utf8_lossy(&self.stderr.lock()).trim().to_owned();
        if !said.is_empty() {
            text += &format!(". Its last error output:\n{said}");
        }
        for refusal in self.cell.explain("") {
            text += &format!("\nIts sandbox: {refusal}");
        }
        // The cell's own advice is for an agent, and names tools that a server does not have.
        if !self.cell.explain(&said).is_empty() {
            text += "\nThe sandbox may have stopped it. Its entry in mcp.servers takes sandbox.read, .write, .hosts \
                and .workspaceAccess.";
        }
        anyhow!(text)
    }
}

fn meter(flooded: CancellationToken) -> impl FnMut(&[u8]) + Send + Unpin {
    let (mut since, mut lines, mut bytes) = (Instant::now(), 0, 0);
    move |chunk: &[u8]| {
        if since.elapsed() > FLOOD_WINDOW {
            (since, lines, bytes) = (Instant::now(), 0, 0);
        }
        lines += chunk.iter().filter(|byte| **byte == b'\n').count();
        bytes += chunk.len();
        if lines > FLOOD_LINES || bytes > FLOOD_BYTES {
            flooded.cancel();
        }
    }
}

/// Blocks.
fn make_cell(machine: &Machine, settings: &Settings, spec: &Spec, args: &[String]) -> Result<Cell> {
    let cell_spec = cell_spec(settings, spec, args);
    let Some(cwd) = spec.entry.cwd.as_ref().filter(|_| spec.workspace.is_none()) else {
        return Ok(machine.cell(cell_spec)?);
    };
    // The cell would make it.
    ensure!(cell_spec.workspace.is_dir(), "its cwd {cwd:?} is not a folder");
    machine.cell(cell_spec).with_context(|| format!("its sandbox cannot be made around the cwd {cwd:?}"))
}

fn cell_spec(settings: &Settings, spec: &Spec, args: &[String]) -> CellSpec {
    let identity = Sha256::digest(format!("{:?}", (&spec.name, spec.is_configured, &spec.workspace)));
    let name = format!("{}-{}", catalog::prefix(&spec.name), hex::encode(&identity[..6]));
    let folder = settings.home.state.join("mcp").join(name);
    let own = || spec.entry.cwd.as_deref().map_or_else(|| folder.join("work"), |cwd| settings.home.resolve(cwd));
    let workspace = spec.workspace.clone().unwrap_or_else(own);
    let other_workspaces: Vec<_> = settings.agents.values().map(|agent| agent.workspace.clone()).collect();

    let closed = [&settings.files[..], &other_workspaces, std::slice::from_ref(&settings.home.state)].concat();
    let is_open = |path: &Path| {
        let overlaps = |closed: &PathBuf| closed.starts_with(path) || path.starts_with(closed);
        !closed.iter().any(overlaps) && !settings.home.user.starts_with(path)
    };
    let named = args.iter().map(Path::new).filter(|path| path.is_absolute() && path.exists());
    let named =
        named.filter_map(|path| [package_of(path), Some(path)].into_iter().flatten().find(|path| is_open(path)));
    let access = spec.sandbox.workspace_access.filter(|_| spec.workspace.is_some());
    let sandbox = SandboxSettings {
        read: spec.sandbox.read.iter().cloned().chain(named.map(Path::to_owned)).collect(),
        mode: None,
        workspace_access: access.or(Some(WorkspaceAccess::Rw)),
        ..spec.sandbox.clone()
    };
    CellSpec {
        name: format!("the MCP server {}", spec.name),
        workspace,
        home: folder.join("home"),
        state: folder.join("state"),
        temp: folder.join("tmp"),
        lane_lock: None,
        settings: sandbox,
        main_session: false,
        read: Vec::new(),
        other_workspaces,
        path_prepend: Vec::new(),
        network: CellNetwork::Listed,
    }
}

/// The folder that holds a script and what it imports.
fn package_of(file: &Path) -> Option<&Path> {
    let kind = file.extension()?.to_str()?;
    let manifest = match kind {
        "js" | "mjs" | "cjs" | "ts" => "package.json",
        "py" => "pyproject.toml",
        _ => return None,
    };
    let installed = file.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
    installed.or_else(|| file.ancestors().skip(1).take(3).find(|folder| folder.join(manifest).is_file()))
}
