//! Stands between the bot and Synapse, as a reverse proxy would, to watch the traffic and to inject faults.

use std::{
    collections::HashSet,
    future::pending,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    body::{Body, to_bytes},
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::json;
use tokio::{net::TcpListener, sync::watch, task::JoinSet};

use super::homeserver::Homeserver;
use crate::platforms::Fault;

#[derive(Default)]
pub struct Traffic {
    /// The bot asks who it is, or logs in, once each time that it starts.
    pub starts: usize,
    /// It has waited in a poll, so it has a cursor.
    pub polled: bool,
    /// Events of the bot's that Synapse took.
    pub sends: usize,
    pub typed_in: HashSet<String>,
    pub violations: Vec<String>,
    /// What became of the link; a new start mends all but a revoked one.
    link: Option<Fault>,
    sending: Option<Fault>,
    limited_until: Option<Instant>,
}

pub struct Front {
    pub url: String,
    pub traffic: Arc<watch::Sender<Traffic>>,
    _task: JoinSet<()>,
}

impl Front {
    pub async fn start(server: Homeserver) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
        let url = format!("http://{}", listener.local_addr().expect("an address"));
        let (traffic, mut task) = (Arc::new(watch::Sender::default()), JoinSet::new());
        let app = Router::new().fallback(pass).with_state((server, traffic.clone()));
        task.spawn(async { axum::serve(listener, app).await.expect("a server") });
        Self { url, traffic, _task: task }
    }

    pub fn inject(&self, fault: Fault) -> bool {
        self.traffic.send_if_modified(|traffic| {
            match fault {
                Fault::Disconnect | Fault::Freeze | Fault::Revoke => traffic.link = Some(fault),
                Fault::RateLimit { .. } | Fault::FailSends | Fault::RefuseSend | Fault::SwallowAnswer => {
                    traffic.sending = Some(fault);
                }
                Fault::Heal => (traffic.link, traffic.sending) = (None, None),
                Fault::RejectFormatting | Fault::Conflict | Fault::MissingIntent => return false,
            }
            true
        })
    }
}

async fn pass(
    State((server, traffic)): State<(Homeserver, Arc<watch::Sender<Traffic>>)>,
    request: Request,
) -> Response {
    let path = request.uri().to_string();
    let is_send = path.contains("/send/m.room.");
    let mut fault = None;
    traffic.send_modify(|traffic| {
        if path.ends_with("/whoami") || path.ends_with("/login") {
            traffic.starts += 1;
            traffic.link = traffic.link.filter(|link| *link == Fault::Revoke);
        }
        traffic.polled |= path.contains("/sync?") && path.contains("since=") && !path.contains("timeout=0");
        fault = if is_send { traffic.sending_fault() } else { None };
    });
    let mut changes = traffic.subscribe();
    let broken = async { changes.wait_for(|traffic| traffic.link.is_some()).await.ok()?.link };
    let response = tokio::select! {
        biased;
        link = broken => return match link {
            Some(Fault::Revoke) => refuse(StatusCode::UNAUTHORIZED, "M_UNKNOWN_TOKEN", None),
            Some(Fault::Freeze) => pending().await,
            _ => Body::from_stream(futures_util::stream::iter([Err::<Vec<u8>, _>("cut")])).into_response(),
        },
        response = async {
            match fault {
                Some(Fault::RateLimit { seconds }) => refuse(StatusCode::TOO_MANY_REQUESTS, "M_LIMIT_EXCEEDED", Some(seconds)),
                Some(Fault::FailSends) => refuse(StatusCode::INTERNAL_SERVER_ERROR, "M_UNKNOWN", None),
                Some(Fault::RefuseSend) => refuse(StatusCode::FORBIDDEN, "M_FORBIDDEN", None),
                _ => forward(&server, request).await,
            }
        } => response,
    };
    traffic.send_modify(|traffic| {
        let status = response.status();
        traffic.sends += usize::from(path.contains("/send/") && status.is_success());
        if let Some((room, _)) = path.split_once("/typing/").filter(|_| status.is_success()) {
            traffic.typed_in.extend(room.rsplit('/').next().map(|id| id.replace("%21", "!").replace("%3A", ":")));
        }
        if is_send && fault.is_none() && [400, 413].contains(&status.as_u16()) {
            traffic.violations.push(format!("{path} was answered with {status}"));
        }
    });
    if fault == Some(Fault::SwallowAnswer) { pending().await } else { response }
}

impl Traffic {
    fn sending_fault(&mut self) -> Option<Fault> {
        if let Some(wait) = self.limited_until.and_then(|end| end.checked_duration_since(Instant::now())) {
            self.violations.push("a send during a rate limit".into());
            return Some(Fault::RateLimit { seconds: wait.as_secs() + 1 });
        }
        let fault = self.sending;
        self.sending = fault.filter(|fault| *fault == Fault::FailSends);
        if let Some(Fault::RateLimit { seconds }) = fault {
            self.limited_until = Some(Instant::now() + Duration::from_secs(seconds));
        }
        fault
    }
}

async fn forward(server: &Homeserver, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else { return StatusCode::BAD_REQUEST.into_response() };
    let request = server.http.request(head.method, format!("{}{}", server.url, head.uri));
    let response = request.headers(head.headers).body(body).send().await.expect("Synapse");
    let (status, mut headers) = (response.status(), response.headers().clone());
    headers.remove("transfer-encoding");
    (status, headers, response.bytes().await.expect("Synapse")).into_response()
}

fn refuse(status: StatusCode, code: &str, wait_seconds: Option<u64>) -> Response {
    let mut body = json!({ "errcode": code, "error": "injected" });
    if let Some(seconds) = wait_seconds {
        body["retry_after_ms"] = (seconds * 1000).into();
    }
    (status, Json(body)).into_response()
}
