//! A stand-in for Ollama, and for a provider that checks its key and may have another time.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

pub const KEY: &str = "dummy-good-key-0123456789";

pub struct Server {
    /// `HOST:PORT`.
    pub address: String,
    pub url: String,
    pub world: Arc<Mutex<World>>,
}

#[derive(Default)]
pub struct World {
    pub has_ollama: bool,
    pub minutes_ahead: i64,
    pub refuses_turns: bool,
    pub turns: usize,
}

impl Server {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, world) = (listener.local_addr().unwrap().to_string(), Arc::default());
        tokio::spawn(
            axum::serve(listener, Router::new().fallback(answer).with_state(Arc::clone(&world))).into_future(),
        );
        Self { url: format!("http://{address}"), address, world }
    }

    pub fn change(&self, change: impl FnOnce(&mut World)) {
        change(&mut self.world.lock().unwrap());
    }
}

async fn answer(State(world): State<Arc<Mutex<World>>>, uri: Uri, headers: HeaderMap, body: String) -> Response {
    let (mut world, request) = (world.lock().unwrap(), serde_json::from_str::<Value>(&body).unwrap_or_default());
    let has_key = headers.get(header::AUTHORIZATION).is_some_and(|value| *value == format!("Bearer {KEY}"));
    world.turns += usize::from(uri.path().contains("/chat"));
    let (status, text) = match uri.path() {
        "/api/tags" if world.has_ollama => {
            (200, json!({"models": [{"name": "nomic-embed-text"}, {"name": "qwen3:8b"}]}).to_string())
        }
        "/api/show" if request["model"] == "qwen3:8b" => (
            200,
            json!({"capabilities": ["completion", "tools"], "model_info": {"q.context_length": 30_000}}).to_string(),
        ),
        "/api/show" => (200, json!({"capabilities": ["embedding"]}).to_string()),
        "/api/chat" => {
            let message = json!({"role": "assistant", "content": "Hello from Ollama"});
            (200, format!("{}\n", json!({"message": message, "done": true, "done_reason": "stop"})))
        }
        path if path.starts_with("/v1/") && !has_key => (401, json!({"error": {"message": "no such key"}}).to_string()),
        "/v1/models" => (200, json!({"data": [{"id": "m1"}]}).to_string()),
        "/v1/chat/completions" if world.refuses_turns => (402, json!({"error": {"message": "pay up"}}).to_string()),
        "/v1/chat/completions" => {
            let choice = json!({"delta": {"content": "Hello \u{1b}[2Jfrom the server"}, "finish_reason": "stop"});
            (200, format!("data: {}\n\ndata: [DONE]\n\n", json!({"choices": [choice]})))
        }
        _ => (404, String::new()),
    };
    let date = (Utc::now() + TimeDelta::minutes(world.minutes_ahead)).format("%a, %d %b %Y %T GMT").to_string();
    let kind = if text.starts_with("data:") { "text/event-stream" } else { "application/json" };
    let headers = [(header::DATE, date), (header::CONTENT_TYPE, kind.to_owned())];
    (StatusCode::from_u16(status).unwrap(), headers, text).into_response()
}
