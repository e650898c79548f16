//! A model that streams what the test dictates, when the test does.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use openclaw_tests::Scene;
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};

/// `None` ends a reply.
pub struct Dictation(mpsc::UnboundedSender<Option<String>>);

impl Dictation {
    pub async fn scene() -> (Scene, Self) {
        let (sender, chunks) = mpsc::unbounded_channel::<Option<String>>();
        let chunks = Arc::new(Mutex::new(chunks));
        let reply = move |_request: String| async move {
            let next = async |chunks: Arc<Mutex<mpsc::UnboundedReceiver<Option<String>>>>| {
                let chunk = chunks.lock().await.recv().await??;
                Some((Ok::<_, Infallible>(chunk), chunks))
            };
            let body = Body::from_stream(futures_util::stream::unfold(chunks, next));
            ([("content-type", "text/event-stream")], body)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let routes = axum::Router::new().route("/v1/chat/completions", axum::routing::post(reply));
        tokio::spawn(axum::serve(listener, routes).into_future());
        (Scene::new(json!({"models": {"providers": {"mock": {"baseUrl": url}}}})).await, Self(sender))
    }

    pub fn say(&self, text: &str) {
        self.send(json!({"index": 0, "delta": {"content": text}}));
    }

    pub fn end(&self, text: &str) {
        self.say(text);
        self.close("stop");
    }

    pub fn call(&self, name: &str, arguments: Value) {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        let call = json!({"index": 0, "id": uuid::Uuid::new_v4().to_string(), "function": function});
        self.send(json!({"index": 0, "delta": {"tool_calls": [call]}}));
        self.close("tool_calls");
    }

    fn close(&self, reason: &str) {
        self.send(json!({"index": 0, "delta": {}, "finish_reason": reason}));
        self.0.send(Some("data: [DONE]\n\n".into())).unwrap();
        self.0.send(None).unwrap();
    }

    fn send(&self, choice: Value) {
        self.0.send(Some(format!("data: {}\n\n", json!({"choices": [choice]})))).unwrap();
    }
}
