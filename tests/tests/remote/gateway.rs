//! A gateway that takes any node, and sends it whatever a test says.

use futures_util::{SinkExt, StreamExt};
use openclaw_tests::in_time;
use openclaw_tests::nodes::{NodeHome, RunningNode};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

pub struct Gateway {
    socket: WebSocketStream<TcpStream>,
    node_id: Value,
    /// The chunks that have come so far.
    pub progress: String,
    pub node: RunningNode,
}

impl Gateway {
    /// Starts the node, and lets it in.
    pub async fn with(home: &NodeHome) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let node = home.start_at(&format!("ws://{}", listener.local_addr().unwrap()), "dummy");
        let (stream, _) = in_time("the node to dial", listener.accept()).await.unwrap();
        let socket = tokio_tungstenite::accept_async(stream).await.unwrap();
        let mut gateway = Self { socket, node_id: Value::Null, progress: String::new(), node };
        gateway.event("connect.challenge", json!({"nonce": "n", "ts": chrono::Utc::now().timestamp_millis()})).await;
        let connect = gateway.request().await;
        gateway.node_id = connect["params"]["device"]["id"].clone();
        let hello = json!({"type": "hello-ok", "protocol": 4, "auth": {"role": "node", "scopes": []}});
        gateway.send(json!({"type": "res", "id": connect["id"], "ok": true, "payload": hello})).await;
        gateway
    }

    /// The payload, or the message of the error.
    pub async fn invoke(&mut self, command: &str, params: Value) -> Result<Value, String> {
        let id = self.begin(command, params).await;
        self.result(&id).await
    }

    pub async fn begin(&mut self, command: &str, params: Value) -> String {
        let id = uuid::Uuid::new_v4().to_string();
        let request = json!({"id": id, "nodeId": self.node_id, "command": command, "paramsJSON": params.to_string(), "timeoutMs": 100_000});
        self.event("node.invoke.request", request).await;
        id
    }

    pub async fn cancel(&mut self, id: &str) {
        self.event("node.invoke.cancel", json!({"invokeId": id, "nodeId": self.node_id})).await;
    }

    pub async fn hears(&mut self, text: &str) {
        while !self.progress.contains(text) {
            self.request().await;
        }
    }

    pub async fn result(&mut self, id: &str) -> Result<Value, String> {
        loop {
            let Value::Object(request) = self.request().await else { continue };
            let result = &request["params"];
            if request["method"] == "node.invoke.result" && result["id"] == id {
                return match result["payloadJSON"].as_str() {
                    Some(payload) => Ok(serde_json::from_str(payload).unwrap()),
                    None => Err(result["error"]["message"].as_str().unwrap().to_owned()),
                };
            }
        }
    }

    async fn request(&mut self) -> Value {
        loop {
            if let Message::Text(text) = in_time("a frame from the node", self.socket.next()).await.unwrap().unwrap() {
                let request: Value = serde_json::from_str(&text).unwrap();
                self.progress.push_str(request["params"]["chunk"].as_str().unwrap_or_default());
                return request;
            }
        }
    }

    async fn event(&mut self, name: &str, payload: Value) {
        self.send(json!({"type": "event", "event": name, "payload": payload})).await;
    }

    async fn send(&mut self, frame: Value) {
        self.socket.send(Message::text(frame.to_string())).await.unwrap();
    }
}
