//! The one receiver of every platform that posts its events to us.
//!
//! An adapter says what is particular to its platform in a [`Hook`]: how a request proves where it comes from, and
//! which events it holds. The receiver does the rest:
//!
//! - **One socket for each address.** Accounts with the same host and port share it and are told apart by path. It
//!   opens with the first of them and closes with the last.
//! - **Bounds** on connections, headers, bodies, waiting requests and the time that each may take.
//! - **Forgeries** get 401. Their cause is logged, at most once a minute, since it is usually a wrong secret.
//! - **Replays** never reach the inbox, even after a restart. They get 200, since a platform's own retry looks the same
//!   and would otherwise never end, but without the [`ACCEPTED`] header.
//! - **Acknowledgement** comes only once every event is committed. Requests are handled one at a time, in order.
//!
//! To add a platform:
//!
//! 1. In `build`, after `Setup::parse`, call [`Endpoint::read`] for `webhookHost`, `webhookPort`, `webhookPath` and
//!    `webhookUrl`. [`schema`] adds them to the adapter's schema.
//! 2. Implement [`Hook::open`]. Prove the request before parsing it, with [`same`], [`is_hmac_sha256`] or [`keys`]. Give
//!    each message the platform's own id and time: replays are told by those. A handshake is a [`Delivery::reply`].
//! 3. In `listen`, return [`serve`], with [`probe`] to watch over the credential.
//! 4. A platform that takes files only as links gets them from [`Endpoint::publish`].
//!
//! `tests/src/platforms/fake/webhook.rs` is the other end, for a platform's fake.

mod endpoint;
mod jwt;
pub mod keys;
mod ledger;
mod server;
mod shelf;

use std::time::{Duration, Instant};

use aws_lc_rs::hmac;
use axum::{
    http::{HeaderMap, HeaderValue, Method, StatusCode},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
pub use endpoint::{Endpoint, USUAL_PORT, schema};
use ledger::{Ledger, Mark};
use serde::de::DeserializeOwned;
use serde_json::Value;
use subtle::ConstantTimeEq;

use crate::{
    Error, ErrorKind, Event, Inbox, Press,
    web::{understand, within},
};

/// On an answer to a request whose events were committed just now. OpenClaw sets the same header.
pub const ACCEPTED: &str = "x-openclaw-delivery-accepted";
const TIME_TO_OPEN: Duration = Duration::from_secs(30);
const WARN_EVERY: Duration = Duration::from_secs(60);
/// One fewer than the silent pings after which the caller restarts a channel without learning why.
const FAILED_PROBES: u32 = 3;

pub trait Hook: Send {
    const LARGEST_BODY: usize = 1 << 20;

    /// Proves that the platform sent `request`, a GET or a POST, and reads it. It may be a replay, so nothing may be
    /// done on its word here. What is genuine and of no interest is an empty [`Delivery`].
    fn open(&mut self, request: &Request) -> impl Future<Output = Result<Delivery, Refusal>> + Send;

    /// Shows `notice` to the presser, once `press` is committed. What it returns replaces [`Delivery::reply`].
    fn notify(
        &mut self,
        _: &Request,
        _: &Press,
        _notice: Option<String>,
    ) -> impl Future<Output = Option<Reply>> + Send {
        async { None }
    }
}

/// Whole, and not yet trusted.
pub struct Request {
    pub method: Method,
    query: String,
    headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    /// Empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// A decoded parameter of the URL; empty if it is absent.
    pub fn query(&self, name: &str) -> String {
        let mut pairs = url::form_urlencoded::parse(self.query.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into()).unwrap_or_default()
    }

    pub fn bearer(&self) -> &str {
        let header = self.header("authorization").split_once(' ');
        header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token.trim())
    }

    /// The body. One of an unknown shape is logged, and should be acknowledged so that it blocks nothing.
    pub fn json<T: DeserializeOwned>(&self) -> Option<T> {
        understand(&String::from_utf8_lossy(&self.body))
    }
}

#[derive(Default)]
pub struct Delivery {
    pub events: Vec<Event>,
    /// The body of the 200.
    pub reply: Reply,
}

impl FromIterator<Event> for Delivery {
    fn from_iter<I: IntoIterator<Item = Event>>(events: I) -> Self {
        Self { events: events.into_iter().collect(), reply: Reply::default() }
    }
}

pub enum Reply {
    Text(String),
    Json(Value),
}

impl Default for Reply {
    fn default() -> Self {
        Self::Text(String::new())
    }
}

pub enum Refusal {
    /// Says what was wrong and which setting to check. It is logged, and never told to the sender.
    Forged(&'static str),
    /// It cannot be judged now, so the platform should post it again.
    Unavailable(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Unavailable(error)
    }
}

pub fn require(proven: bool, otherwise: &'static str) -> Result<(), Refusal> {
    proven.then_some(()).ok_or(Refusal::Forged(otherwise))
}

/// Compares in constant time. An empty secret proves nothing.
pub fn same(given: &str, secret: &str) -> bool {
    !secret.is_empty() && bool::from(given.as_bytes().ct_eq(secret.as_bytes()))
}

pub fn is_hmac_sha256(signature: &[u8], secret: &str, signed: &[u8]) -> bool {
    hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), signed, signature).is_ok()
}

/// Receives until the inbox fails or `watch` ends. `watch` starts once the socket is open, and calls [`Inbox::alive`].
pub async fn serve<H: Hook>(
    endpoint: &Endpoint,
    inbox: &dyn Inbox,
    hook: H,
    watch: impl Future<Output = Error>,
) -> Error {
    let opening = async {
        Ok::<_, Error>((Ledger::open(&endpoint.folder).await?, server::Door::open(endpoint, H::LARGEST_BODY).await?))
    };
    let (ledger, mut door) = match opening.await {
        Ok(opened) => opened,
        Err(error) => return error,
    };
    let mut receiver = Receiver { path: &endpoint.path, inbox, hook, ledger, warned_at: None };
    let receive = async {
        while let Some((request, answer)) = door.next().await {
            match receiver.receive(&request).await {
                // A platform that has hung up posts it again.
                Ok(response) => drop(answer.send(response)),
                Err(error) => return error,
            }
        }
        Error::passing("the webhook's server stopped")
    };
    tokio::select! {
        error = watch => error,
        error = receive => error,
    }
}

/// Runs `check` every `ping`. A passing failure must repeat before it counts, since ending closes the webhook, and
/// some platforms never post an event twice.
pub async fn probe<F>(inbox: &dyn Inbox, ping: Duration, check: impl Fn() -> F) -> Error
where
    F: Future<Output = Result<(), Error>>,
{
    let mut failures = 0;
    loop {
        match within(ping.max(Duration::from_secs(5)), check()).await.map_err(Error::repeatable) {
            Ok(()) => {
                failures = 0;
                inbox.alive();
                tokio::time::sleep(ping).await;
            }
            Err(error) => {
                failures += 1;
                if error.kind != ErrorKind::Passing || failures == FAILED_PROBES {
                    return error;
                }
                tokio::time::sleep(ping / 6).await;
            }
        }
    }
}

struct Receiver<'a, H> {
    path: &'a str,
    inbox: &'a dyn Inbox,
    hook: H,
    ledger: Ledger,
    warned_at: Option<Instant>,
}

impl<H: Hook> Receiver<'_, H> {
    async fn receive(&mut self, request: &Request) -> Result<Response, Error> {
        let opened = within(TIME_TO_OPEN, async { Ok(self.hook.open(request).await) }).await;
        let Delivery { events, mut reply } = match opened.unwrap_or_else(|late| Err(late.into())) {
            Ok(delivery) => delivery,
            Err(refusal) => {
                let (status, cause) = match &refusal {
                    Refusal::Forged(cause) => (StatusCode::UNAUTHORIZED, *cause),
                    Refusal::Unavailable(error) => (StatusCode::SERVICE_UNAVAILABLE, error.message.as_str()),
                };
                self.warn(cause);
                return Ok(status.into_response());
            }
        };
        let mut accepted = false;
        for (index, event) in events.into_iter().enumerate() {
            let mark = Mark::of(&event, &request.body, index);
            if let Some(cause) = self.ledger.objection(mark) {
                self.warn(cause);
                continue;
            }
            let press = if let Event::Press(press) = &event { Some(press.clone()) } else { None };
            let notice = self.inbox.deliver(event, None).await?;
            self.ledger.record(mark).await?;
            accepted = true;
            if let Some(press) = press {
                reply = self.hook.notify(request, &press, notice).await.unwrap_or(reply);
            }
        }
        let mut response = match reply {
            Reply::Text(text) => text.into_response(),
            Reply::Json(json) => axum::Json(json).into_response(),
        };
        if accepted {
            response.headers_mut().insert(ACCEPTED, HeaderValue::from_static("durable"));
        }
        Ok(response)
    }

    fn warn(&mut self, cause: &str) {
        if self.warned_at.is_none_or(|at| at.elapsed() >= WARN_EVERY) {
            self.warned_at = Some(Instant::now());
            tracing::warn!("refused a request to the webhook {}: {cause}", self.path);
        }
    }
}
