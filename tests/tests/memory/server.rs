//! The embedding APIs, refusing what their documentation rules out. Words of one topic point the same way.

use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};

pub const KEY: &str = "dummy-embedding-key";
const TOPICS: [&[&str]; 2] = [&["car", "automobile", "vehicle"], &["doctor", "physician"]];

#[derive(Default)]
pub struct Log {
    /// Each text that was embedded, and the purpose that came with it.
    pub texts: Vec<(String, Option<String>)>,
    /// Statuses to answer the next requests with.
    pub faults: Vec<u16>,
    pub extra_dimensions: usize,
    /// A longer text gets a 500, as from llama.cpp.
    pub max_bytes: Option<usize>,
    /// Requests wait until it is off.
    pub is_stalled: bool,
    pub requests: usize,
}

pub struct Server {
    pub url: String,
    log: Arc<Mutex<Log>>,
}

impl Server {
    /// Each API is under its name: `/openai/v1`, `/mistral/v1`, `/voyage/v1`, `/gemini/v1beta` and `/ollama`.
    pub async fn start() -> Self {
        let (listener, log) =
            (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Log>>::default());
        let url = format!("http://{}", listener.local_addr().unwrap());
        let router = Router::new().fallback(answer).with_state(log.clone());
        tokio::spawn(async move { axum::serve(listener, router).await });
        Self { url, log }
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap()
    }

    /// The texts since the last call.
    pub fn take(&self) -> Vec<String> {
        self.log().texts.drain(..).map(|(text, _)| text).collect()
    }
}

async fn answer(State(log): State<Arc<Mutex<Log>>>, uri: Uri, headers: HeaderMap, Json(body): Json<Value>) -> Response {
    log.lock().unwrap().requests += 1;
    while log.lock().unwrap().is_stalled {
        tokio::time::sleep(std::time::Duration::from_millis(25)).await;
    }
    let mut log = log.lock().unwrap();
    match log
        .faults
        .pop()
        .map_or_else(|| embed(&mut log, uri.path(), &headers, &body), |status| Err((status, "a fault")))
    {
        Ok(answer) => Json(answer).into_response(),
        Err((status, message)) => {
            let error = Json(json!({"error": {"message": message}}));
            (StatusCode::from_u16(status).unwrap(), [("retry-after", "0")], error).into_response()
        }
    }
}

fn embed(log: &mut Log, path: &str, headers: &HeaderMap, body: &Value) -> Result<Value, (u16, &'static str)> {
    let require = |holds: bool, status, message| holds.then_some(()).ok_or((status, message));
    let only = |object: &Value, keys: &str| {
        let is_known = |(key, value): (&String, &Value)| keys.split(' ').any(|it| it == key) && !value.is_null();
        require(object.as_object().unwrap().iter().all(is_known), 400, "unknown field")
    };
    let has = |name: &str, value: &str| headers.get(name).is_some_and(|given| given == value);
    let api = path.split('/').nth(1).unwrap();
    match path {
        "/openai/v1/embeddings" => only(body, "model input dimensions encoding_format user")?,
        "/mistral/v1/embeddings" => only(body, "model input output_dimension output_dtype encoding_format")?,
        "/voyage/v1/embeddings" => only(body, "model input input_type truncation output_dimension output_dtype")?,
        "/ollama/api/embed" => only(body, "model input truncate options keep_alive dimensions")?,
        "/gemini/v1beta/models/gemini-embedding-001:batchEmbedContents" => only(body, "requests")?,
        _ => return Err((404, "no such path")),
    }
    let mut texts = Vec::new();
    if api == "gemini" {
        require(has("x-goog-api-key", KEY), 403, "no key")?;
        for request in body["requests"].as_array().unwrap() {
            only(request, "model content taskType title outputDimensionality")?;
            require(request["model"] == "models/gemini-embedding-001", 400, "the models differ")?;
            texts.push((&request["content"]["parts"][0]["text"], &request["taskType"]));
        }
    } else {
        require(api == "ollama" || has("authorization", &format!("Bearer {KEY}")), 401, "Incorrect API key")?;
        require(body["model"].is_string(), 400, "no model")?;
        texts.extend(body["input"].as_array().unwrap().iter().map(|text| (text, &body["input_type"])));
    }
    let texts: Vec<_> = texts
        .iter()
        .map(|(text, purpose)| (text.as_str().unwrap().to_owned(), purpose.as_str().map(Into::into)))
        .collect();
    require((1..=100).contains(&texts.len()) && texts.iter().all(|(text, _)| !text.is_empty()), 400, "bad input")?;
    require(!texts.iter().any(|(text, _)| text.contains("UNEMBEDDABLE")), 400, "the input is not allowed")?;
    require(texts.iter().all(|(text, _)| log.max_bytes.is_none_or(|most| text.len() <= most)), 500, "too large")?;

    let vectors: Vec<_> = texts.iter().map(|(text, _)| vector(text, 258 + log.extra_dimensions)).collect();
    log.texts.extend(texts);
    Ok(match api {
        "ollama" => json!({"model": body["model"], "embeddings": vectors}),
        "gemini" => json!({"embeddings": vectors.iter().map(|values| json!({"values": values})).collect::<Vec<_>>()}),
        // Only `index` promises an order.
        _ => {
            let data = vectors
                .iter()
                .enumerate()
                .rev()
                .map(|(at, it)| json!({"object": "embedding", "index": at, "embedding": it}));
            json!({"object": "list", "data": data.collect::<Vec<_>>()})
        }
    })
}

fn vector(text: &str, dimensions: usize) -> Vec<f32> {
    let mut random =
        fastrand::Rng::with_seed(text.bytes().fold(0, |hash: u64, byte| hash.wrapping_mul(31) ^ u64::from(byte)));
    let mut vector: Vec<_> = (0..dimensions).map(|_| (random.f32() - 0.5) / 10.0).collect();
    for (part, topic) in vector.iter_mut().zip(TOPICS) {
        *part += f32::from(text.split(|it: char| !it.is_alphabetic()).any(|word| topic.contains(&word)));
    }
    vector
}
