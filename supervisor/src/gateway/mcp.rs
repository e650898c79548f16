//! MCP over streamable HTTP. It keeps no state between requests, so a restart ends no client's session.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Extension, Router};
use futures_util::FutureExt;
use openclaw_node::state::read_optional;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};

use super::peer::Peer;
use super::{Caller, Gateway, Link, auth};
use crate::editors::mcp::calls::Calls;
use crate::editors::mcp::{Server, token_file};
use crate::redact;

pub fn routes(_gateway: &Arc<Gateway>) -> Router<Arc<Gateway>> {
    Router::new().route("/mcp", any(handle))
}

async fn handle(State(gateway): State<Arc<Gateway>>, Extension(link): Extension<Link>, request: Request) -> Response {
    let settings = gateway.app.settings();
    let config = &settings.config.gateway;
    let peer = Peer::identify(config, link.address, request.headers().clone());
    let peer = match peer.and_then(|peer| peer.check_origin(config).map(|()| peer)) {
        Ok(peer) => peer,
        Err(refusal) => return (StatusCode::FORBIDDEN, refusal.message).into_response(),
    };
    if let Err(refusal) = gateway.limiter.check(config.auth.rate_limit, &peer) {
        return (StatusCode::TOO_MANY_REQUESTS, refusal.message).into_response();
    }
    if !holds_token(&gateway, &peer) {
        gateway.limiter.count_failure(config.auth.rate_limit, &peer);
        let how = "unauthorized: /mcp takes only the bearer token that `openclaw-supervisor mcp token` prints";
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], how).into_response();
    }
    link.allowance.lift();

    let app = gateway.app.clone();
    let method = move |method, params| {
        let gateway = gateway.clone();
        async move { gateway.methods.call(Caller::mcp(), None, method, &params).await }.boxed()
    };
    let server = Server(Calls { app, method: Arc::new(method) });
    // A page that rebinds a name to us has no token, so the name that it came by does not matter.
    let options = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(settings.config.limits.frame_bytes.get())
        .disable_allowed_hosts();
    let service =
        StreamableHttpService::new(move || Ok(server.clone()), Arc::new(NeverSessionManager::default()), options);
    service.handle(request).await.into_response()
}

/// The file is read each time, so that a new token takes effect at once.
fn holds_token(gateway: &Gateway, peer: &Peer) -> bool {
    let token = read_optional(&token_file(&gateway.app.settings().home)).ok().flatten().unwrap_or_default();
    redact::remember(token.trim());
    peer.bearer().is_some_and(|offer| !token.trim().is_empty() && auth::same(offer, token.trim()))
}
