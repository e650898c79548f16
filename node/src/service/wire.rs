//! What our own supervisor and node say to each other about a session, beyond OpenClaw's commands.

use std::io;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::{AgentLaunch, Folders, LimitSettings, ModelApi, Plan, WorkspaceAccess};

/// Each of these takes an [`InCell`].
pub const OPEN: &str = "agent.open";
pub const LOOK: &str = "agent.look";
pub const PREPARE: &str = "agent.prepare";
pub const RUN: &str = "agent.run";
pub const FILE: &str = "agent.file";
pub const READ: &str = "agent.read";
pub const SAVE: &str = "agent.save";
pub const EXPLAIN: &str = "agent.explain";

pub const LOGIN: &str = "agent.login";
pub const POLL: &str = "system.run.poll";
pub const KILL: &str = "system.run.kill";
pub const PROCESSES: &str = "system.processes";
pub const STOP_PROCESS: &str = "system.processes.stop";

/// A stream from the supervisor: a [`Launch`], then [`Launched`] and an [`Exit`] back. Closing it ends the tree.
pub const LAUNCH: &str = "agent.launch";
/// A stream from the node, for a launched agent. Its header is a [`Pipe`].
pub const PIPE: &str = "agent.pipe";
/// A stream from the node. Its header is a [`HostQuestion`], and a `Result<(), String>` comes back.
pub const HOST: &str = "agent.host";

/// Stands for the model's address in a launch, as only the node can know the port.
pub const MODEL_ORIGIN: &str = "http://model.node.invalid";
const MAX_MESSAGE_BYTES: u32 = 64 << 20;

/// The cell that a session wants. The node gives no more than its own settings do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub agent: String,
    pub session: String,
    /// The name of a guest's own folders.
    pub guest: Option<String>,
    /// The agents that this one works for without being let into its own home.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lent_to: Vec<String>,
    /// Inside the node's roots: absolute, under `~`, or relative to the first. The default is the first, with the others.
    pub workspace: Option<PathBuf>,
    pub subfolder: Option<PathBuf>,
    pub access: WorkspaceAccess,
    pub limits: LimitSettings,
}

impl Order {
    pub fn name(&self) -> String {
        hex::encode(&Sha256::digest(serde_json::json!(self).to_string())[..16])
    }
}

#[derive(Serialize, Deserialize)]
pub struct InCell<T> {
    pub cell: Order,
    pub request: T,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Opened {
    pub folders: Folders,
    /// Holds a folder for each backend.
    pub logins: PathBuf,
    pub signed_in: Vec<String>,
}

/// One question of a policy's resolver. [`LOOK`] takes a list of them, and gives pairs with the answers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Lookup {
    Program(String),
    Canonical(PathBuf),
}

/// The node's word that it prepared one plan. It is good for one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ticket {
    pub run_id: String,
    pub seal: String,
    /// Why the node wants a person's answer, whatever the supervisor's settings say.
    pub insists: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Prepared {
    pub plan: Plan,
    pub ticket: Ticket,
}

/// Who has agreed to a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Consent {
    Nobody,
    /// A setting or an earlier grant at the supervisor.
    Standing,
    Person,
}

/// Starts the plan unless it has been started, and gives its [`RunState`](crate::RunState).
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub plan: Plan,
    pub ticket: Ticket,
    pub consent: Consent,
    pub wait_ms: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Poll {
    pub run_id: String,
    /// From where output is wanted. Without it, a run that has not ended gives none.
    pub offset: Option<u64>,
    /// How long to wait for the end.
    #[serde(default)]
    pub wait_ms: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Read {
    pub path: PathBuf,
    pub max_bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Bytes(#[serde(with = "crate::text::base64")] pub Vec<u8>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Save {
    File { path: PathBuf, bytes: Bytes },
    Attachment { index: usize, name: String, bytes: Bytes },
}

#[derive(Serialize, Deserialize)]
pub struct Login {
    pub backend: String,
    /// The name of the CLI's token file.
    pub file: String,
    pub token: Bytes,
}

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub cell: Order,
    pub launch: AgentLaunch,
    /// Names this launch in its pipes.
    pub id: String,
    pub model: Option<Model>,
}

#[derive(Serialize, Deserialize)]
pub struct Model {
    pub api: ModelApi,
    /// The supervisor's stand-in. In the launch, the node replaces it with one of its own.
    pub key: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Launched {
    Running,
    NotFound,
    Failed(String),
}

#[derive(Serialize, Deserialize)]
pub struct Exit {
    pub code: Option<i32>,
    pub signal: Option<i32>,
}

#[derive(Serialize, Deserialize)]
pub struct Pipe {
    pub launch: String,
    pub kind: PipeKind,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PipeKind {
    Stdio,
    Stderr,
    /// One HTTP connection.
    Model,
}

#[derive(Serialize, Deserialize)]
pub struct HostQuestion {
    /// [`Order::name`].
    pub cell: String,
    pub host: String,
    pub port: u16,
}

/// Writes one message to a stream: its length, then JSON.
pub async fn send(stream: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    let length = bounded(u32::try_from(json.len()).unwrap_or(u32::MAX))?;
    stream.write_all(&[&length.to_be_bytes(), &json[..]].concat()).await?;
    stream.flush().await
}

pub async fn receive<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let (length, mut json) = (bounded(stream.read_u32().await?)?, Vec::new());
    stream.take(length.into()).read_to_end(&mut json).await?;
    Ok(serde_json::from_slice(&json)?)
}

fn bounded(length: u32) -> io::Result<u32> {
    let too_long = || io::Error::other(format!("a message is over the limit of {} MiB", MAX_MESSAGE_BYTES >> 20));
    (length <= MAX_MESSAGE_BYTES).then_some(length).ok_or_else(too_long)
}
