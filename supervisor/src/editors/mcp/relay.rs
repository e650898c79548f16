//! Passes each call from stdio on to `/mcp`, and rides out a restart of the supervisor.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use openclaw_protocol::dial::{self, Fingerprint};
use rmcp::model::{CallToolResult, JsonObject};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{random, redact};

const PATIENCE: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Over the longest wait of any tool.
const CALL_TIMEOUT: Duration = Duration::from_secs(660);

/// `gateway` is its WebSocket's address.
pub async fn call(
    gateway: &str,
    pin: Option<Fingerprint>,
    token: &str,
    name: &str,
    mut arguments: JsonObject,
) -> Result<CallToolResult> {
    redact::remember(token);
    let url = format!("{}/mcp", gateway.trim_end_matches('/').trim_end_matches("/mcp").replacen("ws", "http", 1));
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let client = if url.starts_with("https:") {
        client.tls_backend_preconfigured(dial::trust(pin)?)
    } else {
        client.tls_certs_only([])
    };
    let client = client.connect_timeout(CONNECT_TIMEOUT).timeout(CALL_TIMEOUT).build()?;
    // This is what makes it harmless to send the call again.
    arguments.entry("idempotency_key").or_insert_with(|| random::uuid().into());
    let request =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}});

    let post = async || {
        let post = client.post(&url).bearer_auth(token).header("accept", "application/json, text/event-stream");
        let response = post.json(&request).send().await?;
        reqwest::Result::Ok((response.status(), response.text().await?))
    };
    let mut lost_at = None;
    let (status, body) = loop {
        match post().await {
            Ok(response) => break response,
            Err(_) if lost_at.get_or_insert_with(Instant::now).elapsed() < PATIENCE => {
                tokio::time::sleep(RETRY_PAUSE).await
            }
            Err(error) => return Err(error).with_context(|| format!("cannot reach the supervisor at {url}")),
        }
    };
    ensure!(status.is_success(), "{url} answered {status}: {}", body.trim());
    let mut answer: Value = serde_json::from_str(&body).with_context(|| format!("{url} is no supervisor"))?;
    if let Some(message) = answer["error"]["message"].as_str() {
        bail!("{message}");
    }
    Ok(serde_json::from_value(answer["result"].take())?)
}
