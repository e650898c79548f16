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
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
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

/// Server-sent events, or for Ollama lines of JSON. `sse-stream` would fail on a field that it does not know, and lose
/// a last event that no empty line follows.
pub(super) struct EventStream {
    lines: BoxStream<'static, Result<String, LinesCodecError>>,
    is_sse: bool,
    silence: Duration,
    /// Azure names the wait with a 200, and the rate limit in the stream.
    pub retry_after: Option<Duration>,
}

pub(super) async fn stream(
    endpoint: &Endpoint,
    url: &str,
    extra: &[(&'static str, &'static str)],
    body: super::Body,
) -> Result<EventStream, Failure> {
    let silence = endpoint.timeout.unwrap_or(SILENCE);
    let request = client(url)?.post(url).json(&body).headers(headers(endpoint, extra)?);
    // A long conversation need not be held twice while the model works.
    drop(body);
    let response = send(endpoint, request, silence).await?;
    let retry_after = retry_after(response.headers());
    let (mut body, is_sse) = (reader(response, RESPONSE_LIMIT), endpoint.api != Api::Ollama);
    let start = timeout(silence, body.fill_buf()).await.map_err(|_| silent(silence))?;
    // At a wrong address, some servers answer 200 with an error or a web page.
    match start.map_err(|error| unreachable(&error))?.first() {
        Some(b'{' | b'[') if is_sse => Err(no_stream(endpoint, &error_body(body).await)),
        Some(b'<') => Err(no_stream(endpoint, &Value::from("a web page"))),
        _ => Ok(EventStream { lines: FramedRead::new(body, LinesCodec::new()).boxed(), is_sse, silence, retry_after }),
    }
}

fn no_stream(endpoint: &Endpoint, body: &Value) -> Failure {
    let refused = refusal(endpoint, None, body);
    if refused.kind != FailureKind::Other {
        return refused;
    }
    let message = format!(
        "The model provider's answer is no {} stream. Check its api and its baseUrl, which usually ends in /v1. ({})",
        endpoint.api,
        refused.detail()
    );
    Failure::new(FailureKind::Config, message)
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
    let response = sent.map_err(|_| silent(silence))?.map_err(not_sent)?;
    let (status, wait) = (response.status(), retry_after(response.headers()));
    if status.is_success() {
        return Ok(response);
    }
    let body = error_body(reader(response, ERROR_LIMIT)).await;
    let failure = refusal(endpoint, Some(status.as_u16().into()), &body);
    Err(Failure { retry_after: wait.or(failure.retry_after), ..failure })
}

/// As much of it as comes in time: JSON if it is, and otherwise text.
async fn error_body(reader: impl AsyncBufRead + Unpin) -> Value {
    let mut body = Vec::new();
    timeout(LOOK_UP, reader.take(ERROR_LIMIT).read_to_end(&mut body)).await.ok();
    serde_json::from_slice(&body).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&body)))
}

/// The pause that a server asks for, as a span or as a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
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
    /// The data of the next event, or `None` at the end of the response. Comments that only keep the connection open
    /// count as silence, since an overloaded provider sends them without end.
    pub async fn next(&mut self) -> Result<Option<String>, Failure> {
        let silence = self.silence;
        timeout(silence, self.read_event()).await.map_err(|_| silent(silence))?
    }

    async fn read_event(&mut self) -> Result<Option<String>, Failure> {
        let mut data = String::new();
        while let Some(line) = self.lines.next().await {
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

fn reader(response: Response, limit: u64) -> impl AsyncBufRead + Unpin {
    StreamReader::new(response.bytes_stream().map_err(|error| io::Error::other(error.without_url()))).take(limit)
}

fn silent(silence: Duration) -> Failure {
    let detail = format!("nothing for {} s; the provider's timeoutSeconds sets this limit", silence.as_secs());
    model_failure(FailureKind::Unreachable, &detail)
}

/// Names the host, which a well-known provider's user has never typed. The rest of the URL could hold a secret.
fn not_sent(error: reqwest::Error) -> Failure {
    let place = error.url().map(|url| format!("{}: ", url.origin().ascii_serialization())).unwrap_or_default();
    model_failure(FailureKind::Unreachable, &format!("{place}{}", innermost(&error.without_url())))
}

fn unreachable(error: &dyn Error) -> Failure {
    model_failure(FailureKind::Unreachable, &innermost(error))
}

/// The cause that a person can act on.
fn innermost(mut error: &dyn Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}
