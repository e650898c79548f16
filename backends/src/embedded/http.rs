//! One streamed request to a model provider, as server-sent events.

use std::error::Error;
use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Response, redirect};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;

use crate::failure::model_failure;
use crate::{Endpoint, Failure, FailureKind};

/// Long enough for a local model to load and read a long prompt.
const SILENCE: Duration = Duration::from_secs(600);
const CONNECT: Duration = Duration::from_secs(30);
/// Each token travels in some 300 bytes of framing.
const RESPONSE_LIMIT: u64 = 128 << 20;
const ERROR_LIMIT: u64 = 16 << 10;

pub(super) struct EventStream {
    lines: BoxStream<'static, Result<String, LinesCodecError>>,
    silence: Duration,
}

pub(super) async fn post(endpoint: &Endpoint, path: &str, body: &Value) -> Result<EventStream, Failure> {
    let silence = endpoint.timeout.unwrap_or(SILENCE);
    let request = client(&endpoint.base_url)?.post(format!("{}{path}", endpoint.base_url));
    let sent = timeout(silence, request.json(body).headers(headers(endpoint)?).send()).await;
    let response = sent.map_err(|_| silent(silence))?.map_err(|error| unreachable(&error.without_url()))?;
    let status = response.status();
    if status.is_success() {
        let lines = FramedRead::new(reader(response, RESPONSE_LIMIT), LinesCodec::new()).boxed();
        return Ok(EventStream { lines, silence });
    }
    let mut body = Vec::new();
    timeout(silence, reader(response, ERROR_LIMIT).read_to_end(&mut body)).await.ok();
    let body = serde_json::from_slice(&body).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&body)));
    Err(refusal(endpoint, Some(status.as_u16().into()), &body))
}

/// The failure that a provider's error `body` describes.
pub(super) fn refusal(endpoint: &Endpoint, status: Option<u64>, body: &Value) -> Failure {
    let said = [&body["error"]["message"], &body["error"], &body["message"], body].into_iter().find_map(Value::as_str);
    let mut said = said.map_or_else(|| body.to_string(), str::to_owned);
    // Some providers repeat the credential that they refuse. A short value is a placeholder, or no secret.
    for secret in endpoint.key.iter().chain(endpoint.headers.values()).filter(|secret| secret.expose().len() >= 8) {
        said = said.replace(secret.expose(), "[secret]");
    }
    let detail = match status {
        Some(status @ 300..400) => {
            format!("HTTP {status}: redirects are not followed, so set baseUrl to the final address")
        }
        Some(404) => format!("HTTP 404: {said}; check the model id and baseUrl, which usually ends in /v1"),
        Some(status) => format!("HTTP {status}: {said}"),
        None => said,
    };
    model_failure(FailureKind::of_response(status, &body.to_string()), &detail)
}

impl EventStream {
    /// The data of the next event, or `None` at the end of the response.
    pub async fn next(&mut self) -> Result<Option<String>, Failure> {
        let mut data: Option<String> = None;
        while let Some(line) = timeout(self.silence, self.lines.next()).await.map_err(|_| silent(self.silence))? {
            let line = line.map_err(|error| unreachable(&error))?;
            if let Some(more) = line.strip_prefix("data:") {
                data.get_or_insert_default().push_str(more.strip_prefix(' ').unwrap_or(more));
            } else if line.is_empty() && data.is_some() {
                break;
            }
        }
        Ok(data)
    }

    /// Reads the last few bytes, without which the connection could not be used again.
    pub async fn finish(self) {
        timeout(Duration::from_millis(100), self.lines.count()).await.ok();
    }
}

/// Loading the system's trust roots costs many turns' worth of CPU, so plain HTTP has a client without them.
fn client(url: &str) -> Result<&'static Client, Failure> {
    static PLAIN: OnceLock<Client> = OnceLock::new();
    static SECURE: OnceLock<Client> = OnceLock::new();
    let is_plain = url.starts_with("http://");
    let shared = if is_plain { &PLAIN } else { &SECURE };
    if let Some(client) = shared.get() {
        return Ok(client);
    }
    // A redirect would carry the provider's headers to a host that nobody configured.
    let builder = Client::builder()
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT)
        .user_agent(concat!("openclaw-supervisor/", env!("CARGO_PKG_VERSION")));
    let builder = if is_plain { builder.tls_certs_only([]).no_proxy() } else { builder };
    let client = builder.build().map_err(|error| unreachable(&error))?;
    Ok(shared.get_or_init(|| client))
}

fn headers(endpoint: &Endpoint) -> Result<HeaderMap, Failure> {
    let key = endpoint.key.iter().map(|key| (AUTHORIZATION.as_str(), format!("Bearer {}", key.expose().trim())));
    let configured = endpoint.headers.iter().map(|(name, value)| (name.as_str(), value.expose().to_owned()));
    let mut headers = HeaderMap::new();
    for (name, value) in key.chain(configured) {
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
