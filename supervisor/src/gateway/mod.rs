//! One port, two thin fronts, one set of methods: OpenClaw's WebSocket frames, and JSON-RPC 2.0 at `POST /rpc`.

mod auth;
mod caller;
mod handshake;
mod limiter;
mod listen;
mod mcp;
mod methods;
mod pairing;
mod peer;
mod rpc;
mod scrape;
mod socket;
mod stream;
pub mod tls;
mod webhooks;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::routing::{get, post};
use axum::{Json, Router};
pub use caller::Caller;
use limiter::Limiter;
pub use listen::bind;
use methods::Methods;
use serde_json::json;
use stream::Allowance;
use tokio::net::TcpListener;

use crate::app::App;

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

pub async fn serve(app: Arc<App>, listener: TcpListener) {
    let gateway =
        Arc::new(Gateway { methods: Methods::new(app.clone()), limiter: Limiter::default(), app: app.clone() });
    let alive = || async { Json(json!({"ok": true, "status": "live"})) };
    // Nothing is served before the store has been recovered.
    let ready = || async { Json(json!({"ok": true, "ready": true})) };
    let router = Router::new()
        .route("/", get(socket::upgrade))
        .route("/page/{*name}", get(crate::page::files::serve))
        .route("/rpc", post(rpc::handle))
        .route("/metrics", get(scrape::handle))
        .route("/api/diagnostics/prometheus", get(scrape::handle))
        .route("/health", get(alive))
        .route("/healthz", get(alive))
        .route("/ready", get(ready))
        .route("/readyz", get(ready))
        .merge(mcp::routes(&gateway))
        .merge(webhooks::routes(&gateway))
        .with_state(gateway);
    listen::accept_all(app, listener, router).await;
}
