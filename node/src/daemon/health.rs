//! `/healthz` and `/readyz`, for an orchestrator's probes. It is the only port that a node can listen on.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::work::Work;

const MAX_PROBES: usize = 32;
const MAX_HEAD_BYTES: u64 = 8 << 10;
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn start(address: SocketAddr, work: Arc<Work>) -> Result<()> {
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot answer probes on {address}"))?;
    let places = Arc::new(Semaphore::new(MAX_PROBES));
    tokio::spawn(async move {
        while let Ok(place) = places.clone().acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(Duration::from_millis(200)).await;
                continue;
            };
            let work = work.clone();
            tokio::spawn(async move { drop((timeout(PROBE_TIMEOUT, answer(stream, &work)).await, place)) });
        }
    });
    Ok(())
}

async fn answer(mut stream: TcpStream, work: &Work) -> io::Result<()> {
    let mut lines = BufReader::new((&mut stream).take(MAX_HEAD_BYTES)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    let (code, status) = match request.split([' ', '?']).nth(1) {
        Some("/healthz") => ("200 OK", "live"),
        Some("/readyz") if work.draining.is_cancelled() => ("503 Service Unavailable", "draining"),
        Some("/readyz") if !work.is_connected() => ("503 Service Unavailable", "disconnected"),
        Some("/readyz") => ("200 OK", "ready"),
        _ => ("404 Not Found", "unknown path"),
    };
    let body = serde_json::json!({"ok": code == "200 OK", "status": status}).to_string();
    let head = format!("HTTP/1.1 {code}\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
    stream.write_all(format!("{head}\r\nconnection: close\r\n\r\n{body}").as_bytes()).await
}
