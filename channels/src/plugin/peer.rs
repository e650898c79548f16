//! One end of a JSON-RPC link on which both ends make calls.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

use futures_util::StreamExt;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    task::AbortOnDropHandle,
};

use crate::{Error, ErrorKind};

const MAX_LINE: usize = 32 << 20;
const QUEUE: usize = 64;
const FAILED: i64 = -32000;
pub const METHOD_NOT_FOUND: i64 = -32601;

/// The calls that await an answer, or why none will come.
type Calls = Result<HashMap<u64, mpsc::Sender<Update>>, Error>;

pub struct Peer {
    lines: mpsc::Sender<String>,
    calls: Arc<Mutex<Calls>>,
    next_id: AtomicU64,
    _io: AbortOnDropHandle<()>,
}

/// A call that is open. If it is dropped before its answer, the other end is told.
pub struct Call {
    id: u64,
    updates: mpsc::Receiver<Update>,
    calls: Arc<Mutex<Calls>>,
    /// Where to send `cancel`.
    lines: Option<mpsc::Sender<String>>,
}

pub enum Update {
    /// The parameters of a `progress` notification that names this call.
    Progress(Value),
    Done(Value),
    Failed(Failure),
}

pub struct Request {
    /// Absent from a notification.
    pub id: Option<Value>,
    pub method: String,
    pub params: Value,
}

#[derive(Deserialize)]
struct Frame {
    id: Option<Value>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
    #[serde(default)]
    result: Value,
    error: Option<Failure>,
}

#[derive(Deserialize)]
pub struct Failure {
    #[serde(default)]
    pub code: i64,
    pub message: String,
    #[serde(default)]
    pub data: Value,
}

impl Peer {
    /// The requests end when the link does.
    pub fn start(
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
    ) -> (Self, mpsc::Receiver<Request>) {
        let (lines, unsent) = mpsc::channel(QUEUE);
        let (requests, received) = mpsc::channel(QUEUE);
        let calls = Arc::new(Mutex::new(Ok(HashMap::new())));
        let shared = calls.clone();
        let io = tokio::spawn(async move {
            let why = tokio::select! {
                why = read(reader, &requests, &shared) => why,
                why = write(writer, unsent) => why,
            };
            *lock(&shared) = Err(why);
        });
        (Self { lines, calls, next_id: AtomicU64::new(1), _io: AbortOnDropHandle::new(io) }, received)
    }

    pub async fn ask(&self, method: &str, params: impl Serialize) -> Result<Call, Error> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (sender, updates) = mpsc::channel(QUEUE);
        lock(&self.calls).as_mut().map_err(|why| why.clone())?.insert(id, sender);
        let mut call = Call { id, updates, calls: self.calls.clone(), lines: None };
        self.send(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })).await;
        call.lines = Some(self.lines.clone());
        Ok(call)
    }

    /// A call that is never cancelled, with the errors of a channel.
    pub async fn call<T: DeserializeOwned>(&self, method: &str, params: impl Serialize) -> Result<T, Error> {
        let mut call = self.ask(method, params).await?;
        call.keep_open();
        // A plugin that ends in the middle of an action may have done it.
        let unanswered = |why| if method == "perform" { Error::unconfirmed(why) } else { why };
        loop {
            match call.next().await.map_err(unanswered)? {
                Update::Progress(_) => {}
                Update::Done(result) => return decode(result),
                Update::Failed(Failure { message, data, .. }) => {
                    return Err(Error::new(serde_json::from_value(data).unwrap_or(ErrorKind::Permanent), message));
                }
            }
        }
    }

    /// Any answer will do, so the other end need not know the method.
    pub async fn ping(&self) -> Result<(), Error> {
        self.ask("ping", json!({})).await?.next().await.map(drop)
    }

    pub fn is_open(&self) -> bool {
        lock(&self.calls).is_ok()
    }

    /// Dropped if the other end is not reading.
    pub fn notify(&self, method: &str) {
        let _ = self.lines.try_send(format!("{}\n", json!({ "jsonrpc": "2.0", "method": method })));
    }

    pub async fn answer(&self, id: Option<Value>, outcome: Result<impl Serialize, Error>) {
        match (id, outcome) {
            (None, _) => {}
            (Some(id), Ok(result)) => self.send(json!({ "jsonrpc": "2.0", "id": id, "result": result })).await,
            (Some(id), Err(error)) => self.fail(id, FAILED, error).await,
        }
    }

    pub async fn refuse(&self, request: Request) {
        if let Some(id) = request.id {
            let error = Error::permanent(format_args!("no method `{}` at this point", request.method));
            self.fail(id, METHOD_NOT_FOUND, error).await;
        }
    }

    pub fn why_closed(&self) -> Error {
        why_closed(&self.calls)
    }

    async fn fail(&self, id: Value, code: i64, error: Error) {
        let error = json!({ "code": code, "message": error.message, "data": error.kind });
        self.send(json!({ "jsonrpc": "2.0", "id": id, "error": error })).await;
    }

    async fn send(&self, frame: Value) {
        // A link that has ended fails every call by itself.
        let _ = self.lines.send(format!("{frame}\n")).await;
    }
}

impl Call {
    /// An error says why the link ended.
    pub async fn next(&mut self) -> Result<Update, Error> {
        self.updates.recv().await.ok_or_else(|| why_closed(&self.calls))
    }

    /// Dropping it will cancel nothing.
    pub fn keep_open(&mut self) {
        self.lines = None;
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let was_open = lock(&self.calls).as_mut().is_ok_and(|calls| calls.remove(&self.id).is_some());
        if let Some(lines) = self.lines.as_ref().filter(|_| was_open) {
            let cancel = json!({ "jsonrpc": "2.0", "method": "cancel", "params": { "id": self.id } });
            let _ = lines.try_send(format!("{cancel}\n"));
        }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let why = self.why_closed();
        *lock(&self.calls) = Err(why);
    }
}

pub fn decode<T: DeserializeOwned>(value: Value) -> Result<T, Error> {
    serde_path_to_error::deserialize(value)
        .map_err(|error| Error::permanent(format_args!("not the plugin protocol: {error}")))
}

async fn read(reader: impl AsyncRead + Unpin, requests: &mpsc::Sender<Request>, calls: &Mutex<Calls>) -> Error {
    let mut lines = FramedRead::new(reader, LinesCodec::new_with_max_length(MAX_LINE));
    while let Some(line) = lines.next().await {
        let frame: Frame = match line.map(|line| serde_json::from_str(&line)) {
            Ok(Ok(frame)) => frame,
            Ok(Err(error)) => {
                return Error::passing(format_args!("a line is not JSON-RPC ({error}); logs belong on stderr"));
            }
            Err(error) => return Error::passing(format_args!("cannot read a line of at most 32 MiB: {error}")),
        };
        let (caller, update) = match frame.method {
            Some(method) if method == "progress" && frame.id.is_none() => {
                let caller = frame.params["id"].as_u64().and_then(|id| lock(calls).as_ref().ok()?.get(&id).cloned());
                (caller, Update::Progress(frame.params))
            }
            Some(method) => {
                let _ = requests.send(Request { id: frame.id, method, params: frame.params }).await;
                continue;
            }
            None => {
                let caller = frame.id.and_then(|id| lock(calls).as_mut().ok()?.remove(&id.as_u64()?));
                (caller, frame.error.map_or(Update::Done(frame.result), Update::Failed))
            }
        };
        if let Some(caller) = caller {
            let _ = caller.send(update).await;
        }
    }
    closed()
}

async fn write(mut writer: impl AsyncWrite + Unpin, mut lines: mpsc::Receiver<String>) -> Error {
    while let Some(line) = lines.recv().await {
        if writer.write_all(line.as_bytes()).await.is_err() || writer.flush().await.is_err() {
            break;
        }
    }
    closed()
}

fn why_closed(calls: &Mutex<Calls>) -> Error {
    lock(calls).as_ref().err().cloned().unwrap_or_else(closed)
}

fn closed() -> Error {
    Error::passing("the link between the supervisor and the plugin closed")
}

fn lock(calls: &Mutex<Calls>) -> MutexGuard<'_, Calls> {
    calls.lock().unwrap_or_else(PoisonError::into_inner)
}
