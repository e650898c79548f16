//! The one way in which a plugin runs: under a keeper, in a sandbox that opens what its manifest names and no more.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use openclaw_channels::plugin::{Peer, Request};
use openclaw_channels::{Error, ErrorKind};
use openclaw_node::{AgentLaunch, Cell, CellSpec, Machine};
use openclaw_policies::display::escape_bounded;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::schema::Schema;
use super::{Plugin, entry_path};
use crate::agents::service_cell_spec;
use crate::config::{KeyPath, Settings};
use crate::redact;

const MAX_LOG_LINE_BYTES: u64 = 1 << 20;
/// So that no plugin can fill the disk, or crowd the rest out of the log.
const LOG_LINES_A_MINUTE: usize = 300;
/// For a process whose pipes have closed to say why.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// What one process of a plugin is for.
pub struct Job<'a> {
    /// For the log.
    pub name: String,
    pub config: Value,
    pub schema: &'a Schema,
    /// Where `config` is written, and where another program can be named.
    pub config_path: KeyPath,
    /// It starts there, and keeps its files there.
    pub state_dir: PathBuf,
    /// Holds its home and its temporary files.
    pub folder: PathBuf,
    /// It gets none of the paths and hosts that it asks for.
    pub is_sealed: bool,
}

/// Dropping it ends the whole tree.
pub struct Process {
    tree: openclaw_node::Process,
    cell: Cell,
    /// Resolves to the last line of its stderr.
    log: JoinHandle<String>,
}

pub struct Started {
    pub process: Process,
    pub peer: Peer,
    pub requests: mpsc::Receiver<Request>,
    /// The job's, with the paths in them as the plugin must see them.
    pub config: Value,
    pub state_dir: PathBuf,
}

pub async fn start(
    settings: &Settings,
    machine: &Machine,
    plugin: &Plugin,
    mut job: Job<'_>,
) -> Result<Started, Error> {
    if let Some(why) = settings.unusable(&entry_path(plugin.id())) {
        return Err(Error::permanent(why));
    }
    let wrong = |fault| Error::permanent(format_args!("{}: {fault}", job.config_path));
    job.schema.check_settings(&job.config).map_err(wrong)?;
    let (spec, launch) = confine(settings, plugin, &mut job);
    let machine = machine.clone();
    let cell = tokio::task::spawn_blocking(move || machine.cell(spec)).await.map_err(Error::passing)?;
    let cell = cell.map_err(Error::permanent)?;
    let child = cell.launch(launch).await.map_err(|error| match (error, &plugin.folder) {
        (openclaw_node::Error::ProgramNotFound(name), None) => Error::permanent(format_args!(
            "cannot find the plugin {name}; install it, or set channels.{}.plugin.command",
            plugin.id()
        )),
        (openclaw_node::Error::ProgramNotFound(name), Some(_)) => {
            Error::permanent(format_args!("cannot find the program {name}, which the plugin needs; install it"))
        }
        (error, _) => Error::permanent(error),
    })?;
    let (peer, requests) = Peer::start(child.stdout, child.stdin);
    let state_dir = cell.workspace().to_owned();
    let process = Process { tree: child.process, cell, log: tokio::spawn(log(job.name, child.stderr)) };
    Ok(Started { process, peer, requests, config: job.config, state_dir })
}

fn confine(settings: &Settings, plugin: &Plugin, job: &mut Job) -> (CellSpec, AgentLaunch) {
    let Plugin { manifest, entry, folder, .. } = plugin;
    let (needs, granted) = (&manifest.sandbox, &entry.sandbox);
    let mut paths = |fixed: [&[String]; 2], keys: &[String]| -> Vec<PathBuf> {
        let mut paths: Vec<_> = fixed.concat().iter().map(|path| settings.home.resolve(path)).collect();
        each_text(&mut job.config, keys, |text| {
            // The plugin's own home is another.
            let path = settings.home.resolve(text.trim());
            *text = path.to_string_lossy().into_owned();
            paths.push(path);
        });
        paths
    };
    let mut read = paths([&needs.read, &granted.read], &needs.read_from);
    let mut write = paths([&needs.write, &granted.write], &needs.write_from);
    let mut hosts = [&needs.hosts[..], &granted.hosts].concat();
    each_text(&mut job.config, &needs.hosts_from, |text| hosts.push(host_of(text).unwrap_or(text.trim().to_owned())));
    if job.is_sealed {
        (read, write, hosts) = Default::default();
    }

    let mut spec =
        service_cell_spec(settings, format!("the {} plugin", manifest.id), job.state_dir.clone(), &job.folder);
    (spec.settings.read, spec.settings.write, spec.read) = (read, write, folder.iter().cloned().collect());
    let own_file = |word: &str| Some(folder.as_ref()?.join(word.strip_prefix("./")?));
    let text = |path: PathBuf| path.to_string_lossy().into_owned();
    let launch = AgentLaunch {
        program: text(own_file(&manifest.command).unwrap_or_else(|| program(settings, &manifest.command))),
        args: manifest.args.iter().map(|word| own_file(word).map_or_else(|| word.clone(), text)).collect(),
        env: manifest.env.clone().into_iter().chain(entry.env.clone()).collect(),
        hosts,
        ..AgentLaunch::default()
    };
    (spec, launch)
}

/// Visits the text at each of the dotted `keys`, or the texts in a list there.
fn each_text(config: &mut Value, keys: &[String], mut visit: impl FnMut(&mut String)) {
    for key in keys {
        let values = match KeyPath::dotted(key).find(config) {
            Some(Value::Array(items)) => items.as_mut_slice(),
            Some(value) => std::slice::from_mut(value),
            None => continue,
        };
        for value in values {
            // A blank path would stand for the config's folder.
            if let Value::String(text) = value
                && !text.trim().is_empty()
            {
                visit(text);
            }
        }
    }
}

/// A bare name is looked for beside our own program, and then on `PATH`.
fn program(settings: &Settings, command: &str) -> PathBuf {
    let beside = || std::env::current_exe().ok().map(|own| own.with_file_name(command)).filter(|path| path.is_file());
    if command.contains('/') { settings.home.resolve(command) } else { beside().unwrap_or(Path::new(command).into()) }
}

pub fn host_of(text: &str) -> Option<String> {
    let url = url::Url::parse(text).ok()?;
    Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?))
}

async fn log(name: String, stderr: pipe::Receiver) -> String {
    let (mut stderr, mut line, mut last) = (BufReader::new(stderr), Vec::new(), String::new());
    let (mut since, mut lines) = (Instant::now(), 0);
    while let Ok(1..) = (&mut stderr).take(MAX_LOG_LINE_BYTES).read_until(b'\n', &mut line).await {
        if since.elapsed() >= Duration::from_secs(60) {
            (since, lines) = (Instant::now(), 0);
        }
        lines += 1;
        if lines <= LOG_LINES_A_MINUTE {
            last = escape_bounded(&redact::text(String::from_utf8_lossy(&line).trim_end()), 500);
            tracing::info!("{name}: {last}");
        } else if lines == LOG_LINES_A_MINUTE + 1 {
            last.clear();
            tracing::warn!("{name}: the rest of this minute's stderr is left out, after {LOG_LINES_A_MINUTE} lines");
        }
        line.clear();
    }
    last
}

impl Process {
    pub async fn ended(&self) {
        self.tree.wait().await;
    }

    /// Ends the process. The error then says how, if it had ended by itself, and which connections it was refused.
    pub async fn explain(self, mut error: Error) -> Error {
        if error.kind == ErrorKind::Passing
            && let Ok(ending) = timeout(LAST_WORDS, self.tree.wait()).await
        {
            let last = timeout(LAST_WORDS, self.log).await.ok().and_then(Result::ok).unwrap_or_default();
            error.message = format!("{error}; the plugin ended ({}) {last}", ending.status).trim_end().into();
        }
        self.tree.stop().await;
        error.message.extend(self.cell.explain("").iter().take(1).map(|refusal| format!(". Its sandbox: {refusal}")));
        error
    }
}
