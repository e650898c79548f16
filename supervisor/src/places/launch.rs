//! An agent's process on a node. Its streams and its model's traffic come over the link, so the key stays here.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use openclaw_backends::{ChildIo, Exit, LaunchError, Process};
use openclaw_node::service::wire::{self, Launch, Launched, Model, Pipe, PipeKind};
use openclaw_node::{AgentLaunch, ModelApi, ModelRoute, PROVIDER_KEYS};
use openclaw_protocol::mux::{Incoming, Stream};
use openclaw_protocol::session_key::SessionKey;
use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, WriteHalf, copy, duplex, split};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::remote::{self, Remote};
use crate::app::App;
use crate::models::KNOWN;
use crate::nodes::Connection;
use crate::{random, redact};

const START_DEADLINE: Duration = Duration::from_secs(120);
const STOP_DEADLINE: Duration = Duration::from_secs(15);
const IDLE_CHECK: Duration = Duration::from_millis(250);
const MAX_PIPES: usize = 128;

type Pipes = mpsc::Sender<(PipeKind, Stream)>;

/// By the id of the launch: its node, and where its pipes go.
#[derive(Default)]
pub(super) struct Launches(Mutex<HashMap<String, (String, Pipes)>>);

#[derive(Clone)]
pub struct RemoteModel {
    pub api: ModelApi,
    pub route: ModelRoute,
}

/// Dropping it closes the control stream, which ends the tree.
struct Tree {
    control: WriteHalf<Stream>,
    exit: Shared<BoxFuture<'static, Exit>>,
    _pipes: JoinSet<()>,
    /// Keeps the line to the host gate.
    _remote: Arc<Remote>,
}

pub(super) fn accept_pipe(app: Arc<App>, connection: Arc<Connection>, incoming: Incoming) {
    let Ok(Pipe { launch, kind }) = serde_json::from_value(incoming.header) else { return };
    if let Some((_, pipes)) = app.places.launches.0.lock().get(&launch).filter(|(node, _)| *node == connection.node) {
        // One that finds no room is closed.
        let _ = pipes.try_send((kind, incoming.stream));
    }
}

impl Remote {
    pub async fn launch(
        self: &Arc<Self>,
        launch: AgentLaunch,
        model: Option<RemoteModel>,
    ) -> Result<ChildIo, LaunchError> {
        let failure = match timeout(START_DEADLINE, self.start(launch, model)).await {
            Ok(Ok(child)) => return Ok(child),
            Ok(Err(error)) => format!("{error:#}"),
            Err(_) => format!("it did not start within {} s", START_DEADLINE.as_secs()),
        };
        Err(LaunchError::Other(redact::text(&remote::refusal(&self.node, &failure)).into_owned()))
    }

    async fn start(self: &Arc<Self>, launch: AgentLaunch, model: Option<RemoteModel>) -> Result<ChildIo> {
        let stand_in = model.as_ref().map(|model| model.route.key());
        for (name, value) in launch.env.iter().filter(|(name, _)| holds_a_key(name)) {
            let is_harmless = value.is_empty() || Some(value.as_str()) == stand_in;
            ensure!(
                is_harmless,
                "{name} in the backend's `env` would put a key on the node; give it under models.providers"
            );
        }
        let (app, id, program) = (&self.app, random::token(), launch.program.clone());
        let (sender, pipes) = mpsc::channel(MAX_PIPES);
        let ((give_stdio, stdio), (give_errors, errors)) = (oneshot::channel(), oneshot::channel());
        let mut serving = JoinSet::new();
        let route = model.as_ref().map(|model| model.route.clone());
        serving.spawn(serve_pipes(app.clone(), pipes, [Some(give_stdio), Some(give_errors)], route));
        {
            let mut launches = app.places.launches.0.lock();
            launches.retain(|_, (_, pipes)| !pipes.is_closed());
            launches.insert(id.clone(), (self.node.id.clone(), sender));
        }
        let connection = remote::connection(app, &self.node).await?;
        let mut control = connection.open(wire::LAUNCH, serde_json::json!({}))?;
        serving.spawn(make_way(app.clone(), connection, self.session.clone()));
        let route = model.as_ref().map(|model| Model { api: model.api, key: model.route.key().to_owned() });
        wire::send(&mut control, &Launch { cell: self.order.clone(), launch, id, model: route }).await?;
        match wire::receive(&mut control).await? {
            Launched::Running => {}
            Launched::NotFound => {
                bail!("no program `{program}` was found; install it there, on the node's PATH")
            }
            Launched::Failed(problem) => bail!(problem),
        }
        let (stdio, errors) = (stdio.await?, errors.await?);
        let ((stdout, stdin), (mut reports, control)) = (split(stdio), split(control));
        let exit = async move {
            let exit = wire::receive::<wire::Exit>(&mut reports).await.ok();
            exit.and_then(|exit| exit.code.map(Exit::Code).or(exit.signal.map(Exit::Signal))).unwrap_or(Exit::Unknown)
        };
        let tree = Tree { control, exit: exit.boxed().shared(), _pipes: serving, _remote: self.clone() };
        let stderr = Box::new(self.noting_loss(errors));
        Ok(ChildIo { stdin: Box::new(stdin), stdout: Box::new(stdout), stderr, process: Box::new(tree) })
    }

    /// A failed turn shows the end of stderr, so that is where a lost link is told.
    fn noting_loss(&self, mut errors: Stream) -> tokio::io::DuplexStream {
        let (near, mut far) = duplex(8 * 1024);
        let note = format!("\nThe link to the node {} was lost, which ends an agent there.\n", self.node.name);
        self.app.spawn(async move {
            if copy(&mut errors, &mut far).await.is_err() {
                let _ = far.write_all(note.as_bytes()).await;
            }
        });
        near
    }
}

fn holds_a_key(variable: &str) -> bool {
    PROVIDER_KEYS.contains(&variable) || KNOWN.iter().any(|provider| provider.key_variables.contains(&variable))
}

/// A node that is about to stop waits for its agents, so this one is ended as soon as it is idle.
async fn make_way(app: Arc<App>, connection: Arc<Connection>, session: SessionKey) {
    connection.draining().await;
    loop {
        app.pool.evict(&session);
        tokio::time::sleep(IDLE_CHECK).await;
    }
}

async fn serve_pipes(
    app: Arc<App>,
    mut pipes: mpsc::Receiver<(PipeKind, Stream)>,
    [mut stdio, mut errors]: [Option<oneshot::Sender<Stream>>; 2],
    route: Option<ModelRoute>,
) {
    let mut connections = JoinSet::new();
    while let Some((kind, stream)) = pipes.recv().await {
        while connections.try_join_next().is_some() {}
        match (kind, route.clone().filter(|_| connections.len() < MAX_PIPES)) {
            (PipeKind::Stdio, _) => drop(stdio.take().map(|waiting| waiting.send(stream))),
            (PipeKind::Stderr, _) => drop(errors.take().map(|waiting| waiting.send(stream))),
            (PipeKind::Model, Some(route)) => {
                let machine = app.machine.clone();
                connections.spawn(async move { machine.serve_model(&route, stream).await });
            }
            (PipeKind::Model, None) => {}
        }
    }
}

impl Process for Tree {
    fn wait(&mut self) -> BoxFuture<'_, Exit> {
        Box::pin(self.exit.clone())
    }

    fn stop(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            // A link that is lost has ended the tree already, or does when the node notices.
            let _ = self.control.shutdown().await;
            let _ = timeout(STOP_DEADLINE, self.exit.clone()).await;
        })
    }
}
