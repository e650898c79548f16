//! An agent's process on this machine, with its streams and its model's traffic on the link.

use std::io;
use std::net::Ipv4Addr;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use openclaw_protocol::mux::Stream;
use openclaw_protocol::node::NodeError;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, copy_bidirectional, split};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::audit::refuse;
use super::ceiling::Ceiling;
use super::cells::is_plain;
use super::wire::{self, Exit, Launch, Launched, Login, Model, Order, Pipe, PipeKind};
use super::{Service, audit, blocking, failed};
use crate::daemon::Link;
use crate::files::refresh;
use crate::paths::{absolute, children, follow, within};
use crate::profile::is_system;
use crate::{AgentLaunch, Cell, Child, Error, Fresh, Upstream};

const REQUEST_DEADLINE: Duration = Duration::from_secs(120);
const MAX_MODEL_CONNECTIONS: usize = 64;
const COMPANION_GRACE: Duration = Duration::from_secs(5);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const MAX_TOKEN_BYTES: usize = 1 << 20;
/// Where the CLIs' subscriptions are served. Any other host goes by the node's rules.
const LOGIN_HOSTS: [&str; 5] =
    ["api.anthropic.com", "platform.claude.com", "api.openai.com", "auth.openai.com", "chatgpt.com"];
const ACCOUNT: &str = "shared/account";

/// The cells in which an agent runs.
#[derive(Default)]
pub(super) struct Hosted(Mutex<Vec<Weak<Order>>>);

impl Hosted {
    fn enter(&self, order: Order) -> Arc<Order> {
        let (order, mut all) = (Arc::new(order), self.0.lock());
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&order));
        order
    }

    fn has(&self, order: &Order) -> bool {
        self.0.lock().iter().filter_map(Weak::upgrade).any(|other| *other == *order)
    }
}

/// The token in one backend's folder.
pub(crate) fn login_file(folder: &Path) -> Option<PathBuf> {
    children(&folder.join(ACCOUNT)).find(|file| file.is_file())
}

pub(super) fn signed_in(logins: &Path) -> Vec<String> {
    let has_token = |folder: &PathBuf| login_file(folder).is_some();
    children(logins).filter(has_token).filter_map(|folder| Some(folder.file_name()?.to_str()?.to_owned())).collect()
}

impl Service {
    pub(super) async fn login(&self, Login { backend, file, token }: Login) -> Result<Value, NodeError> {
        if !is_plain(&backend) || !is_plain(&file.replace('.', "_")) || token.0.len() > MAX_TOKEN_BYTES {
            return Err(NodeError::invalid("a login is one small file, for one backend"));
        }
        let (state, path) = (self.host.state.clone(), Path::new("logins").join(&backend).join(ACCOUNT).join(file));
        blocking(move || refresh(&state, &path, &Fresh::File(token.0)).map_err(failed)).await?;
        audit(&self.host, json!({"event": "login", "backend": backend}));
        Ok(json!({"ok": true}))
    }

    /// The tree ends when the supervisor closes `control`, or the link is lost.
    pub(super) async fn serve_agent(&self, link: Link, mut control: Stream) -> io::Result<()> {
        let request: Launch = tokio::time::timeout(REQUEST_DEADLINE, wire::receive(&mut control)).await??;
        let (id, agents_cell) = (request.id.clone(), (!request.launch.companion).then(|| request.cell.clone()));
        let open = |kind| link.open(wire::PIPE, json!(Pipe { launch: id.clone(), kind }));
        let (Child { mut stdin, mut stdout, mut stderr, process }, relay) = match self.launch(request).await {
            Ok(launched) => launched,
            Err(problem) => return wire::send(&mut control, &problem).await,
        };
        let hosted = agents_cell.map(|order| self.hosted.enter(order));
        let ((mut input, mut output), mut errors) = (split(open(PipeKind::Stdio)?), open(PipeKind::Stderr)?);
        wire::send(&mut control, &Launched::Running).await?;

        // What the agent wrote last is still on its way when it has ended.
        tokio::spawn(async move { copy(&mut stdout, &mut output).await.and(output.shutdown().await) });
        tokio::spawn(async move { copy(&mut stderr, &mut errors).await });
        let mut helpers = JoinSet::new();
        helpers.spawn(async move { copy(&mut input, &mut stdin).await.map(drop) });
        if let Some(listener) = relay {
            helpers.spawn(relay_model(listener, link.clone(), id.clone()));
        }
        tokio::select! {
            _ = process.wait() => {}
            _ = control.read_u8() => {}
        }
        let status = process.stop().await.status;
        drop(helpers);
        let exit = Exit { code: status.code(), signal: status.signal() };
        audit(&self.host, json!({"event": "agent.ended", "launch": id, "outcome": exit}));
        wire::send(&mut control, &exit).await?;
        // A companion that is on its way must not be refused, or that would hide why the agent ended.
        if hosted.is_some() {
            let _ = tokio::time::timeout(COMPANION_GRACE, control.read_u8()).await;
        }
        Ok(())
    }

    async fn launch(
        &self,
        Launch { cell: order, launch, id, model }: Launch,
    ) -> Result<(Child, Option<TcpListener>), Launched> {
        let problem = |error: NodeError| Launched::Failed(error.message);
        let cell = self.cell(&order).await.map_err(problem)?;
        let mut launch = self.confine(&cell, &order, launch).map_err(problem)?;
        let relay = match model {
            Some(model) => Some(route_model(&cell, &model, &mut launch).await.map_err(problem)?),
            None => None,
        };
        let arguments = launch.companion.then_some(&launch.args);
        audit(
            &self.host,
            json!({"event": "agent", "launch": id, "agent": order.agent, "program": launch.program,
            "arguments": arguments, "cwd": cell.workspace().to_string_lossy()}),
        );
        match cell.launch(launch).await {
            Ok(child) => Ok((child, relay)),
            Err(Error::ProgramNotFound(_)) => Err(Launched::NotFound),
            Err(error) => Err(Launched::Failed(error.to_string())),
        }
    }

    /// Takes from a launch all that the owner's settings do not give.
    fn confine(&self, cell: &Cell, order: &Order, mut launch: AgentLaunch) -> Result<AgentLaunch, NodeError> {
        launch.program = self.program(cell, order, &launch)?;
        let logins = self.host.state.join("logins");
        let is_login =
            |path: &PathBuf| signed_in(&logins).iter().any(|backend| *path == logins.join(backend).join("shared"));
        if let Some(path) = launch.read.iter().chain(launch.write.iter().filter(|path| !is_login(path))).next() {
            return Err(refuse(
                &self.host,
                "agent",
                &launch.program,
                &format!("{} is outside the node's sandbox", path.display()),
            ));
        }
        launch.hosts.retain(|host| !launch.write.is_empty() && LOGIN_HOSTS.contains(&host.as_str()));
        Ok(launch)
    }

    /// An agent runs whatever its supervisor lets it, so a node with rules for commands starts only those it names.
    /// Their companions, which serve an ACP agent's files and terminals, can do nothing that the agent cannot.
    fn program(&self, cell: &Cell, order: &Order, launch: &AgentLaunch) -> Result<String, NodeError> {
        let ceiling = Ceiling::of(&self.host, &order.agent)?;
        let name_of = |program: &str| program.rsplit('/').next().unwrap_or_default().to_owned();
        let (asked, name) = (&launch.program, name_of(&launch.program));
        let listed = ceiling.config.agents.as_ref();
        if let Some(entry) = listed.into_iter().flatten().find(|entry| name_of(entry) == name) {
            return Ok(entry.clone());
        }
        let is_admitted = match launch.companion {
            true => ceiling.passes_everything() || self.hosted.has(order),
            false => ceiling.passes_everything() && listed.is_none(),
        };
        if !is_admitted {
            let reason =
                format!("this node runs `{name}` as an agent only if its owner adds it to `agents` in node.json5");
            return Err(refuse(&self.host, "agent", asked, &reason));
        }
        // Starting a program makes its files readable. A path from the supervisor's config means little here anyway.
        let is_open = follow(&absolute(asked.as_ref(), &self.host.user_home, cell.workspace())).is_ok_and(|way| {
            let is_readable = is_system(&way.real) || within(&way.real, &cell.0.layout.readable());
            let state = follow(&self.host.state).map(|state| state.real);
            way.real.is_file() && is_readable && state.is_ok_and(|state| !way.depends_on(&[state]))
        });
        Ok(if asked.contains('/') && is_open { asked.clone() } else { name })
    }
}

/// Points the launch at a route whose provider is the supervisor, behind the returned listener.
async fn route_model(cell: &Cell, model: &Model, launch: &mut AgentLaunch) -> Result<TcpListener, NodeError> {
    if model.key.is_empty() {
        return Err(NodeError::invalid("a model route needs a key"));
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(failed)?;
    let base_url = format!("http://{}{}", listener.local_addr().map_err(failed)?, model.api.base_path());
    let access = cell.model_access(Upstream::new(model.api, &base_url, Some(&model.key), []).map_err(failed)?)?;
    let origin = access.base_url.strip_suffix(model.api.base_path()).unwrap_or(&access.base_url);
    let filled = |text: &str| text.replace(wire::MODEL_ORIGIN, origin).replace(&model.key, &access.key);
    launch.args.iter_mut().chain(launch.env.values_mut()).for_each(|text| *text = filled(text));
    for file in &mut launch.fresh_files {
        if let Fresh::File(bytes) | Fresh::Script(bytes) = &mut file.content
            && let Ok(text) = str::from_utf8(bytes)
        {
            *bytes = filled(text).into();
        }
    }
    launch.model = Some(access);
    Ok(listener)
}

async fn relay_model(listener: TcpListener, link: Link, launch: String) -> io::Result<()> {
    let mut connections = JoinSet::new();
    loop {
        // Such as a lack of descriptors, which passes.
        let Ok((mut near, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        if connections.len() < MAX_MODEL_CONNECTIONS && near.set_nodelay(true).is_ok() {
            let Ok(mut far) = link.open(wire::PIPE, json!(Pipe { launch: launch.clone(), kind: PipeKind::Model }))
            else {
                continue;
            };
            connections.spawn(async move { copy_bidirectional(&mut near, &mut far).await });
        }
    }
}
