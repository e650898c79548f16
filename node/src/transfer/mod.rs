//! Files that go to and from a supervisor, inside the node's roots.

mod read;
mod roots;
mod write;

use std::collections::VecDeque;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use openclaw_protocol::node::NodeError;
use parking_lot::Mutex;
pub use roots::Roots;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
pub use write::Uploads;

use crate::WorkspaceAccess;
use crate::daemon::{Call, Capability, FileAccess, Host};

pub const READING: [&str; 4] = ["file.read", "file.fetch", "file.stat", "dir.list"];
pub const WRITING: &str = "file.write";
/// Of one read or write. With base64 it still fits in a frame.
pub const MAX_PIECE_BYTES: u64 = 16 << 20;
/// Of a file that comes in pieces.
pub const MAX_UPLOAD_BYTES: u64 = 4 << 30;
/// Each may hold a piece in memory.
const MAX_AT_ONCE: usize = 4;
/// How long one line of the audit log stands for the further pieces of its file.
const AUDIT_SPAN: Duration = Duration::from_secs(60);
const MAX_AUDITED: usize = 16;

/// Does one of the file commands. It blocks.
pub fn perform(roots: &Roots, uploads: &Uploads, command: &str, params: &Value) -> Result<Value, NodeError> {
    match command {
        "file.read" | "file.fetch" => read::file(roots, parse(command, params)?),
        "file.stat" => read::stat(roots, parse(command, params)?),
        "dir.list" => read::folder(roots, parse(command, params)?),
        WRITING => write::file(roots, uploads, parse(command, params)?),
        _ => Err(NodeError::unavailable("command not supported")),
    }
}

pub(crate) struct Transfer {
    host: Arc<Host>,
    uploads: Arc<Uploads>,
    places: Semaphore,
    /// Held by the task that waits for unfinished uploads to lapse.
    sweeper: Arc<Semaphore>,
    /// The latest lines of the audit log, the oldest first.
    audited: Mutex<VecDeque<(Value, Instant)>>,
}

impl Transfer {
    pub fn new(host: Arc<Host>) -> Self {
        Self {
            uploads: Arc::new(Uploads::new(host.state.clone())),
            host,
            places: Semaphore::new(MAX_AT_ONCE),
            sweeper: Arc::new(Semaphore::new(1)),
            audited: Mutex::default(),
        }
    }

    /// An upload that nobody finishes would hold its disk space until the next one came.
    fn sweep_later(&self) {
        let Ok(turn) = self.sweeper.clone().try_acquire_owned() else { return };
        let uploads = self.uploads.clone();
        tokio::spawn(async move {
            while uploads.sweep() {
                tokio::time::sleep(write::UPLOAD_PATIENCE).await;
            }
            drop(turn);
        });
    }

    /// A piece in the middle of a file gets no line of its own if that file has just had one.
    fn audit(&self, entry: Value, is_middle: bool) {
        let mut audited = self.audited.lock();
        if is_middle && audited.iter().any(|(earlier, at)| *earlier == entry && at.elapsed() < AUDIT_SPAN) {
            return;
        }
        if audited.len() == MAX_AUDITED {
            audited.pop_front();
        }
        audited.push_back((entry.clone(), Instant::now()));
        crate::service::audit(&self.host, entry);
    }

    /// Never more than the sandbox gives a command.
    fn allows(&self, command: &str) -> bool {
        let config = self.host.config();
        let confined = match config.sandbox.workspace_access(false) {
            WorkspaceAccess::None => FileAccess::None,
            WorkspaceAccess::Ro => FileAccess::Ro,
            WorkspaceAccess::Rw => FileAccess::Rw,
        };
        config.files.min(confined) >= if command == WRITING { FileAccess::Rw } else { FileAccess::Ro }
    }

    async fn attempt(&self, call: Call) -> Result<Value, NodeError> {
        if !self.allows(&call.command) {
            return Err(NodeError::new("POLICY_DENIED", "the node's owner has turned this off in node.json5"));
        }
        let _place = self.places.acquire().await;
        if call.cancel.is_cancelled() {
            return Err(NodeError::new("CANCELLED", "it was cancelled before it began"));
        }
        let roots = Roots { folders: self.host.config().roots.clone(), user_home: self.host.user_home.clone() };
        let uploads = self.uploads.clone();
        let done = tokio::task::spawn_blocking(move || perform(&roots, &uploads, &call.command, &call.params)).await;
        done.map_err(|error| NodeError::unavailable(error.to_string()))?
    }
}

#[async_trait]
impl Capability for Transfer {
    fn commands(&self) -> Vec<&'static str> {
        READING.into_iter().chain([WRITING]).filter(|command| self.allows(command)).collect()
    }

    async fn invoke(&self, call: Call) -> Result<Value, NodeError> {
        let path: String = call.params["path"].as_str().unwrap_or_default().chars().take(4096).collect();
        let mut entry = json!({"event": call.command, "path": path});
        let is_unfinished = call.command == WRITING && call.params["more"] == true;
        let is_middle = call.params["offset"].as_u64() > Some(0) && (call.command != WRITING || is_unfinished);
        let result = self.attempt(call).await;
        if let Err(error) = &result {
            entry["error"] = error.code.clone().into();
        }
        self.audit(entry, is_middle);
        if is_unfinished {
            self.sweep_later();
        }
        result
    }
}

fn parse<T: DeserializeOwned>(command: &str, params: &Value) -> Result<T, NodeError> {
    serde_path_to_error::deserialize(params)
        .map_err(|error| NodeError::invalid(format!("invalid {command} params: {error}")))
}

fn sha256(mut source: impl Read) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
    loop {
        match source.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            count => hasher.update(&buffer[..count]),
        }
    }
}

/// Under OpenClaw's codes.
fn failure(path: &std::path::Path) -> impl Fn(io::Error) -> NodeError + use<> {
    let path = PathBuf::from(path);
    move |error| {
        let code = match error.kind() {
            io::ErrorKind::NotFound => "NOT_FOUND",
            io::ErrorKind::PermissionDenied => "PERMISSION_DENIED",
            io::ErrorKind::InvalidInput | io::ErrorKind::NotADirectory => "INVALID_PATH",
            _ => "IO_ERROR",
        };
        NodeError::new(code, format!("{}: {error}", path.display()))
    }
}
