//! An HTTP client whose errors never hold a URL, since a URL may hold a token.

use std::{error::Error as _, time::Duration};

use reqwest::{
    Client, Method, Proxy, RequestBuilder, Response, StatusCode, Url, header::HeaderMap, multipart::Part, redirect,
};
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use super::{Address, too_large};
use crate::{ConfigError, Error, ErrorKind, File};

const LARGEST_ANSWER: u64 = 16 << 20;
/// For a 429 that states no wait.
const USUAL_WAIT: Duration = Duration::from_secs(5);

pub struct Http {
    proxy: Option<Address>,
    /// Built on first use, because that reads the system's certificates.
    client: OnceCell<Client>,
}

impl Http {
    pub fn new(proxy: Option<String>) -> Result<Self, ConfigError> {
        if proxy.as_ref().is_some_and(|proxy| proxy.to_ascii_lowercase().starts_with("socks")) {
            return Err(ConfigError::unsupported("proxy", "SOCKS is not supported; use an http:// or https:// proxy"));
        }
        let proxy = proxy.map(Address::try_from).transpose().map_err(|e| ConfigError::new("proxy", e))?;
        Ok(Self { proxy, client: OnceCell::new() })
    }

    pub async fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, Error> {
        let build = || async {
            // A redirect could carry a token to another host, and a WebSocket needs HTTP/1.1.
            let mut builder = Client::builder().redirect(redirect::Policy::none()).http1_only();
            if let Some(Address(proxy)) = &self.proxy {
                builder = builder.proxy(Proxy::all(proxy.clone())?);
            }
            builder.connect_timeout(Duration::from_secs(15)).build()
        };
        Ok(self.client.get_or_try_init(build).await?.request(method, url))
    }

    /// Fetches a file that needs no credential beyond its URL.
    pub async fn download(&self, url: Url, limit: u64) -> Result<Vec<u8>, Error> {
        body(self.request(Method::GET, url).await?.send().await?, limit).await
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        let host = error.url().and_then(Url::host_str).unwrap_or("the platform").to_owned();
        let never_left = error.is_connect() || error.is_builder();
        let error = error.without_url();
        let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last().unwrap_or(&error);
        match never_left {
            true => Self::passing(format_args!("cannot reach {host}: {cause}")),
            false => Self::unconfirmed(format_args!("no whole answer from {host}: {cause}")),
        }
    }
}

/// A whole response of an API.
pub struct Answer {
    pub status: StatusCode,
    headers: HeaderMap,
    bytes: Vec<u8>,
}

impl Answer {
    pub async fn to(request: RequestBuilder) -> Result<Self, Error> {
        let response = request.send().await?;
        let (status, headers) = (response.status(), response.headers().clone());
        let bytes = match read(response, LARGEST_ANSWER).await {
            Err(error) if status.is_success() => return Err(Error::unconfirmed(error)),
            // A refusal's status says enough.
            bytes => bytes.unwrap_or_default(),
        };
        Ok(Self { status, headers, bytes })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn starts_with(&self, text: &str) -> bool {
        self.bytes.starts_with(text.as_bytes())
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let strange =
            |_| Error::unconfirmed(format_args!("the answer ({}) is not the API's; check apiRoot", self.status));
        serde_json::from_slice(&self.bytes).map_err(strange)
    }

    /// The failure of a login. Unless the credential itself `is_refused`, it may work later.
    pub fn no_token(&self, is_refused: bool, message: String, fix: &str) -> Error {
        match self.status {
            _ if is_refused => Error::new(ErrorKind::Revoked, format_args!("{message}; {fix}")),
            StatusCode::TOO_MANY_REQUESTS => self.failure(None, message),
            _ => Error::passing(message),
        }
    }

    /// The failure that the status alone implies. `wait` is the seconds that the body states for a 429.
    pub fn failure(&self, wait: Option<f64>, message: impl std::fmt::Display) -> Error {
        failure(self.status, &self.headers, wait, message)
    }
}

fn failure(status: StatusCode, headers: &HeaderMap, wait: Option<f64>, message: impl std::fmt::Display) -> Error {
    match status.as_u16() {
        429 => {
            let seconds = wait.or_else(|| headers.get("retry-after")?.to_str().ok()?.parse().ok());
            Error::rate_limited(seconds.and_then(|s| Duration::try_from_secs_f64(s).ok()).unwrap_or(USUAL_WAIT))
        }
        // A gateway gave up waiting, and the server behind it may have gone on.
        504 => Error::unconfirmed(message),
        408 | 500.. => Error::passing(message),
        _ => Error::permanent(message),
    }
}

/// The file in a successful response.
pub async fn body(response: Response, limit: u64) -> Result<Vec<u8>, Error> {
    let status = response.status();
    if !status.is_success() {
        return Err(failure(status, response.headers(), None, format_args!("the file's server answered {status}")));
    }
    read(response, limit).await
}

async fn read(mut response: Response, limit: u64) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if (bytes.len() + chunk.len()) as u64 > limit {
            return Err(too_large(limit));
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

pub fn file_part(file: File) -> Result<Part, Error> {
    let wrong = |_| Error::permanent(format_args!("{:?} is not a media type", file.mime));
    Part::bytes(file.bytes).file_name(file.name).mime_str(&file.mime).map_err(wrong)
}
