//! Requests to a model provider: signed in, bounded, and with their failures classified.

use std::error::Error;
use std::io;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder, Response, redirect};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;

use crate::failure::model_failure;
use crate::json::Fields;
use crate::{Api, Dialect, Endpoint, Failure, FailureKind};

/// Long enough for a local model to load and read a long prompt, and short of the turn's own deadline for silence.
const SILENCE: Duration = Duration::from_secs(540);
const CONNECT: Duration = Duration::from_secs(30);
/// For a request that no model works on.
const LOOK_UP: Duration = Duration::from_secs(30);
/// Each token travels in some 300 bytes of framing.
const RESPONSE_LIMIT: u64 = 128 << 20;
const JSON_LIMIT: u64 = 16 << 20;
const ERROR_LIMIT: u64 = 16 << 10;
const AGENT: &str = concat!("openclaw-supervisor/", env!("CARGO_PKG_VERSION"));

/// Server-sent events, or for Ollama lines of JSON.
pub(super) struct EventStream {
    lines: BoxStream<'static, Result<String, LinesCodecError>>,
    is_sse: bool,
    silence: Duration,
}

pub(super) async fn stream(
    endpoint: &Endpoint,
    url: &str,
    extra: &[(&'static str, &'static str)],
    body: &Value,
) -> Result<EventStream, Failure> {
    let silence = endpoint.timeout.unwrap_or(SILENCE);
    let response =
        send(endpoint, client(url)?.post(url).json(body).headers(headers(endpoint, extra)?), silence).await?;
    let lines = FramedRead::new(reader(response, RESPONSE_LIMIT), LinesCodec::new()).boxed();
    Ok(EventStream { lines, is_sse: endpoint.api != Api::Ollama, silence })
}

/// A POST if there is a `body`, else a GET.
pub(super) async fn json(endpoint: &Endpoint, url: &str, body: Option<&Value>) -> Result<Value, Failure> {
    let client = client(url)?;
    let request = body.map_or_else(|| client.get(url), |body| client.post(url).json(body));
    read_json(endpoint, request.headers(headers(endpoint, &[])?)).await
}

pub(super) async fn read_json(endpoint: &Endpoint, request: RequestBuilder) -> Result<Value, Failure> {
    let (response, mut body) = (send(endpoint, request, LOOK_UP).await?, Vec::new());
    let read = timeout(LOOK_UP, reader(response, JSON_LIMIT).read_to_end(&mut body)).await;
    read.map_err(|_| silent(LOOK_UP))?.map_err(|error| unreachable(&error))?;
    serde_json::from_slice(&body).map_err(|_| model_failure(FailureKind::Unreachable, "its answer is not JSON"))
}

async fn send(endpoint: &Endpoint, request: RequestBuilder, silence: Duration) -> Result<Response, Failure> {
    let sent = timeout(silence, request.send()).await;
    let response = sent.map_err(|_| silent(silence))?.map_err(|error| unreachable(&error.without_url()))?;
    let (status, wait) = (response.status(), retry_after(response.headers()));
    if status.is_success() {
        return Ok(response);
    }
    let mut body = Vec::new();
    timeout(LOOK_UP, reader(response, ERROR_LIMIT).read_to_end(&mut body)).await.ok();
    let body = serde_json::from_slice(&body).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&body)));
    let failure = refusal(endpoint, Some(status.as_u16().into()), &body);
    Err(Failure { retry_after: wait.or(failure.retry_after), ..failure })
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let date = || httpdate::parse_http_date(header("retry-after")?).ok()?.duration_since(SystemTime::now()).ok();
    let millis = header("retry-after-ms").and_then(seconds).map(|span| span / 1000);
    millis.or_else(|| seconds(header("retry-after")?)).or_else(date)
}

fn seconds(number: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(number.trim().parse().ok()?).ok()
}

/// The failure that a provider's error `body` describes.
pub(super) fn refusal(endpoint: &Endpoint, status: Option<u64>, body: &Value) -> Failure {
    let error = body.get(0).unwrap_or(body);
    let error = error.get("error").unwrap_or(error);
    let said = [&error["message"], error].into_iter().find_map(Value::as_str);
    let mut said = said.map_or_else(|| body.to_string(), str::to_owned);
    // Some providers repeat the credential that they refuse. A short value is a placeholder, or no secret.
    for secret in endpoint.key.iter().chain(endpoint.headers.values()).filter(|secret| secret.expose().len() >= 8) {
        said = said.replace(secret.expose(), "[secret]");
    }
    let detail = match status {
        Some(status @ 300..400) => {
            format!("HTTP {status}: redirects are not followed, so set baseUrl to the final address")
        }
        Some(status) => format!("HTTP {status}: {said}"),
        None => said,
    };
    // Google names the wait in the body.
    let retry_after = error.list("details").iter().find_map(|it| seconds(it.text("retryDelay").strip_suffix('s')?));
    Failure { retry_after, ..model_failure(FailureKind::of_response(status, &body.to_string()), &detail) }
}

impl EventStream {
    /// The data of the next event, or `None` at the end of the response.
    pub async fn next(&mut self) -> Result<Option<String>, Failure> {
        let mut data = String::new();
        while let Some(line) = timeout(self.silence, self.lines.next()).await.map_err(|_| silent(self.silence))? {
            let line = line.map_err(|error| unreachable(&error))?;
            let more = if self.is_sse { line.strip_prefix("data:") } else { Some(line.as_str()) };
            data.push_str(more.unwrap_or_default().trim_start_matches(' '));
            if !data.is_empty() && (line.is_empty() || !self.is_sse) {
                break;
            }
        }
        Ok(Some(data).filter(|data| !data.is_empty()))
    }

    /// Reads the last few bytes, without which the connection could not be used again.
    pub async fn finish(self) {
        timeout(Duration::from_millis(100), self.lines.count()).await.ok();
    }
}

/// Loading the system's trust roots costs many turns' worth of CPU, so plain HTTP has a client without them.
pub(super) fn client(url: &str) -> Result<&'static Client, Failure> {
    static PLAIN: OnceLock<Client> = OnceLock::new();
    static SECURE: OnceLock<Client> = OnceLock::new();
    let is_plain = url.starts_with("http://");
    let shared = if is_plain { &PLAIN } else { &SECURE };
    if let Some(client) = shared.get() {
        return Ok(client);
    }
    // A redirect would carry the provider's headers to a host that nobody configured.
    let builder = Client::builder().redirect(redirect::Policy::none()).connect_timeout(CONNECT).user_agent(AGENT);
    let builder = if is_plain { builder.tls_certs_only([]).no_proxy() } else { builder };
    let client = builder.build().map_err(|error| unreachable(&error))?;
    Ok(shared.get_or_init(|| client))
}

fn headers(endpoint: &Endpoint, extra: &[(&'static str, &'static str)]) -> Result<HeaderMap, Failure> {
    let (name, prefix) = match (endpoint.api, endpoint.dialect) {
        _ if endpoint.is_bearer => ("authorization", "Bearer "),
        (Api::AnthropicMessages, _) => ("x-api-key", ""),
        (Api::GoogleGenerativeAi, _) => ("x-goog-api-key", ""),
        (Api::AzureOpenaiResponses, _) | (_, Dialect::Azure) => ("api-key", ""),
        _ => ("authorization", "Bearer "),
    };
    let version = (endpoint.api == Api::AnthropicMessages).then_some(("anthropic-version", "2023-06-01"));
    let editor = (endpoint.dialect == Dialect::Copilot).then_some(("editor-version", AGENT));
    let mut all: Vec<(&str, String)> = Vec::new();
    all.extend(extra.iter().copied().chain(version).chain(editor).map(|(name, value)| (name, value.to_owned())));
    all.extend(endpoint.key.iter().map(|key| (name, format!("{prefix}{}", key.expose().trim()))));
    all.extend(endpoint.headers.iter().map(|(name, value)| (name.as_str(), value.expose().to_owned())));

    let mut headers = HeaderMap::new();
    for (name, value) in all {
        let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
            let message =
                format!("The provider's {name} header cannot be sent. Its apiKey and headers must each be one line.");
            return Err(Failure::new(FailureKind::Config, message));
        };
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

fn reader(response: Response, limit: u64) -> impl AsyncRead + Unpin {
    StreamReader::new(response.bytes_stream().map_err(|error| io::Error::other(error.without_url()))).take(limit)
}

fn silent(silence: Duration) -> Failure {
    let detail = format!("nothing for {} s; the provider's timeoutSeconds sets this limit", silence.as_secs());
    model_failure(FailureKind::Unreachable, &detail)
}

/// The innermost cause is the one that a person can act on.
fn unreachable(mut error: &dyn Error) -> Failure {
    while let Some(cause) = error.source() {
        error = cause;
    }
    model_failure(FailureKind::Unreachable, &error.to_string())
}
