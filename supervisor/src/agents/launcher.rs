//! Gives a backend its children: inside the session's cell, with a stand-in for the provider's key.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use openclaw_backends::{Api, ChildIo, ChildSpec, Endpoint, Exit, Fresh, LaunchError, Launcher, Process};
use openclaw_node::service::wire::MODEL_ORIGIN;
use openclaw_node::{AgentLaunch, Error, ModelAccess, ModelApi, ModelRoute, Upstream};
use std::os::unix::process::ExitStatusExt;

use crate::places::{Place, RemoteModel};
use crate::redact;

pub struct CellLauncher {
    place: Place,
    /// Whichever fits the place.
    model: Option<ModelAccess>,
    remote_model: Option<RemoteModel>,
}

impl CellLauncher {
    /// Also returns the endpoint as the child must see it: our proxy, and no real secret.
    pub fn new(place: Place, real: Option<&Endpoint>) -> anyhow::Result<(Self, Option<Endpoint>)> {
        let mut launcher = Self { place, model: None, remote_model: None };
        let Some(real) = real else { return Ok((launcher, None)) };
        let api = match real.api {
            Api::AnthropicMessages => ModelApi::Anthropic,
            Api::GoogleGenerativeAi => ModelApi::Gemini,
            _ => ModelApi::OpenAi,
        };
        let headers = real.headers.iter().map(|(name, value)| (name.as_str(), value.expose()));
        let upstream = Upstream::new(api, &real.base_url, real.key.as_ref().map(|key| key.expose()), headers)?;
        let (base_url, key) = match &launcher.place {
            Place::Here(cell) => {
                let model = launcher.model.insert(cell.model_access(upstream)?);
                (model.base_url.clone(), model.key.clone())
            }
            Place::Node(_) => {
                let model = launcher.remote_model.insert(RemoteModel { api, route: ModelRoute::new(upstream)? });
                (format!("{MODEL_ORIGIN}{}", api.base_path()), model.route.key().to_owned())
            }
        };
        Ok((launcher, Some(Endpoint { base_url, key: Some(key.into()), headers: Default::default(), ..real.clone() })))
    }
}

impl Launcher for CellLauncher {
    fn launch(&self, spec: ChildSpec) -> BoxFuture<'_, Result<ChildIo, LaunchError>> {
        let launch = AgentLaunch {
            program: spec.program,
            args: spec.args,
            env: spec.env.into_iter().map(|(name, value)| (name, value.expose().to_owned())).collect(),
            read: Vec::new(),
            write: spec.write,
            hosts: spec.hosts,
            fresh_files: spec.fresh_files.into_iter().map(fresh_file).collect(),
            model: self.model.clone().filter(|_| !spec.companion),
            companion: spec.companion,
            concession: None,
        };
        let cell = match &self.place {
            Place::Here(cell) => cell,
            Place::Node(remote) => {
                return Box::pin(remote.launch(launch, self.remote_model.clone().filter(|_| !spec.companion)));
            }
        };
        Box::pin(cell.launch(launch).map(|launched| match launched {
            Ok(child) => Ok(ChildIo {
                stdin: Box::new(child.stdin),
                stdout: Box::new(child.stdout),
                stderr: Box::new(child.stderr),
                process: Box::new(Tree(child.process)),
            }),
            Err(Error::ProgramNotFound(_)) => Err(LaunchError::NotFound),
            Err(error) => Err(LaunchError::Other(redact::text(&error.to_string()).into_owned())),
        }))
    }
}

fn fresh_file(file: openclaw_backends::FreshFile) -> openclaw_node::FreshFile {
    let content = match file.content {
        Fresh::Absent => openclaw_node::Fresh::Absent,
        Fresh::Folder => openclaw_node::Fresh::Folder,
        Fresh::File(bytes) => openclaw_node::Fresh::File(bytes),
        Fresh::Script(bytes) => openclaw_node::Fresh::Script(bytes),
        Fresh::Link(target) => openclaw_node::Fresh::Link(target),
    };
    openclaw_node::FreshFile { path: file.path, content }
}

struct Tree(openclaw_node::Process);

impl Process for Tree {
    fn wait(&mut self) -> BoxFuture<'_, Exit> {
        Box::pin(self.0.wait().map(|ending| {
            ending.status.code().map(Exit::Code).or(ending.status.signal().map(Exit::Signal)).unwrap_or(Exit::Unknown)
        }))
    }

    fn stop(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(self.0.stop().map(drop))
    }
}

/// For the embedded loop, which starts nothing itself and so needs no cell until a tool runs.
pub struct NoChildren;

impl Launcher for NoChildren {
    fn launch(&self, _: ChildSpec) -> BoxFuture<'_, Result<ChildIo, LaunchError>> {
        Box::pin(async { Err(LaunchError::Other("the embedded loop may start no process".into())) })
    }
}
