//! One child's proxy: CONNECT tunnels, plain HTTP, and the door to its model route.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION};
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::dial::{DialError, connect, dial};
use super::http::{BoxError, Reply, reply, root_cause, strip_hop_by_hop, whole};
use super::idle::{IdleLimited, relay};
use super::publish::Member;
use super::{Egress, Judge, ModelRoute, Target, Token};
use crate::{Exit, Namespace};

/// Also the life of an unused keep-alive connection, so it outlasts the pools of common clients (90 s at most).
const HEAD_DEADLINE: Duration = Duration::from_secs(120);
const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: usize = 64 * 1024;

/// What one child may do through its proxy.
pub struct ProxySpec {
    /// The password in the child's proxy URL. Without one, any local program reaches what the judge allows.
    pub token: Option<Token>,
    pub judge: Arc<dyn Judge>,
    /// Served on the same port, under a key of its own.
    pub model: Option<ModelRoute>,
}

/// A running proxy. Dropping it cuts every connection and answers no more, which revokes the token and the model key.
pub struct Proxy {
    shared: Arc<Shared>,
    _stop: DropGuard,
}

struct Shared {
    egress: Egress,
    spec: ProxySpec,
    exit: Arc<Exit>,
    inside: OnceLock<Namespace>,
    stop: CancellationToken,
}

/// A place among the open connections. A tunnel keeps it after its HTTP connection has ended.
type Slot = Arc<OwnedSemaphorePermit>;

impl Proxy {
    pub(super) fn start(egress: Egress, exit: Arc<Exit>, spec: ProxySpec) -> Self {
        let stop = CancellationToken::new();
        let shared = Arc::new(Shared { egress, spec, exit, inside: OnceLock::new(), stop: stop.clone() });
        shared.spawn(shared.clone().listen());
        Self { shared, _stop: stop.drop_guard() }
    }

    /// Call when the child has started, if it has a namespace. Its servers on `ports` then appear on the host's
    /// loopback, and it reaches all of its own servers even if it sends every request to the proxy.
    pub fn attach(&self, namespace: Namespace, ports: &[u16]) {
        let member = Member { namespace: namespace.clone(), left: self.shared.stop.clone() };
        self.shared.inside.get_or_init(|| namespace);
        for &port in ports {
            // The user's own server may have the port. That is no reason to keep an agent from working.
            if let Err(error) = self.shared.egress.published.join(port, member.clone()) {
                tracing::warn!("port {port} in `sandbox.ports` is not published: {error}");
            }
        }
    }
}

impl Shared {
    fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    async fn listen(self: Arc<Self>) {
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let mut stream = self.exit.accept().await;
            if let Ok(slot) = slots.clone().try_acquire_owned() {
                self.spawn(self.clone().converse(stream, Arc::new(slot)));
            } else {
                let busy = format!(
                    "HTTP/1.1 503 The sandbox allows {MAX_CONNECTIONS} open connections\r\nContent-Length: 0\r\n\r\n"
                );
                // A new socket's buffer is empty, so this cannot wait; a client that has gone needs no answer.
                stream.write_all(busy.as_bytes()).await.ok();
            }
        }
    }

    async fn converse(self: Arc<Self>, stream: TcpStream, slot: Slot) {
        let service = service_fn(|request| {
            let (shared, slot) = (self.clone(), slot.clone());
            async move { Ok::<_, Infallible>(shared.answer(request, slot).await) }
        });
        let connection = hyper::server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_DEADLINE)
            .max_buf_size(MAX_HEAD_BYTES)
            .preserve_header_case(true)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(IdleLimited::new(stream)), service);
        if let Err(error) = connection.with_upgrades().await {
            tracing::debug!(%error, "a connection to the proxy broke");
        }
    }

    async fn answer(&self, request: Request<Incoming>, slot: Slot) -> Reply {
        let Some(authority) = request.uri().authority() else {
            return self.answer_model(request).await;
        };
        if !self.is_authorized(&request) {
            let message = "This proxy needs the user name and password that are in the variable HTTPS_PROXY.";
            let mut reply = text(StatusCode::PROXY_AUTHENTICATION_REQUIRED, message);
            reply.headers_mut().insert(PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"sandbox\""));
            return reply;
        }
        let tunnel = request.method() == Method::CONNECT;
        if !tunnel && request.uri().scheme_str() != Some("http") {
            return text(StatusCode::BAD_REQUEST, "This proxy forwards http:// URLs; use CONNECT for anything else.");
        }
        let Some(target) = Target::parse(authority, (!tunnel).then_some(80)) else {
            return text(StatusCode::BAD_REQUEST, "The target is not a valid host and port.");
        };
        let stream = match self.reach(&target).await {
            Ok(stream) => stream,
            Err(DialError::Failed(error)) => return unreachable(&target, &error),
            Err(DialError::Refused(refusal)) => {
                let mut reply = text(StatusCode::FORBIDDEN, &refusal.to_string());
                // Most clients show only the status line of a refused CONNECT.
                reply.extensions_mut().insert(ReasonPhrase::from_static(b"Blocked by sandbox.hosts"));
                self.spec.judge.refused(refusal);
                return reply;
            }
        };
        if tunnel {
            self.spawn(async move {
                if let Ok(client) = hyper::upgrade::on(request).await {
                    relay(TokioIo::new(client), stream).await;
                }
                drop(slot);
            });
            return Response::new(whole(""));
        }
        self.forward(request, stream).await.unwrap_or_else(|error| unreachable(&target, &*error))
    }

    async fn answer_model(&self, request: Request<Incoming>) -> Reply {
        match &self.spec.model {
            Some(route) => route.answer(request, &self.egress.clients).await,
            None => text(StatusCode::NOT_FOUND, "This is the sandbox's proxy, and this process has no model route."),
        }
    }

    fn is_authorized(&self, request: &Request<Incoming>) -> bool {
        let Some(token) = &self.spec.token else { return true };
        request.headers().get(PROXY_AUTHORIZATION).is_some_and(|header| token.is_password_in(header.as_bytes()))
    }

    async fn reach(&self, target: &Target) -> Result<TcpStream, DialError> {
        // A client that ignores NO_PROXY asks the proxy for the model route, which is the proxy.
        if target.is_loopback() && target.port == self.exit.port() {
            return connect(vec![Ipv4Addr::LOCALHOST.into()], target.port).await.map_err(DialError::Failed);
        }
        // The child's own loopback comes first, as it would without a proxy.
        if let Some(inside) = self.inside.get().filter(|_| target.is_loopback())
            && let Ok(stream) = inside.connect(target.port).await
        {
            return stream.set_nodelay(true).map(|()| stream).map_err(DialError::Failed);
        }
        dial(target, &*self.spec.judge, self.egress.gateway_port).await
    }

    /// One request on one connection, so that each is judged by itself.
    async fn forward(&self, mut request: Request<Incoming>, stream: TcpStream) -> Result<Reply, BoxError> {
        let host = HeaderValue::from_str(request.uri().authority().map_or("", |authority| authority.as_str()))?;
        let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
        *request.uri_mut() = Uri::try_from(format!("{}{query}", request.uri().path()))?;
        strip_hop_by_hop(request.headers_mut());
        // The child's own Host header could name another site at the same address.
        request.headers_mut().insert(HOST, host);

        let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
            .preserve_header_case(true)
            .handshake(TokioIo::new(IdleLimited::new(stream)))
            .await?;
        self.spawn(connection);
        let mut response = sender.send_request(request).await?;
        strip_hop_by_hop(response.headers_mut());
        Ok(response.map(|body| body.map_err(BoxError::from).boxed_unsync()))
    }
}

fn text(status: StatusCode, message: &str) -> Reply {
    reply(status, "text/plain; charset=utf-8", format!("{message}\n"))
}

fn unreachable(target: &Target, error: &(dyn std::error::Error + 'static)) -> Reply {
    text(StatusCode::BAD_GATEWAY, &format!("{target} is allowed, but could not be reached: {}", root_cause(error)))
}
