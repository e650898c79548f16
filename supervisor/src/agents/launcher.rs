//! Gives a backend its children: inside the session's cell, with a stand-in for the provider's key.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use openclaw_backends::{Api, ChildIo, ChildSpec, Endpoint, Exit, Fresh, LaunchError, Launcher, Process};
use openclaw_node::{AgentLaunch, Cell, Error, ModelAccess, ModelApi, Upstream};
use std::os::unix::process::ExitStatusExt;

use crate::redact;

pub struct CellLauncher {
    cell: Cell,
    model: Option<ModelAccess>,
}

impl CellLauncher {
    /// Also returns the endpoint as the child must see it: our proxy, and no real secret.
    pub fn new(cell: Cell, real: Option<&Endpoint>) -> anyhow::Result<(Self, Option<Endpoint>)> {
        let Some(real) = real else { return Ok((Self { cell, model: None }, None)) };
        let api = match real.api {
            Api::AnthropicMessages => ModelApi::Anthropic,
            Api::GoogleGenerativeAi => ModelApi::Gemini,
            _ => ModelApi::OpenAi,
        };
        let headers = real.headers.iter().map(|(name, value)| (name.as_str(), value.expose()));
        let upstream = Upstream::new(api, &real.base_url, real.key.as_ref().map(|key| key.expose()), headers)?;
        let model = cell.model_access(upstream)?;
        let stand_in = Endpoint {
            base_url: model.base_url.clone(),
            key: Some(model.key.clone().into()),
            headers: Default::default(),
            ..real.clone()
        };
        Ok((Self { cell, model: Some(model) }, Some(stand_in)))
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
        };
        Box::pin(self.cell.launch(launch).map(|launched| match launched {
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
