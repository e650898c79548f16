//! Embeds with `openclaw-embedder`, which runs confined, with no network, and only while there is work.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use openclaw_memory::SearchSettings;
use openclaw_memory::embed::{Embedder, Failure, Purpose, hub};
use openclaw_node::{AgentLaunch, CellNetwork, CellSpec, Child};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::Mutex;

use crate::agents::cell_spec;
use crate::app::App;
use crate::config::Settings;
use crate::inbox::Profile;
use crate::redact;

const PROGRAM: &str = "openclaw-embedder";
const USUAL_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const IDLE: Duration = Duration::from_secs(60);
const MAX_ANSWER_BYTES: u64 = 16 << 20;

#[derive(Clone, PartialEq)]
pub struct Model {
    pub name: String,
    folder: PathBuf,
    is_from_hub: bool,
    command: Option<PathBuf>,
}

impl Model {
    pub fn of(settings: &Settings, search: &SearchSettings) -> Result<Self, String> {
        let command = search.local.command.as_deref().map(|path| settings.home.resolve(path.trim()));
        let path = search.local.model_path.as_deref().map(str::trim);
        if path.is_some_and(|path| path.ends_with(".gguf")) {
            return Err("memory.search.local.modelPath names a GGUF file, which takes a server such as Ollama; \
                        remove it to use all-MiniLM-L6-v2"
                .to_owned());
        }
        if let Some(path) = path.filter(|path| !path.starts_with("hf:")) {
            return Ok(Self {
                name: path.to_owned(),
                folder: settings.home.resolve(path),
                is_from_hub: false,
                command,
            });
        }
        let name = path.or(search.model.as_deref()).unwrap_or(USUAL_MODEL).trim().trim_start_matches("hf:");
        let name = if name.contains('/') { name.to_owned() } else { format!("sentence-transformers/{name}") };
        if !hub::is_name(&name) {
            return Err(format!("the local model {name:?} is not of the form OWNER/NAME"));
        }
        Ok(Self { folder: settings.home.state.join("memory/models").join(&name), name, is_from_hub: true, command })
    }
}

pub struct Local {
    app: Weak<App>,
    agent: String,
    model: Model,
    helper: Arc<Mutex<Option<(Child, Instant)>>>,
}

#[async_trait]
impl Embedder for Local {
    fn identity(&self) -> String {
        self.model.name.clone()
    }

    async fn embed(&self, texts: &[&str], _: Purpose) -> Result<Vec<Vec<f32>>, Failure> {
        let mut slot = self.helper.lock().await;
        let work = async {
            // Out of its slot, a helper that is left half-way through an answer ends with this future.
            let mut child = match slot.take() {
                Some((child, _)) => child,
                None => self.start().await?,
            };
            let failed = || format!("cannot run the model in {}", self.model.folder.display());
            let vectors = exchange(&mut child, texts).await.with_context(failed)?;
            *slot = Some((child, Instant::now()));
            anyhow::Ok(vectors)
        };
        work.await.map_err(|error| Failure::Other(format!("{error:#}")))
    }
}

impl Local {
    pub fn new(app: &Arc<App>, agent: &str, model: Model) -> Self {
        Self { app: Arc::downgrade(app), agent: agent.to_owned(), model, helper: Arc::default() }
    }

    async fn start(&self) -> Result<Child> {
        static FETCHING: Mutex<()> = Mutex::const_new(());
        let app = self.app.upgrade().context("the supervisor is stopping")?;
        let (settings, Model { name, folder, is_from_hub, command }) = (app.settings(), &self.model);
        let beside_us =
            std::env::current_exe().ok().map(|own| own.with_file_name(PROGRAM)).filter(|path| path.is_file());
        let program =
            command.clone().or(beside_us).or_else(|| app.machine.find_program(PROGRAM)).with_context(|| {
                format!(
                    "{PROGRAM} is not installed; run `cargo install --locked --path memory/embedder` in the source tree"
                )
            })?;
        if *is_from_hub {
            let _one_at_a_time = FETCHING.lock().await;
            let hub = settings.variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
            let token = settings.variable("HF_TOKEN").inspect(|token| redact::remember(token));
            hub::fetch(&hub, token.as_deref(), name, folder).await?;
        }

        let (machine, agent, model) = (app.machine.clone(), settings.agent(&self.agent)?.clone(), folder.clone());
        let make_cell = move || {
            let (nobody, session) = (Profile::Guest(PROGRAM.into()), format!("embedder-{}", agent.id));
            // In the hub's own cache, each file is a link to another folder.
            let files = hub::FILES.iter().filter_map(|file| model.join(file).canonicalize().ok());
            let read = files.chain([model.clone()]).collect();
            let spec = cell_spec(&settings, &agent, &nobody, &session, CellNetwork::ModelOnly);
            machine.cell(CellSpec { read, lane_lock: None, ..spec })
        };
        let cell = tokio::task::spawn_blocking(make_cell).await??;
        let (program, folder) = (program.to_string_lossy().into_owned(), folder.to_string_lossy().into_owned());
        let child = cell.launch(AgentLaunch { program, args: vec![folder], ..AgentLaunch::default() }).await?;
        app.spawn(end_when_idle(Arc::downgrade(&self.helper)));
        Ok(child)
    }
}

async fn end_when_idle(helper: Weak<Mutex<Option<(Child, Instant)>>>) {
    loop {
        tokio::time::sleep(IDLE / 2).await;
        let Some(helper) = helper.upgrade() else { return };
        let mut slot = helper.lock().await;
        slot.take_if(|(_, used_at)| used_at.elapsed() >= IDLE);
        if slot.is_none() {
            return;
        }
    }
}

async fn exchange(child: &mut Child, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
    let (request, mut answer) = (format!("{}\n", serde_json::json!(texts)), String::new());
    if child.stdin.write_all(request.as_bytes()).await.is_ok() {
        let _ = BufReader::new((&mut child.stdout).take(MAX_ANSWER_BYTES)).read_line(&mut answer).await;
    }
    if let Ok(vectors) = serde_json::from_str(&answer) {
        return Ok(vectors);
    }
    let (status, mut complaint) = (child.process.stop().await.status, Vec::new());
    let _ = (&mut child.stderr).take(1000).read_to_end(&mut complaint).await;
    let complaint = String::from_utf8_lossy(&complaint).split_whitespace().collect::<Vec<_>>().join(" ");
    Err(anyhow!("{PROGRAM} ended ({status}) {complaint}"))
}
