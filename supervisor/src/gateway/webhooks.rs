//! `POST /hooks/...`: who may call, and how much. A request is answered only once its turn is on disk.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderName, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Extension, Json, Router};
use openclaw_protocol::ErrorCode;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::limiter::Limiter;
use super::methods::fault;
use super::peer::Peer;
use super::{Gateway, Link};
use crate::app::App;
use crate::config::RateLimit;
use crate::hooks::HooksSettings;
use crate::hooks::inbound::{self, Proof};
use crate::inbox::{self, Status};
use crate::schedule::was_refused;
use crate::store::{self, Tx};

const MAX_BODY_BYTES: usize = 256 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const REQUESTS_PER_MINUTE: u32 = 120;
const MINUTE: Duration = Duration::from_secs(60);
/// Loopback counts too, as a tunnel makes every sender look local.
const FAILURES: RateLimit = RateLimit {
    max_attempts: NonZeroU32::MIN.saturating_add(19),
    window_ms: 60_000,
    lockout_ms: 60_000,
    exempt_loopback: false,
};

/// Apart from the gateway's own, so that a sender with a wrong token locks no operator out.
#[derive(Default)]
struct Limits {
    failures: Limiter,
    /// The start of the current minute, and the requests in it.
    window: Mutex<Option<(Instant, u32)>>,
}

struct Refusal {
    status: StatusCode,
    problem: String,
    retry_after: Option<Duration>,
}

/// `hooks.path` follows a reload, so this takes whatever no other route has.
pub fn routes(_gateway: &Arc<Gateway>) -> Router<Arc<Gateway>> {
    let limits = Arc::new(Limits::default());
    let handle = move |State(gateway): State<Arc<Gateway>>, Extension(link): Extension<Link>, request: Request| async move {
        answer(&gateway.app, &limits, link, request).await
    };
    Router::new().route("/{*path}", any(handle))
}

async fn answer(app: &Arc<App>, limits: &Limits, link: Link, request: Request) -> Result<Response, Refusal> {
    let (settings, (head, body)) = (app.settings(), request.into_parts());
    let config = &settings.config.hooks;
    let below = head.uri.path().strip_prefix(&format!("{}/", config.base_path())).filter(|_| config.enabled);
    let Some(path) = below.map(|path| path.trim_matches('/').to_owned()) else {
        return Ok(StatusCode::NOT_FOUND.into_response());
    };
    if head.method != Method::POST {
        return Ok((StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")]).into_response());
    }
    let query = form(head.uri.query().unwrap_or_default().as_bytes());
    if query.contains_key("token") {
        return Err(refuse(
            StatusCode::BAD_REQUEST,
            "a URL gets into logs, so send the token as `Authorization: Bearer`",
        ));
    }
    let peer = Peer::identify(&settings.config.gateway, link.address, head.headers);
    let peer = peer.map_err(|refusal| refuse(StatusCode::FORBIDDEN, refusal.message))?;
    limits.failures.check(FAILURES, &peer).map_err(|refusal| too_many(refusal.message, MINUTE))?;
    let Some((proof, body)) = authenticate(config, &path, &peer, &link, body).await? else {
        limits.failures.count_failure(FAILURES, &peer);
        return Err(refuse(StatusCode::UNAUTHORIZED, "the token or the signature is missing or wrong"));
    };
    limits.count(config.requests_per_minute.map_or(REQUESTS_PER_MINUTE, u32::from))?;

    let payload = parse(&peer, &body)?;
    let named = peer.header("idempotency-key").or(peer.header("x-openclaw-idempotency-key"));
    let idempotency_key = match proof {
        Proof::Token => {
            named.or(payload["idempotencyKey"].as_str().filter(|key| !key.trim().is_empty())).map(str::to_owned)
        }
        // No header is signed, so whoever overheard the request could send it again under a new key.
        Proof::Signature | Proof::SignatureFor(_) => Some(hex::encode(Sha256::digest(&body))),
    };
    let waits = path == "agent" && payload["waitForCompletion"] == true;
    let request = inbound::Request { path, proof, payload, headers: harmless_headers(&peer), query, idempotency_key };
    let orders = inbound::orders(&settings, &request)?;
    let orders =
        orders.ok_or_else(|| refuse(StatusCode::NOT_FOUND, "no entry of hooks.mappings takes this request"))?;
    let run_ids: Vec<_> = orders.iter().map(|order| order.work.run_id.clone()).collect();
    let Some(first) = orders.first() else { return Ok(StatusCode::NO_CONTENT.into_response()) };
    let (run_id, mode, task_app) = (first.work.run_id.clone(), first.wake, app.clone());
    let is_new = app.store.run(move |tx| inbound::accept(&task_app, tx, orders)).await?;

    let mut answer =
        json!({"ok": true, "runId": run_id, "mode": mode, "eventOutcome": if is_new { "queued" } else { "coalesced" }});
    if run_ids.len() > 1 {
        (answer["dispatched"], answer["runIds"]) = (json!(run_ids.len()), json!(run_ids));
    }
    if waits {
        answer["completion"] = completion(app, run_id).await?;
    }
    Ok(Json(answer).into_response())
}

/// No body is read from a sender who has neither the token nor a signature.
async fn authenticate(
    config: &HooksSettings,
    path: &str,
    peer: &Peer,
    link: &Link,
    body: Body,
) -> Result<Option<(Proof, Bytes)>, Refusal> {
    let offer = peer.bearer().or(peer.header("x-openclaw-token"));
    let has_token = offer.is_some_and(|token| inbound::is_token(config, token));
    let signers = inbound::signers(config, path).into_iter();
    let signed: Vec<_> =
        signers.filter_map(|(proof, header, secret)| Some((proof, peer.header(header)?, secret))).collect();
    if !has_token && signed.is_empty() {
        return Ok(None);
    }
    link.allowance.lift();
    let limit = config.max_body_bytes.map_or(MAX_BODY_BYTES, usize::from);
    let body = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, limit)).await;
    let body = body.map_err(|_| refuse(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time"))?;
    let too_large =
        |_| refuse(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {limit} bytes (hooks.maxBodyBytes)"));
    let body = body.map_err(too_large)?;
    let proof = signed.into_iter().find(|(_, signature, secret)| inbound::is_signed(secret, signature, &body));
    Ok(proof.map(|(proof, ..)| proof).or(has_token.then_some(Proof::Token)).map(|proof| (proof, body)))
}

/// `curl -d` calls its JSON a form, so the content decides first.
fn parse(peer: &Peer, body: &[u8]) -> Result<Value, Refusal> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii();
    let is_form = peer.header("content-type").is_some_and(|kind| kind.starts_with("application/x-www-form-urlencoded"));
    if body.is_empty() || is_form && !matches!(body.first(), Some(b'{' | b'[')) {
        let fields = form(body);
        // GitHub's default: the JSON as the one field of a form.
        let wrapped = fields.get("payload").filter(|_| fields.len() == 1).and_then(Value::as_str);
        return Ok(wrapped.and_then(|json| serde_json::from_str(json).ok()).unwrap_or(fields).into());
    }
    serde_json::from_slice(body)
        .map_err(|error| refuse(StatusCode::BAD_REQUEST, format!("the body is not JSON: {error}")))
}

fn form(encoded: &[u8]) -> Map<String, Value> {
    url::form_urlencoded::parse(encoded).map(|(name, value)| (name.into_owned(), value.into())).collect()
}

fn harmless_headers(peer: &Peer) -> Map<String, Value> {
    let is_secret = |name: &HeaderName| {
        ["authorization", "cookie", "token", "signature", "secret", "api-key"]
            .iter()
            .any(|word| name.as_str().contains(word))
    };
    let harmless = peer.headers.iter().filter(|(name, _)| !is_secret(name));
    harmless.filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into()))).collect()
}

/// How the turn ended. A sender never gets its text.
async fn completion(app: &Arc<App>, run_id: String) -> anyhow::Result<Value> {
    let task_app = app.clone();
    let find = move |tx: &Tx| {
        store::inbox::find(tx, &run_id)?.map(|it| Ok((it.id, inbox::outcome(&task_app, tx, it.id)?))).transpose()
    };
    let Some((id, pending)) = app.store.run(find).await? else { return Ok(Value::Null) };
    let outcome = pending.get().await;
    if app.store.run(move |tx| store::inbox::get(tx, id)).await?.is_some_and(|it| was_refused(&it, &outcome)) {
        return Ok(json!({"status": "paused", "replyDisposition": "silent"}));
    }
    let is_visible = outcome.status == Status::Ok && !crate::delivery::without_silence(&outcome.text).is_empty();
    Ok(json!({"status": if outcome.status == Status::Ok { "ok" } else { "error" },
        "replyDisposition": if is_visible { "visible" } else { "silent" }}))
}

impl Limits {
    fn count(&self, most: u32) -> Result<(), Refusal> {
        let mut window = self.window.lock();
        window.take_if(|(start, _)| start.elapsed() >= MINUTE);
        let (start, count) = window.get_or_insert_with(|| (Instant::now(), 0));
        *count = count.saturating_add(1);
        let problem = || format!("that is over {most} requests a minute (hooks.requestsPerMinute)");
        if *count > most { Err(too_many(problem(), MINUTE.saturating_sub(start.elapsed()))) } else { Ok(()) }
    }
}

fn refuse(status: StatusCode, problem: impl Into<String>) -> Refusal {
    Refusal { status, problem: problem.into(), retry_after: None }
}

fn too_many(problem: String, wait: Duration) -> Refusal {
    Refusal { retry_after: Some(wait), ..refuse(StatusCode::TOO_MANY_REQUESTS, problem) }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        let error = fault(error);
        if error.code == ErrorCode::InvalidRequest {
            return refuse(StatusCode::BAD_REQUEST, error.message);
        }
        Self { retry_after: Some(MINUTE), ..refuse(StatusCode::SERVICE_UNAVAILABLE, error.message) }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let wait = self.retry_after.map(|wait| [(header::RETRY_AFTER, wait.as_secs().max(1).to_string())]);
        (self.status, wait, Json(json!({"ok": false, "error": self.problem}))).into_response()
    }
}
