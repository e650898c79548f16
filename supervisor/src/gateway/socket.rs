//! The WebSocket front: the challenge, then requests in and responses and events out.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::future::OptionFuture;
use futures_util::stream::{FuturesUnordered, SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use openclaw_backends::check_value_count;
use openclaw_policies::scopes::Role;
use openclaw_protocol::WireError;
use openclaw_protocol::frame::{Event, Frame, Request};
use openclaw_protocol::handshake::{CHALLENGE_EVENT, Challenge};
use openclaw_protocol::mux::Mux;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, timeout};
use tokio_tungstenite::tungstenite;

use super::handshake::{self, PROTOCOL_MISMATCH, TICK_MS};
use super::methods::Interim;
use super::peer::Peer;
use super::stream::{Allowance, GREETING_BYTES};
use super::{GREETING_TIMEOUT, Gateway, Link};
use crate::config::Settings;
use crate::events::{Listener, Outbound, Topic};
use crate::nodes::{self, NODE_METHODS, Nodes};
use crate::{clock, random};

const TICK: Duration = Duration::from_millis(TICK_MS);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_OPEN_REQUESTS: usize = 1024;
const READ_BUFFER_BYTES: usize = 8 << 10;

pub async fn upgrade(
    State(gateway): State<Arc<Gateway>>,
    Extension(link): Extension<Link>,
    headers: HeaderMap,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Response {
    let settings = gateway.app.settings();
    let peer = match Peer::identify(&settings.config.gateway, link.address, headers) {
        Ok(peer) => peer,
        Err(refusal) => return (StatusCode::FORBIDDEN, refusal.message).into_response(),
    };
    let Ok(upgrade) = upgrade else { return crate::page::files::index() };
    let limit = settings.config.limits.frame_bytes.get();
    upgrade.read_buffer_size(READ_BUFFER_BYTES).max_frame_size(limit).max_message_size(limit).on_upgrade(
        |socket| async move {
            let (sink, source) = socket.split();
            let mut connection = Connection { gateway, sink, source };
            let closing = connection.serve(&peer, &link).await.unwrap_or_else(|closing| closing);
            let _ = timeout(CLOSE_TIMEOUT, connection.sink.send(Message::Close(Some(closing)))).await;
        },
    )
}

struct Connection {
    gateway: Arc<Gateway>,
    sink: SplitSink<WebSocket, Message>,
    source: SplitStream<WebSocket>,
}

/// Every way out of a connection is a close frame.
type Served<T> = Result<T, CloseFrame>;

fn close(code: u16, reason: &str) -> CloseFrame {
    const MAX_REASON_BYTES: usize = 123;
    CloseFrame { code, reason: reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].into() }
}

impl Connection {
    async fn serve(&mut self, peer: &Peer, link: &Link) -> Served<CloseFrame> {
        let app = self.gateway.app.clone();
        let challenge = Challenge { nonce: random::uuid(), ts: clock::now() };
        send(
            &mut self.sink,
            Frame::Event(Event { event: CHALLENGE_EVENT.into(), payload: json!(challenge), seq: None }).to_text(),
        )
        .await?;
        let request = timeout(GREETING_TIMEOUT, self.greeting(link))
            .await
            .map_err(|_| close(close_code::NORMAL, "no connect request in time"))??;

        let mut changes = app.settings_changes();
        let settings = changes.borrow_and_update().clone();
        let accepted = match request.method.as_str() {
            "connect" => handshake::accept(&self.gateway, &settings, peer, &challenge.nonce, request.params).await,
            _ => Err(WireError::invalid("invalid handshake: the first request must be connect")),
        };
        let (caller, hello) = match accepted {
            Ok(accepted) => accepted,
            Err(refusal) => {
                tracing::info!("refused {}: {}", peer.address, refusal.message.escape_debug());
                let code =
                    if refusal.cause() == Some(PROTOCOL_MISMATCH) { close_code::PROTOCOL } else { close_code::POLICY };
                let closing = close(code, &refusal.message);
                send(&mut self.sink, Frame::response(&request.id, Err(refusal)).to_text()).await?;
                return Err(closing);
            }
        };
        link.allowance.lift();
        let (listener, outbound) = app.events.listen(caller, settings.config.limits.unsent_bytes.get());
        listener.send(Outbound::Frame(Frame::response(&request.id, Ok(hello)).to_text()));
        let attach =
            || Nodes::attach(&app, &listener, peer.address).ok_or(close(close_code::POLICY, "this node was revoked"));
        let attached = (listener.caller.role == Role::Node).then(attach).transpose()?;
        let node = attached.as_ref().map(|attached| &attached.connection);

        let credential = |settings: &Settings| {
            (settings.config.gateway.auth.clone(), settings.config.gateway.trusted_proxies.clone())
        };
        let admitted_under = credential(&settings);
        drop(settings);
        let outdated = async { changes.wait_for(|now| credential(now) != admitted_under).await.is_ok() };
        tokio::select! {
            closing = read(&self.gateway, &mut self.source, &link.allowance, &listener, node) => closing,
            closing = write(&mut self.sink, &listener, outbound, node.and_then(|node| node.mux.as_ref())) => closing,
            reason = listener.dismissed() => {
                // A client that does not read never sees the close frame.
                tracing::info!("disconnected {}: {reason}", peer.address);
                Ok(close(close_code::POLICY, reason))
            }
            true = outdated, if !listener.caller.by_device_token => Ok(close(close_code::RESTART, "gateway.auth changed")),
        }
    }

    async fn greeting(&mut self, link: &Link) -> Served<Request> {
        let too_large = || close(close_code::SIZE, "a frame before connect is limited to 64 KiB");
        loop {
            match receive(&mut self.source).await {
                Err(closing) if closing.code == close_code::SIZE || link.allowance.is_spent() => {
                    return Err(too_large());
                }
                Ok(Message::Text(text)) if text.len() > GREETING_BYTES => return Err(too_large()),
                Ok(Message::Text(text)) => {
                    return request(&text)
                        .map_err(|_| close(close_code::POLICY, "invalid handshake: expected a JSON connect request"));
                }
                Ok(Message::Binary(_)) => return Err(not_text()),
                Ok(_) => {}
                Err(closing) => return Err(closing),
            }
        }
    }
}

async fn send(sink: &mut SplitSink<WebSocket, Message>, text: String) -> Served<()> {
    sink.send(Message::text(text)).await.map_err(gone)
}

fn gone(_: axum::Error) -> CloseFrame {
    close(close_code::AWAY, "")
}

fn not_text() -> CloseFrame {
    close(close_code::UNSUPPORTED, "frames must be JSON text")
}

async fn receive(source: &mut SplitStream<WebSocket>) -> Served<Message> {
    match source.next().await {
        Some(Ok(Message::Close(_))) | None => Err(close(close_code::NORMAL, "")),
        Some(Ok(message)) => Ok(message),
        Some(Err(error)) => Err(match error.source().and_then(|cause| cause.downcast_ref()) {
            Some(tungstenite::Error::Capacity(_)) => close(close_code::SIZE, "the frame is over limits.frameBytes"),
            _ => close(close_code::PROTOCOL, &error.to_string()),
        }),
    }
}

/// The error is the response that says what is wrong with the frame.
fn request(text: &str) -> Result<Request, Box<Frame>> {
    let problem = match serde_json::from_str(text) {
        Ok(Frame::Request(request)) => return Ok(request),
        Ok(_) => "expected type \"req\"".to_owned(),
        Err(error) => error.to_string(),
    };
    let sent: Value = serde_json::from_str(text).unwrap_or_default();
    let refusal = WireError::invalid(format!("invalid request frame: {problem}"));
    Err(Box::new(Frame::response(sent["id"].as_str().unwrap_or("invalid"), Err(refusal))))
}

/// Requests start in the order of their frames, and may finish in any.
async fn read(
    gateway: &Gateway,
    source: &mut SplitStream<WebSocket>,
    allowance: &Allowance,
    listener: &Arc<Listener>,
    node: Option<&Arc<nodes::Connection>>,
) -> Served<CloseFrame> {
    let mut open = FuturesUnordered::new();
    let (mut checked_at, mut left, mut was_silent) = (Instant::now(), allowance.left(), false);
    loop {
        let patience = node.and_then(|node| node.silence_limit()).unwrap_or(Duration::MAX).min(TICK * 3);
        let message = tokio::select! {
            biased;
            Some(()) = open.next() => continue,
            received = receive(source) => Some(received?),
            () = tokio::time::sleep_until(checked_at + patience / 2) => None,
        };
        let is_silent = message.is_none() && allowance.left() == left;
        if is_silent && was_silent {
            return Ok(close(close_code::AWAY, "no answer to pings"));
        }
        (checked_at, left, was_silent) = (Instant::now(), allowance.left(), is_silent);
        let Some(message) = message else {
            // A large frame is arriving slowly, and the peer's pings are stuck behind it.
            if !is_silent {
                listener.send(tick());
            }
            continue;
        };
        let text = match (message, node) {
            (Message::Text(text), _) => text,
            (Message::Binary(bytes), Some(node)) if node.mux.is_some() => {
                node.receive(&gateway.app, &bytes).map_err(|error| close(close_code::PROTOCOL, &error.to_string()))?;
                continue;
            }
            (Message::Binary(_), _) => return Err(not_text()),
            _ => continue,
        };
        check_value_count(text.as_bytes())
            .map_err(|excess| close(close_code::SIZE, &format!("the frame holds {excess}")))?;
        match (request(&text), node) {
            (Err(response), _) => listener.send(Outbound::Frame(response.to_text())),
            (Ok(Request { id, method, params }), Some(node)) if NODE_METHODS.contains(&method.as_str()) => {
                listener.send(Outbound::Frame(Frame::response(&id, node.answer(&method, params)).to_text()));
            }
            (Ok(Request { id, method, params }), _) => {
                let listener = listener.clone();
                let caller = listener.caller.clone();
                let respond = move |result| listener.send(Outbound::Frame(Frame::response(&id, result).to_text()));
                if open.len() >= MAX_OPEN_REQUESTS {
                    respond(Err(WireError::unavailable(format!(
                        "a connection may have {MAX_OPEN_REQUESTS} requests open"
                    ))));
                    continue;
                }
                let early = respond.clone();
                let interim = Interim(Arc::new(move |payload| early(Ok(payload))));
                open.push(async move { respond(gateway.methods.call(caller, Some(interim), &method, &params).await) });
            }
        }
    }
}

fn tick() -> Outbound {
    Outbound::Event(Topic::Tick, json!({"ts": clock::now()}).to_string().into())
}

async fn write(
    sink: &mut SplitSink<WebSocket, Message>,
    listener: &Listener,
    mut queue: UnboundedReceiver<Outbound>,
    mux: Option<&Mux>,
) -> Served<CloseFrame> {
    let mut ticks = tokio::time::interval_at(Instant::now() + TICK, TICK);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut seq = 0_u64;
    loop {
        // Streams come last: none may pass `hello-ok`, or hold up a cancel.
        let outbound = tokio::select! {
            biased;
            _ = ticks.tick() => {
                listener.send(tick());
                sink.feed(Message::Ping(Default::default())).await.map_err(gone)?;
                continue;
            }
            Some(outbound) = queue.recv() => outbound,
            Some(frame) = OptionFuture::from(mux.map(Mux::next_frame)) => {
                sink.send(Message::Binary(frame)).await.map_err(gone)?;
                continue;
            }
        };
        let (bytes, is_last) = (outbound.len(), matches!(outbound, Outbound::Event(Topic::Shutdown, _)));
        let text = match outbound {
            Outbound::Frame(text) => text,
            Outbound::Event(topic, payload) => {
                seq += 1;
                format!(r#"{{"type":"event","event":"{}","payload":{payload},"seq":{seq}}}"#, topic.name())
            }
        };
        sink.feed(Message::text(text)).await.map_err(gone)?;
        if is_last || queue.is_empty() {
            sink.flush().await.map_err(gone)?;
        }
        listener.mark_sent(bytes);
        if is_last {
            return Ok(close(close_code::RESTART, "the supervisor is stopping"));
        }
    }
}
