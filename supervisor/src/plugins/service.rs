//! The process that serves all of a plugin's roles but that of a channel. It is started by the first call, ended when
//! it hangs or its settings change, and restarted at the pace of a channel.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use openclaw_channels::Error;
use openclaw_channels::plugin::{Call, Failure, Peer, Update, decode, initialize_service};
use openclaw_node::head_and_tail;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::process::{self, Job, Started};
use super::{Plugin, entry_path};
use crate::app::App;
use crate::chats::{Lifetime, Pace};
use crate::redact;

pub(super) const TIME_TO_START: Duration = Duration::from_secs(30);
const TIME_TO_PING: Duration = Duration::from_secs(5);
/// A call waits for a restart that is due this soon, and otherwise fails at once.
const SOON: Duration = Duration::from_secs(2);
const MAX_ERROR_CHARS: usize = 1000;

#[derive(Default)]
pub struct Services(Mutex<HashMap<String, Arc<Service>>>);

struct Service {
    plugin: Arc<Plugin>,
    phase: watch::Sender<Phase>,
    call_timed_out: Notify,
}

#[derive(Clone)]
enum Phase {
    /// With the last failure.
    Idle(Option<String>),
    Starting,
    Up(Arc<Peer>),
    Failed {
        why: String,
        until: Instant,
    },
}

/// A call that is open. Dropping it cancels that.
pub(super) struct Asked {
    service: Arc<Service>,
    call: Call,
    silence: Duration,
}

impl Services {
    /// In a word, and why if it has failed.
    pub(super) fn state(&self, id: &str) -> (&'static str, Option<String>) {
        match self.0.lock().get(id).map(|service| service.phase.borrow().clone()) {
            None | Some(Phase::Idle(None)) => ("idle", None),
            Some(Phase::Starting) => ("starting", None),
            Some(Phase::Up(_)) => ("running", None),
            Some(Phase::Idle(Some(why)) | Phase::Failed { why, .. }) => ("failed", Some(why)),
        }
    }
}

/// `usual` is how long the plugin may stay silent, unless its entry says otherwise.
pub(super) async fn ask(app: &Arc<App>, id: &str, method: &str, params: Value, usual: Duration) -> Result<Asked> {
    let service = {
        let mut services = app.plugins.0.lock();
        let Some(plugin) = app.settings().plugins.get(id).cloned() else { bail!("the plugin {id} is off") };
        let current = services.get(id).filter(|service| service.plugin == plugin).cloned();
        current.unwrap_or_else(|| {
            let phase = watch::Sender::new(Phase::Idle(None));
            let service = Arc::new(Service { plugin, phase, call_timed_out: Notify::new() });
            services.insert(id.to_owned(), service.clone());
            app.spawn(service.clone().live(app.clone()));
            service
        })
    };
    let (peer, silence) = (service.peer().await?, service.plugin.entry.timeout(usual));
    let call = timeout(silence, peer.ask(method, params)).await.map_err(|_| service.silent(silence))?;
    Ok(Asked { call: call.map_err(|error| service.failed(&error.message))?, service, silence })
}

/// One call, with one deadline for its answer.
pub(super) async fn call<T: DeserializeOwned>(
    app: &Arc<App>,
    id: &str,
    method: &str,
    params: Value,
    usual: Duration,
) -> Result<T> {
    let mut asked = ask(app, id, method, params, usual).await?;
    let (service, silence) = (asked.service.clone(), asked.silence);
    let answer = async {
        loop {
            match asked.next().await? {
                Update::Progress(_) => {}
                Update::Done(result) => return decode(result).map_err(|error| service.failed(&error.message)),
                Update::Failed(Failure { message, .. }) => return Err(service.failed(&message)),
            }
        }
    };
    timeout(silence, answer).await.map_err(|_| service.silent(silence))?
}

impl Asked {
    pub async fn next(&mut self) -> Result<Update> {
        let service = &self.service;
        match timeout(self.silence, self.call.next()).await.map_err(|_| service.silent(self.silence))? {
            Ok(update) => Ok(update),
            Err(error) => {
                // Its last words say more than its closed pipe.
                let mut phase = service.phase.subscribe();
                let ended = timeout(TIME_TO_PING, phase.wait_for(|phase| !matches!(phase, Phase::Up(_)))).await;
                Err(match ended.ok().and_then(Result::ok).as_deref() {
                    Some(Phase::Failed { why, .. }) => service.failed(why),
                    _ => service.failed(&error.message),
                })
            }
        }
    }
}

/// Text from a plugin, fit to be shown.
pub(super) fn shown(text: &str) -> String {
    head_and_tail(&redact::text(text), MAX_ERROR_CHARS).into_owned()
}

/// The job of the service, with its files under `folder`.
pub(super) fn job<'a>(plugin: &'a Plugin, folder: &Path) -> Job<'a> {
    Job {
        name: format!("plugin {}", plugin.id()),
        config: plugin.entry.config(),
        schema: &plugin.manifest.config_schema,
        config_path: entry_path(plugin.id()).child("config"),
        state_dir: folder.join("data"),
        folder: folder.to_owned(),
        is_sealed: false,
    }
}

impl Service {
    fn failed(&self, why: &str) -> anyhow::Error {
        anyhow!("the plugin {} failed: {}", self.plugin.id(), shown(why))
    }

    fn silent(&self, limit: Duration) -> anyhow::Error {
        self.call_timed_out.notify_one();
        let setting = entry_path(self.plugin.id()).child("timeoutSeconds");
        self.failed(&format!("it did not answer within {} s ({setting})", limit.as_secs()))
    }

    async fn peer(&self) -> Result<Arc<Peer>> {
        let (mut phases, mut has_tried) = (self.phase.subscribe(), false);
        let wait = async {
            loop {
                let phase = phases.borrow_and_update().clone();
                match phase {
                    Phase::Up(peer) if peer.is_open() => return Ok(peer),
                    Phase::Failed { why, until } if has_tried || until > Instant::now() + SOON => {
                        return Err(self.failed(&why));
                    }
                    Phase::Idle(_) => self.wake(),
                    Phase::Starting => has_tried = true,
                    Phase::Up(_) | Phase::Failed { .. } => {}
                }
                phases.changed().await?;
            }
        };
        timeout(2 * TIME_TO_START, wait).await.map_err(|_| self.failed("it did not start"))?
    }

    fn wake(&self) {
        self.phase.send_if_modified(|phase| {
            let is_idle = matches!(phase, Phase::Idle(_));
            if is_idle {
                *phase = Phase::Starting;
            }
            is_idle
        });
    }

    async fn live(self: Arc<Self>, app: Arc<App>) {
        let (id, mut settings) = (self.plugin.id(), app.settings_changes());
        let changed = async { drop(settings.wait_for(|now| now.plugins.get(id) != Some(&self.plugin)).await) };
        tokio::select! {
            () = changed => {}
            () = self.keep_up(&app) => {}
        }
        app.plugins.0.lock().retain(|_, service| !Arc::ptr_eq(service, &self));
        let why = "its settings have just changed".to_owned();
        self.phase.send_replace(Phase::Failed { why, until: Instant::now() + 2 * TIME_TO_START });
    }

    async fn keep_up(&self, app: &App) {
        let (mut pace, mut phases) = (Pace::new(Duration::MAX), self.phase.subscribe());
        while phases.wait_for(|phase| matches!(phase, Phase::Starting)).await.is_ok() {
            let mut lifetime = None;
            let Err(error) = self.serve(app, &mut lifetime).await;
            // The hooks of a plugin that is down hold up every tool call, so it is never left alone for long.
            let pause = pace.after(Some(openclaw_channels::ErrorKind::Passing), lifetime, Instant::now());
            let why = shown(&error.message);
            tracing::warn!("the plugin {} failed: {}", self.plugin.id(), why.escape_debug());
            self.phase.send_replace(Phase::Failed { why: why.clone(), until: Instant::now() + pause });
            sleep(pause).await;
            self.phase.send_replace(Phase::Idle(Some(why)));
        }
    }

    async fn serve(&self, app: &App, lifetime: &mut Option<Lifetime>) -> Result<std::convert::Infallible, Error> {
        let settings = app.settings();
        // No account's name has a dot.
        let folder = settings.home.state.join("plugins").join(self.plugin.id()).join(".service");
        let Started { process, peer, mut requests, config, state_dir } =
            process::start(&settings, &app.machine, &self.plugin, job(&self.plugin, &folder)).await?;
        drop(settings);
        let peer = Arc::new(peer);
        let refuse = async {
            while let Some(request) = requests.recv().await {
                peer.refuse(request).await;
            }
            Err(peer.why_closed())
        };
        let watch = async {
            let hello = timeout(TIME_TO_START, initialize_service(&peer, config, &state_dir)).await;
            hello.map_err(|_| Error::passing("it did not answer `initialize`"))??;
            *lifetime = Some(Lifetime { connected_at: Instant::now(), alive_at: Instant::now() });
            self.phase.send_replace(Phase::Up(peer.clone()));
            loop {
                self.call_timed_out.notified().await;
                timeout(TIME_TO_PING, peer.ping()).await.map_err(|_| Error::passing("it hung, and was ended"))??;
            }
        };
        let Err(error): Result<std::convert::Infallible, _> = tokio::select! {
            biased;
            failed = watch => failed,
            failed = refuse => failed,
        };
        Err(process.explain(error).await)
    }
}
