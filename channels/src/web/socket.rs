//! A WebSocket of JSON texts or of bytes. It is opened through the HTTP client, so both share a proxy and certificates.

use futures_util::{SinkExt, StreamExt};
use reqwest::{Method, StatusCode, Upgraded, Url};
use serde_json::Value;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        self, Message, Utf8Bytes,
        handshake::{client::generate_key, derive_accept_key},
        protocol::{Role, WebSocketConfig},
    },
};

use super::{Http, patiently};
use crate::Error;

pub struct Socket(WebSocketStream<Upgraded>);

pub enum Frame {
    Text(Utf8Bytes),
    Pong,
    /// With the code, if the server gave one.
    Closed(Option<u16>),
}

impl Socket {
    pub async fn open(http: &Http, url: &str) -> Result<Self, Error> {
        let url = url.strip_prefix("ws").and_then(|rest| Url::parse(&format!("http{rest}")).ok());
        let url = url.ok_or_else(|| Error::passing("the platform gave no valid address for its socket"))?;
        let key = generate_key();
        let request = http.request(Method::GET, url).await?;
        let request = request.header("connection", "Upgrade").header("upgrade", "websocket");
        let request = request.header("sec-websocket-version", "13").header("sec-websocket-key", &key);
        patiently(async {
            let response = request.send().await?;
            let accept = response.headers().get("sec-websocket-accept");
            let accepted = accept.is_some_and(|accept| *accept == derive_accept_key(key.as_bytes()));
            if response.status() != StatusCode::SWITCHING_PROTOCOLS || !accepted {
                return Err(Error::passing(format_args!("the socket was refused ({})", response.status())));
            }
            let config = WebSocketConfig::default().read_buffer_size(8 << 10);
            Ok(Self(WebSocketStream::from_raw_socket(response.upgrade().await?, Role::Client, Some(config)).await))
        })
        .await
    }

    /// Answers the server's pings on the way. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Frame, Error> {
        loop {
            return Ok(match self.0.next().await.transpose().map_err(broken)? {
                Some(Message::Text(text)) => Frame::Text(text),
                Some(Message::Pong(_)) => Frame::Pong,
                Some(Message::Close(frame)) => Frame::Closed(frame.map(|frame| frame.code.into())),
                None => Frame::Closed(None),
                Some(_) => continue,
            });
        }
    }

    pub async fn send(&mut self, json: Value) -> Result<(), Error> {
        self.0.send(Message::text(json.to_string())).await.map_err(broken)
    }

    /// As [`Socket::next`], where frames are binary. None once it is closed.
    pub async fn next_bytes(&mut self) -> Result<Option<bytes::Bytes>, Error> {
        loop {
            match self.0.next().await.transpose().map_err(broken)? {
                Some(Message::Binary(bytes)) => return Ok(Some(bytes)),
                Some(Message::Close(_)) | None => return Ok(None),
                Some(_) => {}
            }
        }
    }

    pub async fn send_bytes(&mut self, bytes: Vec<u8>) -> Result<(), Error> {
        self.0.send(Message::binary(bytes)).await.map_err(broken)
    }

    pub async fn ping(&mut self) -> Result<(), Error> {
        self.0.send(Message::Ping(Default::default())).await.map_err(broken)
    }
}

fn broken(error: tungstenite::Error) -> Error {
    Error::passing(format_args!("the socket broke: {error}"))
}
