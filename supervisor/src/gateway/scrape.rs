//! The metrics, for whoever may read.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use openclaw_policies::scopes::Scope;

use super::methods::fault;
use super::{Gateway, Link, rpc};
use crate::metrics::prometheus;

pub async fn handle(
    State(gateway): State<Arc<Gateway>>,
    Extension(link): Extension<Link>,
    headers: HeaderMap,
) -> Response {
    let settings = gateway.app.settings();
    match rpc::admit(&gateway, &settings, &link, headers).await.map(|caller| caller.require(Scope::Read)) {
        Err(refusal) => return *refusal,
        Ok(Err(refusal)) => return rpc::refuse(StatusCode::FORBIDDEN, refusal),
        Ok(Ok(())) => link.allowance.lift(),
    }
    if !settings.config.diagnostics.is_enabled() {
        return (StatusCode::NOT_FOUND, "diagnostics.enabled is false\n").into_response();
    }
    match prometheus::page(&gateway.app).await {
        Ok(page) => ([(header::CONTENT_TYPE, prometheus::CONTENT_TYPE)], page).into_response(),
        Err(error) => rpc::refuse(StatusCode::SERVICE_UNAVAILABLE, fault(error)),
    }
}
