//! The scripted model API. `tests/servers/mock-model.mjs` describes its scripts.

use std::process::Stdio;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::{eventually, in_time};

pub struct Model {
    pub url: String,
    _process: Child,
}

impl Model {
    pub async fn start() -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/servers/mock-model.mjs");
        let mut process = Command::new("node")
            .arg(script)
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .expect("node is on PATH");
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let port = in_time("the model's port", lines.next_line()).await.unwrap().unwrap();
        Self { url: format!("http://127.0.0.1:{port}"), _process: process }
    }

    /// The bodies of the last 50 model calls, oldest first.
    pub async fn requests(&self) -> Vec<Value> {
        let seen: Value = reqwest::get(format!("{}/requests?n=50", self.url)).await.unwrap().json().await.unwrap();
        seen["last"].as_array().unwrap().iter().map(|request| request["body"].clone()).collect()
    }

    pub async fn last_request(&self) -> Value {
        self.requests().await.pop().expect("the model was called")
    }

    /// Waits until the model has been sent `text`.
    pub async fn hears(&self, text: &str) {
        let heard =
            async || self.requests().await.iter().any(|request| request.to_string().contains(text)).then_some(());
        eventually(&format!("the model to hear {text:?}"), heard).await;
    }
}
