//! A gateway client that can find its way back after the gateway restarts.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::WireError;
use crate::dial::{self, Fingerprint, Message, Socket};
use crate::frame::{Event, Frame, Request};
use crate::handshake::{CHALLENGE_EVENT, Connect};
use crate::identity::DeviceKey;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Two missed ticks, and a little more.
const SILENCE_LIMIT: Duration = Duration::from_secs(65);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
/// Events that arrive during a call wait for [`Client::next_event`]; past this many, the oldest go.
const KEPT_EVENTS: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("{0}")]
    Link(String),
    #[error(transparent)]
    Refused(#[from] WireError),
}

/// Where a gateway is, and who we are to it.
#[derive(Clone)]
pub struct Endpoint {
    pub url: String,
    pub connect: Connect,
    pub device: Option<DeviceKey>,
}

pub struct Client {
    endpoint: Endpoint,
    pin: Option<Fingerprint>,
    socket: Socket,
    hello: Value,
    events: VecDeque<Event>,
    last_id: u64,
}

impl Client {
    pub async fn connect(endpoint: Endpoint) -> Result<Self, ClientError> {
        Self::connect_pinned(endpoint, None).await
    }

    /// With a `pin`, that certificate alone is trusted.
    pub async fn connect_pinned(endpoint: Endpoint, pin: Option<Fingerprint>) -> Result<Self, ClientError> {
        timeout(CONNECT_TIMEOUT, Self::handshake(endpoint, pin)).await.map_err(|_| link("the handshake timed out"))?
    }

    pub fn hello(&self) -> &Value {
        &self.hello
    }

    /// The gateway's `hello-ok`, any events that came ahead of it, and the socket, for a caller that serves it itself.
    pub fn into_parts(self) -> (Value, VecDeque<Event>, Socket) {
        (self.hello, self.events, self.socket)
    }

    /// Connects again, with backoff, for as long as `patience` lasts. A refusal ends it at once.
    pub async fn reconnect(&mut self, patience: Duration) -> Result<(), ClientError> {
        let deadline = Instant::now() + patience;
        let mut pause = Duration::from_millis(100);
        loop {
            match Self::connect_pinned(self.endpoint.clone(), self.pin).await {
                Err(ClientError::Link(_)) if Instant::now() + pause < deadline => sleep(pause).await,
                result => return result.map(|client| *self = client),
            }
            pause = (pause * 2).min(MAX_BACKOFF);
        }
    }

    /// Sends a request and returns the first response to it.
    pub async fn call(&mut self, method: &str, params: Value) -> Result<Value, ClientError> {
        self.last_id += 1;
        let request = Frame::Request(Request { id: self.last_id.to_string(), method: method.into(), params });
        let sent = timeout(SILENCE_LIMIT, self.socket.send(Message::text(request.to_text()))).await;
        sent.map_err(|_| link("the gateway stopped reading"))?.map_err(link)?;
        self.next_response().await
    }

    /// A further response to the latest call.
    pub async fn next_response(&mut self) -> Result<Value, ClientError> {
        loop {
            match self.next_frame().await? {
                Frame::Response(response) if response.id == self.last_id.to_string() => {
                    return Ok(response.into_result()?);
                }
                Frame::Event(event) => {
                    if self.events.len() == KEPT_EVENTS {
                        self.events.pop_front();
                    }
                    self.events.push_back(event);
                }
                Frame::Response(_) | Frame::Request(_) => {}
            }
        }
    }

    /// Safe to cancel: no event is lost.
    pub async fn next_event(&mut self) -> Result<Event, ClientError> {
        if let Some(event) = self.events.pop_front() {
            return Ok(event);
        }
        loop {
            if let Frame::Event(event) = self.next_frame().await? {
                return Ok(event);
            }
        }
    }

    async fn handshake(endpoint: Endpoint, pin: Option<Fingerprint>) -> Result<Self, ClientError> {
        let socket = dial::open(&endpoint.url, pin).await.map_err(link)?;
        let mut client = Self { endpoint, pin, socket, hello: Value::Null, events: VecDeque::new(), last_id: 0 };
        let first = client.next_event().await?;
        if first.event != CHALLENGE_EVENT {
            return Err(link("the server sent no challenge, so it is not a gateway"));
        }
        let challenge = serde_json::from_value(first.payload).map_err(link)?;
        let mut connect = client.endpoint.connect.clone();
        connect.device = client.endpoint.device.as_ref().map(|key| key.prove(&connect, &challenge));
        client.hello = client.call("connect", json!(connect)).await?;
        Ok(client)
    }

    async fn next_frame(&mut self) -> Result<Frame, ClientError> {
        loop {
            let next = timeout(SILENCE_LIMIT, self.socket.next()).await.map_err(|_| link("the gateway fell silent"))?;
            match next.transpose().map_err(link)? {
                Some(Message::Text(text)) => return serde_json::from_str(&text).map_err(link),
                Some(Message::Close(Some(close))) => {
                    return Err(link(format!("the gateway closed the connection: {} ({})", close.reason, close.code)));
                }
                Some(Message::Close(None)) | None => return Err(link("the gateway closed the connection")),
                Some(_) => {}
            }
        }
    }
}

fn link(cause: impl ToString) -> ClientError {
    ClientError::Link(cause.to_string())
}
