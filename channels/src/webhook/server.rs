//! The sockets that accounts share, and the bounds on what anyone can make them hold.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    convert::Infallible,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use axum::{
    body::{Body, to_bytes},
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{mpsc, oneshot},
    task::{AbortHandle, JoinHandle, JoinSet},
    time::timeout,
};

use super::{Endpoint, Request, shelf};
use crate::{Error, ErrorKind};

/// Further ones wait in the kernel's queue.
const MOST_CONNECTIONS: usize = 32;
const LARGEST_HEAD: usize = 32 << 10;
/// For the head, and again for the body.
const TIME_TO_READ: Duration = Duration::from_secs(10);
const LONGEST_CONNECTION: Duration = Duration::from_secs(120);

type Arrival = (Request, oneshot::Sender<Response>);
type Sockets = BTreeMap<(String, u16), (Weak<Server>, JoinHandle<()>)>;

/// Each socket with the task that owns it. It is the process's, as ports are.
static SOCKETS: tokio::sync::Mutex<Sockets> = tokio::sync::Mutex::const_new(BTreeMap::new());

/// One account's path on a socket. Dropping it frees the path, and the socket if it was the last.
pub struct Door {
    server: Arc<Server>,
    path: String,
    arrivals: mpsc::Receiver<Arrival>,
}

struct Server {
    routes: Routes,
    task: AbortHandle,
}

#[derive(Clone, Default)]
struct Routes(Arc<Mutex<BTreeMap<String, Route>>>);

#[derive(Clone)]
struct Route {
    arrivals: mpsc::Sender<Arrival>,
    largest_body: usize,
    folder: PathBuf,
}

impl Door {
    pub async fn open(endpoint: &Endpoint, largest_body: usize) -> Result<Self, Error> {
        let server = Server::at(&endpoint.host, endpoint.port).await?;
        let path = endpoint.path.trim_end_matches('/').to_owned();
        let (sender, arrivals) = mpsc::channel(MOST_CONNECTIONS);
        match server.routes.lock().entry(path.clone()) {
            Entry::Vacant(free) => {
                free.insert(Route { arrivals: sender, largest_body, folder: endpoint.folder.clone() })
            }
            Entry::Occupied(_) => {
                let cause = format!("another account listens at {}: give each its own webhookPath", endpoint.path);
                return Err(Error::new(ErrorKind::Conflict, cause));
            }
        };
        Ok(Self { server, path, arrivals })
    }

    pub async fn next(&mut self) -> Option<Arrival> {
        self.arrivals.recv().await
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.server.routes.lock().remove(&self.path);
    }
}

impl Server {
    async fn at(host: &str, port: u16) -> Result<Arc<Self>, Error> {
        let (mut sockets, address) = (SOCKETS.lock().await, (host.to_owned(), port));
        if let Some(server) = sockets.get(&address).and_then(|(server, _)| server.upgrade()) {
            return Ok(server);
        }
        // A port is free only once its aborted task has ended.
        for (_, (_, task)) in sockets.extract_if(.., |_, (server, _)| server.strong_count() == 0).collect::<Vec<_>>() {
            let _ = task.await;
        }
        let taken = |e| Error::passing(format_args!("cannot listen on {host}:{port} (webhookHost, webhookPort): {e}"));
        let (socket, routes) = (TcpListener::bind((host, port)).await.map_err(taken)?, Routes::default());
        let task = tokio::spawn(accept(socket, routes.clone()));
        let server = Arc::new(Self { routes, task: task.abort_handle() });
        sockets.insert(address, (Arc::downgrade(&server), task));
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(socket: TcpListener, routes: Routes) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = socket.accept(), if connections.len() < MOST_CONNECTIONS => match accepted {
                Ok((stream, _)) => drop(connections.spawn(routes.clone().converse(stream))),
                // Such as no free descriptor, which would fail again at once.
                Err(_) => tokio::time::sleep(Duration::from_millis(250)).await,
            },
        }
    }
}

impl Routes {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Route>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn find(&self, path: &str) -> Option<Route> {
        self.lock().get(path.trim_end_matches('/')).cloned()
    }

    /// One request, so that an idle connection holds no place.
    async fn converse(self, stream: TcpStream) {
        let service = service_fn(|request| {
            let routes = self.clone();
            async move { Ok::<_, Infallible>(routes.answer(request).await.into_response()) }
        });
        let mut http = http1::Builder::new();
        http.keep_alive(false).max_buf_size(LARGEST_HEAD).timer(TokioTimer::new()).header_read_timeout(TIME_TO_READ);
        let _ = timeout(LONGEST_CONNECTION, http.serve_connection(TokioIo::new(stream), service)).await;
    }

    async fn answer(self, request: hyper::Request<Incoming>) -> Result<Response, StatusCode> {
        let (head, body) = request.into_parts();
        let Some(route) = self.find(head.uri.path()) else {
            let shelved = shelf::locate(head.uri.path()).filter(|_| matches!(head.method, Method::GET | Method::HEAD));
            let (route, name) =
                shelved.and_then(|(path, name)| Some((self.find(path)?, name))).ok_or(StatusCode::NOT_FOUND)?;
            return shelf::fetch(&route.folder, name).await.ok_or(StatusCode::NOT_FOUND);
        };
        if !matches!(head.method, Method::GET | Method::POST) {
            return Err(StatusCode::METHOD_NOT_ALLOWED);
        }
        let body = timeout(TIME_TO_READ, to_bytes(Body::new(body), route.largest_body)).await;
        let body = body.map_err(|_| StatusCode::REQUEST_TIMEOUT)?.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;
        let query = head.uri.query().unwrap_or_default().to_owned();
        let (answer, answered) = oneshot::channel();
        let request = Request { method: head.method, query, headers: head.headers, body };
        route.arrivals.try_send((request, answer)).map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
        answered.await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)
    }
}
