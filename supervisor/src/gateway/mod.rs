//! One port, two thin fronts, one set of methods: OpenClaw's WebSocket frames, and JSON-RPC 2.0 at `POST /rpc`.

mod auth;
mod caller;
mod handshake;
mod limiter;
mod mcp;
mod methods;
mod pairing;
mod peer;
mod rpc;
mod socket;
mod stream;
mod webhooks;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::extract::Request;
use axum::routing::{get, post};
use axum::{Json, Router};
pub use caller::Caller;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use limiter::Limiter;
use methods::Methods;
use serde_json::json;
use stream::{Allowance, Metered};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::app::App;

const MAX_CONNECTIONS: usize = 4096;
/// For a request's head, and for the `connect` frame.
const GREETING_TIMEOUT: Duration = Duration::from_secs(15);

struct Gateway {
    app: Arc<App>,
    methods: Methods,
    limiter: Limiter,
}

/// The connection that a request came over.
#[derive(Clone)]
struct Link {
    address: SocketAddr,
    allowance: Allowance,
}

pub async fn bind(settings: &crate::config::Gateway) -> Result<TcpListener> {
    let address = SocketAddr::new(settings.address(), settings.port());
    TcpListener::bind(address).await.map_err(|error| match error.kind() {
        std::io::ErrorKind::AddrInUse => anyhow!(
            "port {} is already in use, perhaps by OpenClaw. Stop that program, or choose another port with --port or gateway.port",
            address.port()
        ),
        _ => anyhow!("cannot listen on {address}: {error}. Check gateway.bind and gateway.port"),
    })
}

pub async fn serve(app: Arc<App>, listener: TcpListener) {
    let gateway =
        Arc::new(Gateway { methods: Methods::new(app.clone()), limiter: Limiter::default(), app: app.clone() });
    let alive = || async { Json(json!({"ok": true, "status": "live"})) };
    let router = Router::new()
        .route("/", get(socket::upgrade))
        .route("/rpc", post(rpc::handle))
        .route("/health", get(alive))
        .route("/healthz", get(alive))
        .merge(mcp::routes(&gateway))
        .merge(webhooks::routes(&gateway))
        .with_state(gateway);

    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let (stream, address) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(200)).await;
                continue;
            }
        };
        let link = Link { address, allowance: Allowance::default() };
        let stream = TokioIo::new(Metered::new(stream, link.allowance.clone(), place));
        let router = TowerToHyperService::new(router.clone());
        let service = service_fn(move |mut request: Request<Incoming>| {
            link.allowance.renew();
            request.extensions_mut().insert(link.clone());
            router.call(request)
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        let connection =
            http.timer(TokioTimer::new()).header_read_timeout(GREETING_TIMEOUT).serve_connection(stream, service);
        app.spawn(async { drop(connection.with_upgrades().await) });
    }
}
