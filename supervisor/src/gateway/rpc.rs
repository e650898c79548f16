//! The HTTP front: JSON-RPC 2.0, single or batched, with a bearer token.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::future::join_all;
use jsonrpsee::types::{ErrorCode, ErrorObject, Id};
use openclaw_backends::check_value_count;
use openclaw_policies::scopes::{Role, Scope};
use openclaw_protocol::WireError;
use openclaw_protocol::handshake::ClientInfo;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::caller::{known_scopes, name_of};
use super::methods::{fault, to_rpc_error};
use super::peer::Peer;
use super::{Caller, Gateway, Link, auth};
use crate::config::Settings;
use crate::store::devices;

const BODY_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_BATCH: usize = 100;

pub async fn handle(
    State(gateway): State<Arc<Gateway>>,
    Extension(link): Extension<Link>,
    request: Request,
) -> Response {
    let (head, body) = request.into_parts();
    let settings = gateway.app.settings();
    let caller = match admit(&gateway, &settings, &link, head.headers).await {
        Ok(caller) => caller,
        Err(refusal) => return *refusal,
    };

    link.allowance.lift();
    let limit = settings.config.limits.frame_bytes.get();
    let body = match tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, limit)).await {
        Ok(Ok(body)) => body,
        Ok(Err(_)) => {
            return refuse(
                StatusCode::PAYLOAD_TOO_LARGE,
                WireError::invalid(format!("the body is over {limit} bytes (limits.frameBytes)")),
            );
        }
        Err(_) => return refuse(StatusCode::REQUEST_TIMEOUT, WireError::invalid("the body did not arrive in time")),
    };
    if let Err(excess) = check_value_count(&body) {
        return refuse(StatusCode::PAYLOAD_TOO_LARGE, WireError::invalid(format!("the body holds {excess}")));
    }
    let answer = match serde_json::from_slice(&body) {
        Err(_) => Some(failure(ErrorCode::ParseError.into())),
        Ok(Value::Array(batch)) if !(1..=MAX_BATCH).contains(&batch.len()) => Some(failure(to_rpc_error(
            WireError::invalid(format!("a batch holds 1 to {MAX_BATCH} requests")),
            ErrorCode::InvalidRequest,
        ))),
        Ok(Value::Array(batch)) => {
            let answers: Vec<_> = join_all(batch.into_iter().map(|one| answer(&gateway, &caller, one)))
                .await
                .into_iter()
                .flatten()
                .collect();
            (!answers.is_empty()).then(|| json!(answers))
        }
        Ok(one) => answer(&gateway, &caller, one).await,
    };
    answer.map_or_else(|| StatusCode::NO_CONTENT.into_response(), |answer| Json(answer).into_response())
}

/// Who is asking, or the answer that turns them away.
pub async fn admit(
    gateway: &Gateway,
    settings: &Settings,
    link: &Link,
    headers: HeaderMap,
) -> Result<Caller, Box<Response>> {
    let config = &settings.config.gateway;
    let peer = Peer::identify(config, link.address, headers)
        .and_then(|peer| peer.check_origin(config).map(|()| peer))
        .map_err(|refusal| Box::new(refuse(StatusCode::FORBIDDEN, refusal)))?;
    if let Err(refusal) = gateway.limiter.check(config.auth.rate_limit, &peer) {
        let wait = [(header::RETRY_AFTER, refusal.retry_after_ms.unwrap_or_default().div_ceil(1000).to_string())];
        return Err(Box::new((wait, refuse(StatusCode::TOO_MANY_REQUESTS, refusal)).into_response()));
    }
    authenticate(gateway, settings, &peer).await.map_err(|refusal| {
        gateway.limiter.count_failure(config.auth.rate_limit, &peer);
        Box::new(([(header::WWW_AUTHENTICATE, "Bearer")], refuse(StatusCode::UNAUTHORIZED, refusal)).into_response())
    })
}

/// `None` for a notification.
async fn answer(gateway: &Gateway, caller: &Caller, sent: Value) -> Option<Value> {
    #[derive(Deserialize)]
    struct Call {
        #[serde(rename = "jsonrpc")]
        _version: jsonrpsee::types::TwoPointZero,
        method: String,
        #[serde(default)]
        params: Value,
    }
    let id = sent.get("id").cloned();
    let valid_id = id.as_ref().is_none_or(|id| id.is_string() || id.is_number() || id.is_null());
    let Some(call) = serde_json::from_value::<Call>(sent).ok().filter(|_| valid_id) else {
        return Some(failure(ErrorCode::InvalidRequest.into()));
    };
    let response: Box<RawValue> = gateway.methods.call_raw(caller.clone(), None, &call.method, &call.params).await;
    let mut response: Value = serde_json::from_str(response.get()).ok()?;
    response["id"] = id?;
    Some(response)
}

/// The gateway's own credential has every scope, and a paired operator's token has that device's.
async fn authenticate(gateway: &Gateway, settings: &Settings, peer: &Peer) -> Result<Caller, WireError> {
    let token = peer.bearer();
    let client = ClientInfo { id: "rpc".into(), ..ClientInfo::default() };
    let caller = Caller {
        role: Role::Operator,
        scopes: vec![Scope::Admin],
        client,
        device: None,
        user: None,
        by_device_token: false,
        wants_tool_events: false,
    };
    let refusal = match auth::check(&settings.config.gateway, peer, token.as_slice()) {
        Ok(user) => {
            let mut caller = Caller { user, ..caller };
            auth::narrow(&settings.config.gateway, peer, &mut caller);
            return Ok(caller);
        }
        Err(refusal) => refusal,
    };
    let Some(token) = token else { return Err(refusal) };
    let paired = gateway.app.store.run(devices::list).await.map_err(fault)?;
    let holder = paired.into_iter().find_map(|device| {
        let grant = device.grants.get(&name_of(&Role::Operator)).filter(|grant| auth::same(&grant.token, token))?;
        Some((known_scopes(&grant.scopes), device.id))
    });
    holder.map(|(scopes, id)| Caller { scopes, device: Some(id), by_device_token: true, ..caller }).ok_or(refusal)
}

pub fn refuse(status: StatusCode, refusal: WireError) -> Response {
    (status, Json(failure(to_rpc_error(refusal, ErrorCode::InvalidRequest)))).into_response()
}

fn failure(error: ErrorObject) -> Value {
    json!({"jsonrpc": "2.0", "id": Id::Null, "error": error})
}
