//! A model provider: where it is, which of its routes a child may call, and how it takes its key.

use std::fmt;
use std::time::Duration;

use hyper::Method;
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Url, redirect};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::http::BoxError;

const CONNECT_DEADLINE: Duration = Duration::from_secs(30);
/// A local model can think this long before its first byte.
const SILENCE_DEADLINE: Duration = Duration::from_secs(30 * 60);
/// Anything shorter is a placeholder such as `local`, and blanking it would only garble messages.
const MIN_SECRET_BYTES: usize = 8;

/// A family of model APIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ModelApi {
    /// Messages, token counts and the model list.
    Anthropic,
    /// Responses, chat completions and the model list.
    OpenAi,
    /// Content generation, token counts and the model list.
    Gemini,
}

impl ModelApi {
    /// What this family's SDKs expect a base URL to end with.
    pub fn base_path(self) -> &'static str {
        match self {
            Self::OpenAi => "/v1",
            Self::Anthropic | Self::Gemini => "",
        }
    }

    /// Paths are compared as they were sent. Nothing is decoded or normalised, so no trick can reach another route.
    fn offers(self, method: &Method, path: &str) -> bool {
        match (self, method.as_str()) {
            (Self::Anthropic, "POST") => matches!(path, "/v1/messages" | "/v1/messages/count_tokens"),
            (Self::Anthropic, "GET") => path == "/v1/models",
            (Self::OpenAi, "POST") => matches!(path, "/responses" | "/responses/compact" | "/chat/completions"),
            (Self::OpenAi, "GET") => path == "/models",
            (Self::Gemini, "GET") => matches!(path, "/v1beta/models" | "/v1/models"),
            (Self::Gemini, "POST") => {
                let call = path.strip_prefix("/v1beta/models/").or_else(|| path.strip_prefix("/v1/models/"));
                call.and_then(|call| call.split_once(':')).is_some_and(|(model, action)| {
                    model.starts_with(|c: char| c.is_ascii_alphanumeric())
                        && model.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b))
                        && matches!(action, "generateContent" | "streamGenerateContent" | "countTokens")
                })
            }
            _ => false,
        }
    }
}

/// A provider's settings cannot be used. No message holds a key or a header's value.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum UpstreamError {
    #[error("the provider's `baseUrl` must be an http:// or https:// URL")]
    BaseUrl,
    #[error("the provider's `apiKey` holds a character that cannot be sent, such as a line break")]
    Key,
    #[error("the provider's header {0:?} has a name or value that cannot be sent")]
    Header(String),
}

/// The one server behind a model route, with its real key.
#[derive(Clone, PartialEq)]
pub struct Upstream {
    pub(super) api: ModelApi,
    base: Url,
    pub(super) headers: HeaderMap,
}

impl Upstream {
    /// `base_url` may have a path prefix and a query. For OpenAI it includes the version (`.../v1`); for the others
    /// the version is optional. `headers` go with every request, and win over the key's own header.
    pub fn new<'a>(
        api: ModelApi,
        base_url: &str,
        key: Option<&str>,
        headers: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, UpstreamError> {
        let base = Url::parse(base_url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut upstream = Self { api, base: base.ok_or(UpstreamError::BaseUrl)?, headers: HeaderMap::new() };
        if let Some(key) = key {
            match api {
                ModelApi::Anthropic => upstream.set_header("x-api-key", key),
                ModelApi::OpenAi => upstream.set_header("authorization", &format!("Bearer {key}")),
                ModelApi::Gemini => upstream.set_header("x-goog-api-key", key),
            }
            .ok_or(UpstreamError::Key)?;
        }
        for (name, value) in headers {
            upstream.set_header(name, value).ok_or_else(|| UpstreamError::Header(name.to_owned()))?;
        }
        Ok(upstream)
    }

    fn set_header(&mut self, name: &str, value: &str) -> Option<()> {
        let mut value = HeaderValue::from_str(value).ok()?;
        value.set_sensitive(true);
        self.headers.insert(HeaderName::try_from(name).ok()?, value);
        Some(())
    }

    /// The provider's URL for a path that the child asked for, if that is one of the fixed routes.
    pub(super) fn url(&self, method: &Method, path: &str) -> Option<Url> {
        let path = path.strip_prefix(self.api.base_path()).filter(|path| self.api.offers(method, path))?;
        let prefix = self.base.path().trim_end_matches('/');
        let prefix = match self.api {
            ModelApi::OpenAi => prefix,
            _ => prefix.strip_suffix("/v1").or_else(|| prefix.strip_suffix("/v1beta")).unwrap_or(prefix),
        };
        let mut url = self.base.clone();
        url.set_path(&format!("{prefix}{path}"));
        Some(url)
    }

    pub(super) fn origin(&self) -> String {
        self.base.origin().ascii_serialization()
    }

    /// What a reply must not carry back: the last word of each header that we add.
    pub(super) fn secrets(&self) -> impl Iterator<Item = &str> {
        let words = self.headers.values().filter_map(|value| value.to_str().ok()?.split_whitespace().next_back());
        words.filter(|word| word.len() >= MIN_SECRET_BYTES)
    }
}

impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upstream").field("api", &self.api).field("origin", &self.origin()).finish_non_exhaustive()
    }
}

/// Connection pools for all model routes, each made when first needed.
#[derive(Default)]
pub(super) struct Clients {
    plain: OnceCell<Client>,
    tls: OnceCell<Client>,
}

impl Clients {
    pub(super) async fn for_url(&self, url: &Url) -> Result<&Client, BoxError> {
        let builder = || {
            Client::builder()
                .redirect(redirect::Policy::none())
                .connect_timeout(CONNECT_DEADLINE)
                .read_timeout(SILENCE_DEADLINE)
                .tcp_nodelay(true)
        };
        if url.scheme() == "https" {
            // Reading the system's certificates blocks, and is most of a client's memory.
            let build = || async { Ok(tokio::task::spawn_blocking(move || builder().build()).await??) };
            self.tls.get_or_try_init(build).await
        } else {
            // A key sent in the clear goes to the server that was named, never to a proxy in our environment.
            self.plain.get_or_try_init(|| async { Ok(builder().no_proxy().tls_certs_only([]).build()?) }).await
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ModelApi::*;
    use super::*;

    fn url(api: ModelApi, base: &str, method: &str, path: &str) -> Option<String> {
        Upstream::new(api, base, None, []).unwrap().url(&method.parse().unwrap(), path).map(String::from)
    }

    #[test]
    fn routes_join_the_base_url() {
        let generate = "/v1beta/models/gemini-2.5-flash:generateContent";
        for (api, base, path, expected) in [
            (Anthropic, "https://a.test", "/v1/messages", "https://a.test/v1/messages"),
            (Anthropic, "https://a.test/x/v1/", "/v1/messages", "https://a.test/x/v1/messages"),
            (OpenAi, "https://a.test/api/v4?v=1", "/v1/chat/completions", "https://a.test/api/v4/chat/completions?v=1"),
            (Gemini, "https://a.test/v1beta", generate, &format!("https://a.test{generate}")),
        ] {
            assert_eq!(url(api, base, "POST", path).as_deref(), Some(expected));
        }
    }

    #[test]
    fn nothing_but_the_fixed_routes_is_offered() {
        for (api, method, path) in [
            (Anthropic, "GET", "/v1/messages"),
            (Anthropic, "POST", "/v1/messages/batches"),
            (Anthropic, "POST", "/v1/messages/../files"),
            (Anthropic, "POST", "//v1/messages"),
            (Anthropic, "POST", "/v1/%6dessages"),
            (OpenAi, "POST", "/responses"),
            (OpenAi, "POST", "/v1/files"),
            (OpenAi, "DELETE", "/v1/models"),
            (Gemini, "POST", "/v1beta/models/../files:generateContent"),
            (Gemini, "POST", "/v1beta/models/a%2f..:generateContent"),
            (Gemini, "POST", "/v1beta/models/a:predict"),
        ] {
            assert_eq!(url(api, "https://a.test", method, path), None, "{method} {path}");
        }
    }

    #[test]
    fn bad_settings_are_named_and_keys_are_not_shown() {
        assert_eq!(Upstream::new(OpenAi, "localhost:80", None, []), Err(UpstreamError::BaseUrl));
        assert_eq!(Upstream::new(OpenAi, "http://a.test", Some("k\n"), []), Err(UpstreamError::Key));
        assert_eq!(
            Upstream::new(OpenAi, "http://a.test", None, [("a b", "")]),
            Err(UpstreamError::Header("a b".into()))
        );
        let upstream = Upstream::new(OpenAi, "http://u:hidden@a.test/?k=hidden", Some("hidden"), []).unwrap();
        assert!(!format!("{upstream:?}").contains("hidden"));
    }
}
