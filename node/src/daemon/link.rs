//! One connection to the gateway.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use openclaw_protocol::dial::{self, Arrivals, Message, Socket};
use openclaw_protocol::frame::{Event, Frame, Request};
use openclaw_protocol::mux::{self, Mux, Side, Stream};
use openclaw_protocol::node::{EVENT_METHOD, NodeEvent, NodeState, STATE_EVENT};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};

use super::work::Work;

const MAX_UNSENT_FRAMES: usize = 32;
const MISSED_PINGS: u32 = 3;
const DEFAULT_MAX_PAYLOAD: u64 = 25 << 20;

/// The gateway's `hello-ok`, the events that came ahead of it, and the socket.
pub(super) type Opened = (Value, VecDeque<Event>, Socket);

#[derive(Clone)]
pub struct Link(Arc<Shared>);

struct Shared {
    outbox: mpsc::Sender<Outgoing>,
    /// Only our own gateway has streams.
    mux: Option<Mux>,
    max_payload: u64,
    last_id: AtomicU64,
}

enum Outgoing {
    Text(String),
    /// Answered once all that came before has been written.
    Mark(oneshot::Sender<()>),
}

impl Link {
    /// A stream is not ordered with requests, nor with other streams.
    pub fn open(&self, name: &str, header: Value) -> io::Result<Stream> {
        let unsupported = || io::Error::new(io::ErrorKind::Unsupported, "this gateway has no streams");
        self.0.mux.as_ref().ok_or_else(unsupported)?.open(name, header)
    }

    pub async fn closed(&self) {
        self.0.outbox.closed().await;
    }

    /// False for OpenClaw's own gateway.
    pub fn is_ours(&self) -> bool {
        self.0.mux.is_some()
    }

    /// Nothing depends on the response. False if the frame is more than the gateway takes, and so was not sent.
    pub(super) async fn request(&self, method: &str, params: Value) -> bool {
        let text = self.frame(method, params);
        let fits = text.len() as u64 <= self.0.max_payload;
        if fits {
            let _ = self.0.outbox.send(Outgoing::Text(text)).await;
        }
        fits
    }

    pub(super) async fn flush(&self) {
        while self.0.mux.as_ref().is_some_and(|mux| !mux.is_flushed()) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        let (mark, reached) = oneshot::channel();
        if self.0.outbox.send(Outgoing::Mark(mark)).await.is_ok() {
            let _ = reached.await;
        }
    }

    fn frame(&self, method: &str, params: Value) -> String {
        let id = format!("n{}", self.0.last_id.fetch_add(1, Ordering::Relaxed));
        Frame::Request(Request { id, method: method.into(), params }).to_text()
    }
}

/// Returns why the link ended.
pub(super) async fn serve((hello, early, socket): Opened, work: &Arc<Work>) -> String {
    let features = hello["features"]["capabilities"].as_array();
    let has_streams = features.is_some_and(|features| features.iter().any(|name| name == mux::CAPABILITY));
    let (outbox, unsent) = mpsc::channel(MAX_UNSENT_FRAMES);
    let link = Link(Arc::new(Shared {
        outbox,
        mux: has_streams.then(|| Mux::new(Side::Node)),
        max_payload: hello["policy"]["maxPayload"].as_u64().unwrap_or(DEFAULT_MAX_PAYLOAD),
        last_id: AtomicU64::new(1),
    }));
    drop(hello);
    work.set_link(Some(link.clone()));
    early.into_iter().for_each(|event| work.take_event(&link, event));

    let ping_seconds = work.host.config().ping_seconds.get().into();
    let arrivals = dial::arrivals(&socket);
    let (sink, source) = socket.split();
    let Err(cause) = tokio::select! {
        ended = read(source, arrivals, &link, work, ping_seconds) => ended,
        ended = write(sink, unsent, &link, work, ping_seconds) => ended,
    };
    work.set_link(None);
    link.0.mux.iter().for_each(Mux::close);
    cause.to_string()
}

type Ended = anyhow::Result<std::convert::Infallible>;

async fn read(
    mut source: SplitStream<Socket>,
    arrivals: Arrivals,
    link: &Link,
    work: &Arc<Work>,
    ping_seconds: u32,
) -> Ended {
    let patience = Duration::from_secs((ping_seconds * MISSED_PINGS).into());
    loop {
        let next = timeout(patience, source.next()).await;
        let is_alive = arrivals.take();
        let Ok(message) = next else {
            anyhow::ensure!(is_alive, "no answer to pings");
            continue;
        };
        match (message.transpose()?, &link.0.mux) {
            (Some(Message::Text(text)), _) => match serde_json::from_str(&text) {
                Ok(Frame::Event(event)) => work.take_event(link, event),
                Ok(Frame::Response(response)) => {
                    response.error.iter().for_each(|error| tracing::debug!("the gateway says: {:?}", error.message));
                }
                Ok(Frame::Request(_)) | Err(_) => tracing::debug!("ignored a frame that is no event"),
            },
            (Some(Message::Binary(bytes)), Some(mux)) => {
                if let Some(incoming) = mux.receive(&bytes)? {
                    work.take_stream(link, incoming);
                }
            }
            (Some(Message::Close(Some(close))), _) => anyhow::bail!("{} ({})", close.reason, close.code),
            (Some(Message::Close(None)) | None, _) => anyhow::bail!("the gateway closed the connection"),
            (Some(_), _) => {}
        }
    }
}

async fn write(
    mut sink: SplitSink<Socket, Message>,
    mut unsent: mpsc::Receiver<Outgoing>,
    link: &Link,
    work: &Work,
    ping_seconds: u32,
) -> Ended {
    let period = Duration::from_secs(ping_seconds.into());
    let mut pings = interval_at(Instant::now() + period, period);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mux = link.0.mux.clone().unwrap_or_else(|| Mux::new(Side::Node));
    let mut reported = NodeState::default();
    loop {
        let background = work.background().try_into().unwrap_or(u32::MAX);
        let state = NodeState { draining: work.draining.is_cancelled(), background, ping_seconds };
        if link.is_ours() && state != reported {
            let event = NodeEvent { event: STATE_EVENT.into(), payload_json: Some(json!(state).to_string()) };
            sink.send(Message::text(link.frame(EVENT_METHOD, json!(event)))).await?;
            reported = state;
        }
        let message = tokio::select! {
            Some(outgoing) = unsent.recv() => match outgoing {
                Outgoing::Text(text) => Message::text(text),
                Outgoing::Mark(reached) => {
                    let _ = reached.send(());
                    continue;
                }
            },
            frame = mux.next_frame() => Message::Binary(frame),
            _ = pings.tick() => Message::Ping(Default::default()),
            () = work.draining.cancelled(), if !state.draining => continue,
        };
        sink.send(message).await?;
    }
}
