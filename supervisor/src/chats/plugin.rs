//! A channel that is a program of its own. It is confined like an agent, and reaches only its platform.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use openclaw_channels::config::{Account, PluginSettings};
use openclaw_channels::plugin::Plugin;
use openclaw_channels::{Action, Capabilities, Channel, Done, Error, ErrorKind, Inbox, async_trait};
use openclaw_node::{AgentLaunch, CellNetwork, CellSpec, Process, SandboxSettings};
use openclaw_policies::display::escape_bounded;
use parking_lot::Mutex;
use tokio::net::unix::pipe;
use tokio::task::JoinHandle;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use crate::app::App;
use crate::config::Settings;
use crate::redact;

const MAX_LOG_LINE_BYTES: usize = 1 << 20;
/// For a process whose pipes have closed to say why.
const LAST_WORDS: Duration = Duration::from_secs(1);

struct Running {
    plugin: Plugin,
    /// `listen` takes it, so that the process ends when that does.
    child: Mutex<Option<Child>>,
}

struct Child {
    process: Process,
    /// Resolves to the last line of its stderr.
    log: JoinHandle<String>,
}

pub async fn start(app: &App, account: &Account, settings: &PluginSettings) -> Result<Arc<dyn Channel>, Error> {
    let (config, machine) = (app.settings(), app.machine.clone());
    let spec = cell_spec(&config, account, settings);
    let cell = tokio::task::spawn_blocking(move || machine.cell(spec))
        .await
        .map_err(Error::passing)?
        .map_err(Error::permanent)?;
    let urls = account.setup.config.as_object().into_iter().flatten().filter_map(|(_, value)| host_of(value.as_str()?));
    let launch = AgentLaunch {
        program: program(&config, &settings.command),
        args: settings.args.clone(),
        env: settings.env.clone(),
        hosts: urls.chain(settings.hosts.iter().cloned()).collect(),
        ..AgentLaunch::default()
    };
    let child = cell.launch(launch).await.map_err(|error| match error {
        openclaw_node::Error::ProgramNotFound(name) => Error::permanent(format_args!(
            "cannot find the plugin {name}; install it, or set channels.{}.plugin.command",
            account.channel
        )),
        error => Error::permanent(error),
    })?;

    let mut setup = account.setup.clone();
    setup.state_dir = cell.workspace().to_owned();
    let running = Child { process: child.process, log: tokio::spawn(log(format!("{account:?}"), child.stderr)) };
    match Plugin::connect(child.stdout, child.stdin, &mut setup).await {
        Ok(plugin) => {
            setup.unknown.iter().for_each(|key| tracing::warn!("{account:?}: {key}: not supported, and ignored"));
            Ok(Arc::new(Running { plugin, child: Mutex::new(Some(running)) }))
        }
        Err(error) => Err(running.explain(error).await),
    }
}

fn cell_spec(config: &Settings, account: &Account, settings: &PluginSettings) -> CellSpec {
    let folder = config.home.state.join("plugins").join(&account.channel).join(&account.setup.account);
    // What the owner accepted about this machine's kernel holds here too, and nothing that they opened for agents.
    let SandboxSettings { allow_unconfined, network_fallback, ceiling, .. } = config.config.agents.defaults.sandbox;
    let read = settings.read.iter().map(|path| config.home.resolve(path)).collect();
    CellSpec {
        name: format!("the {} plugin", account.channel),
        workspace: account.setup.state_dir.clone(),
        home: folder.join("home"),
        state: folder.join("state"),
        temp: folder.join("tmp"),
        lane_lock: Some(folder.join("lock")),
        settings: SandboxSettings { read, allow_unconfined, network_fallback, ceiling, ..SandboxSettings::default() },
        main_session: false,
        read: Vec::new(),
        other_workspaces: config.agents.values().map(|agent| agent.workspace.clone()).collect(),
        path_prepend: Vec::new(),
        network: CellNetwork::Listed,
    }
}

/// A bare name is looked for beside our own program, and then on `PATH`.
fn program(config: &Settings, command: &str) -> String {
    let beside = || std::env::current_exe().ok().map(|own| own.with_file_name(command)).filter(|path| path.is_file());
    let path =
        if command.contains('/') { config.home.resolve(command) } else { beside().unwrap_or(PathBuf::from(command)) };
    path.to_string_lossy().into_owned()
}

fn host_of(text: &str) -> Option<String> {
    let url = url::Url::parse(text).ok()?;
    Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?))
}

async fn log(name: String, stderr: pipe::Receiver) -> String {
    let mut lines =
        FramedRead::new(stderr, AnyDelimiterCodec::new_with_max_length(vec![b'\n'], Vec::new(), MAX_LOG_LINE_BYTES));
    let mut last = String::new();
    while let Some(Ok(line)) = lines.next().await {
        last = escape_bounded(&redact::text(&String::from_utf8_lossy(&line)), 500);
        tracing::info!("{name}: {last}");
    }
    last
}

impl Child {
    /// Ends the process. If it had ended by itself, the error says how.
    async fn explain(self, mut error: Error) -> Error {
        if error.kind == ErrorKind::Passing
            && let Ok(ending) = tokio::time::timeout(LAST_WORDS, self.process.wait()).await
        {
            let last = tokio::time::timeout(LAST_WORDS, self.log).await.ok().and_then(Result::ok).unwrap_or_default();
            error.message = format!("the plugin ended ({}) {last}", ending.status).trim_end().into();
        }
        self.process.stop().await;
        error
    }
}

#[async_trait]
impl Channel for Running {
    fn capabilities(&self) -> Capabilities {
        self.plugin.capabilities()
    }

    async fn listen(&self, cursor: Option<String>, inbox: Arc<dyn Inbox>) -> Error {
        let Some(child) = self.child.lock().take() else { return Error::passing("the plugin has ended") };
        child.explain(self.plugin.listen(cursor, inbox).await).await
    }

    async fn perform(&self, action: Action) -> Result<Done, Error> {
        self.plugin.perform(action).await
    }
}
