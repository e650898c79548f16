//! The gateway's two fronts, with nothing checked or mended on the way.

use futures_util::{SinkExt, StreamExt};
use openclaw_protocol::handshake::{Challenge, Connect};
use openclaw_protocol::identity::DeviceKey;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use crate::{Scene, in_time};

pub type Headers<'a> = &'a [(&'static str, &'a str)];

/// A client that sends whatever it is told to.
pub struct Raw {
    pub socket: WebSocketStream<MaybeTlsStream<TcpStream>>,
    pub challenge: Challenge,
}

impl Raw {
    pub async fn try_open(scene: &Scene, headers: Headers<'_>) -> Result<Self, Error> {
        let mut request = format!("ws://127.0.0.1:{}", scene.port).into_client_request()?;
        for (name, value) in headers {
            request.headers_mut().insert(*name, value.parse().unwrap());
        }
        let (socket, _) = tokio_tungstenite::connect_async(request).await?;
        let mut raw = Self { socket, challenge: Challenge { nonce: String::new(), ts: 0 } };
        raw.challenge = serde_json::from_value(raw.next().await["payload"].take()).unwrap();
        Ok(raw)
    }

    pub async fn open(scene: &Scene, headers: Headers<'_>) -> Self {
        Self::try_open(scene, headers).await.unwrap()
    }

    /// Returns the response to `connect`.
    pub async fn connect(
        scene: &Scene,
        headers: Headers<'_>,
        mut connect: Connect,
        key: Option<&DeviceKey>,
    ) -> (Self, Value) {
        let mut raw = Self::open(scene, headers).await;
        connect.device = key.map(|key| key.prove(&connect, &raw.challenge));
        let response = raw.request("connect", json!(connect)).await;
        (raw, response)
    }

    pub async fn send(&mut self, text: String) {
        self.socket.send(Message::text(text)).await.unwrap();
    }

    pub async fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"type": "req", "id": "1", "method": method, "params": params}).to_string()).await;
        self.until(|frame| frame["type"] == "res").await
    }

    /// A close frame comes back as `{close, reason}`.
    pub async fn next(&mut self) -> Value {
        match in_time("a frame", self.socket.next()).await {
            Some(Ok(Message::Text(text))) => serde_json::from_str(&text).unwrap(),
            Some(Ok(Message::Close(Some(close)))) => {
                json!({"close": u16::from(close.code), "reason": close.reason.as_str()})
            }
            Some(Ok(_)) => Value::Null,
            ended => panic!("the connection ended: {ended:?}"),
        }
    }

    pub async fn until(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        loop {
            let frame = self.next().await;
            if fits(&frame) {
                return frame;
            }
            assert!(frame["close"].is_null(), "{frame}");
        }
    }

    pub async fn closing(&mut self) -> Value {
        self.until(|frame| frame["close"].is_number()).await
    }
}

pub async fn post(scene: &Scene, headers: Headers<'_>, body: impl ToString) -> (u16, Value) {
    let request = reqwest::Client::new().post(format!("http://127.0.0.1:{}/rpc", scene.port)).body(body.to_string());
    let response =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap_or_default())
}
