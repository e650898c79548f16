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
    sync::{mpsc, oneshot},
};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    task::AbortOnDropHandle,
};

use crate::{Error, ErrorKind};

const MAX_LINE: usize = 32 << 20;
const QUEUE: usize = 64;
const FAILED: i32 = -32000;
const METHOD_NOT_FOUND: i32 = -32601;

/// The calls that await an answer, or why none will come.
type Calls = Result<HashMap<u64, oneshot::Sender<Result<Value, Error>>>, Error>;

pub struct Peer {
    lines: mpsc::Sender<String>,
    calls: Arc<Mutex<Calls>>,
    next_id: AtomicU64,
    _io: AbortOnDropHandle<()>,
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
struct Failure {
    message: String,
    #[serde(default)]
    data: Value,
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

    pub async fn call<T: DeserializeOwned>(&self, method: &str, params: impl Serialize) -> Result<T, Error> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (answer, answered) = oneshot::channel();
        {
            let mut calls = lock(&self.calls);
            let calls = calls.as_mut().map_err(|why| why.clone())?;
            calls.retain(|_, caller| !caller.is_closed());
            calls.insert(id, answer);
        }
        self.send(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })).await;
        // A plugin that ends in the middle of an action may have done it.
        let unanswered =
            |_| if method == "perform" { Error::unconfirmed(self.why_closed()) } else { self.why_closed() };
        decode(answered.await.map_err(unanswered)??)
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
        lock(&self.calls).as_ref().err().cloned().unwrap_or_else(closed)
    }

    async fn fail(&self, id: Value, code: i32, error: Error) {
        let error = json!({ "code": code, "message": error.message, "data": error.kind });
        self.send(json!({ "jsonrpc": "2.0", "id": id, "error": error })).await;
    }

    async fn send(&self, frame: Value) {
        // A link that has ended fails every call by itself.
        let _ = self.lines.send(format!("{frame}\n")).await;
    }
}

pub fn decode<T: DeserializeOwned>(value: Value) -> Result<T, Error> {
    serde_path_to_error::deserialize(value)
        .map_err(|error| Error::permanent(format_args!("not the channel plugin protocol: {error}")))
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
        if let Some(method) = frame.method {
            let _ = requests.send(Request { id: frame.id, method, params: frame.params }).await;
            continue;
        }
        let id = frame.id.and_then(|id| id.as_u64());
        if let Some(caller) = id.and_then(|id| lock(calls).as_mut().ok()?.remove(&id)) {
            let _ = caller.send(frame.error.map_or(Ok(frame.result), |failure| {
                Err(Error::new(serde_json::from_value(failure.data).unwrap_or(ErrorKind::Permanent), failure.message))
            }));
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

fn closed() -> Error {
    Error::passing("the link between the supervisor and the plugin closed")
}

fn lock(calls: &Mutex<Calls>) -> MutexGuard<'_, Calls> {
    calls.lock().unwrap_or_else(PoisonError::into_inner)
}
