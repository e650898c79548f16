//! The model route: the child presents a stand-in key, and the provider receives the real one.

use std::io;

use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH, HeaderMap, SET_COOKIE};
use hyper::{Request, Response, StatusCode};
use reqwest::Url;

use super::http::{BoxError, Reply, reply, root_cause, strip_hop_by_hop, whole};
use super::upstream::Clients;
use super::{Token, Upstream};

const MAX_REQUEST_BYTES: usize = 128 * 1024 * 1024;
const MAX_ERROR_BYTES: usize = 1024 * 1024;

/// Some headers and parameters re-route a request or pick another account, so only known ones pass.
/// `accept-encoding` is left out on purpose: a compressed error could not be searched for the key.
const HEADERS: [&str; 12] = [
    "accept",
    "content-encoding",
    "content-type",
    "conversation_id",
    "idempotency-key",
    "openai-beta",
    "originator",
    "session-id",
    "session_id",
    "user-agent",
    "x-app",
    "x-goog-api-client",
];
const HEADER_PREFIXES: [&str; 6] = ["anthropic-", "x-claude-", "x-client-", "x-codex-", "x-openai-", "x-stainless-"];
const PARAMETERS: [&str; 8] =
    ["after_id", "alt", "before_id", "beta", "client_version", "limit", "pageSize", "pageToken"];

/// One child's route to one provider.
#[derive(Clone, Debug)]
pub struct ModelRoute {
    upstream: Upstream,
    stand_in: Token,
}

impl ModelRoute {
    pub fn new(upstream: Upstream) -> io::Result<Self> {
        Ok(Self { upstream, stand_in: Token::generate()? })
    }

    /// The key to give the child. It works on this route alone.
    pub fn key(&self) -> &str {
        self.stand_in.expose()
    }

    /// The base URL to give a child that reaches its proxy on `port`, as the provider's SDKs expect it.
    pub fn base_url(&self, port: u16) -> String {
        format!("http://127.0.0.1:{port}{}", self.upstream.api.base_path())
    }

    pub(super) async fn answer(&self, request: Request<Incoming>, clients: &Clients) -> Reply {
        let (method, path) = (request.method(), request.uri().path());
        let query = query_of(&request);
        if !self.is_authorized(request.headers(), &query) {
            return error(StatusCode::UNAUTHORIZED, "This is not the key that the sandbox gave this process.");
        }
        let Some(mut url) = self.upstream.url(method, path) else {
            return error(
                StatusCode::NOT_FOUND,
                &format!("The sandbox does not pass {method} {path} to the provider."),
            );
        };
        if request.body().size_hint().lower() > MAX_REQUEST_BYTES as u64 {
            let message = format!("A model request is limited to {} MiB.", MAX_REQUEST_BYTES >> 20);
            return error(StatusCode::PAYLOAD_TOO_LARGE, &message);
        }
        for (name, value) in query.iter().filter(|(name, _)| PARAMETERS.contains(&name.as_str())) {
            url.query_pairs_mut().append_pair(name, value);
        }
        self.forward(request, url, clients).await.unwrap_or_else(|cause| {
            let message = format!("The model provider at {} failed: {}", self.upstream.origin(), root_cause(&*cause));
            error(StatusCode::BAD_GATEWAY, &message)
        })
    }

    fn is_authorized(&self, headers: &HeaderMap, query: &[(String, String)]) -> bool {
        let in_headers = ["x-api-key", "x-goog-api-key", "authorization"]
            .into_iter()
            .filter_map(|name| headers.get(name)?.to_str().ok())
            .map(|value| value.strip_prefix("Bearer ").unwrap_or(value));
        let in_query = query.iter().filter(|(name, _)| name == "key").map(|(_, value)| value.as_str());
        in_headers.chain(in_query).any(|key| self.stand_in.matches(key.as_bytes()))
    }

    async fn forward(&self, request: Request<Incoming>, url: Url, clients: &Clients) -> Result<Reply, BoxError> {
        let (head, body) = request.into_parts();
        let passes =
            |name: &str| HEADERS.contains(&name) || HEADER_PREFIXES.iter().any(|start| name.starts_with(start));
        let passed = head.headers.iter().filter(|(name, _)| passes(name.as_str()));
        let response = clients
            .for_url(&url)
            .await?
            .request(head.method, url)
            .headers(passed.map(|(name, value)| (name.clone(), value.clone())).collect())
            .headers(self.upstream.headers.clone())
            .body(reqwest::Body::wrap(Limited::new(body, MAX_REQUEST_BYTES)))
            .send()
            .await
            .map_err(reqwest::Error::without_url)?;

        let (mut head, body) = Response::from(response).into_parts();
        if head.status.is_redirection() {
            return Err(
                format!("it answered {}, and redirects are not followed; correct its `baseUrl`", head.status).into()
            );
        }
        strip_hop_by_hop(&mut head.headers);
        head.headers.remove(SET_COOKIE);
        let echoes_key = |value: &[u8]| self.upstream.secrets().any(|key| String::from_utf8_lossy(value).contains(key));
        let kept = head.headers.iter().filter(|(_, value)| !echoes_key(value.as_bytes()));
        let mut reply = Response::new(whole(""));
        *reply.status_mut() = head.status;
        *reply.headers_mut() = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        if head.status.is_success() {
            return Ok(reply.map(|_| body.map_err(BoxError::from).boxed_unsync()));
        }

        // Some servers quote the key that they reject.
        let bytes = Limited::new(body, MAX_ERROR_BYTES).collect().await?.to_bytes();
        let text = String::from_utf8_lossy(&bytes).into_owned();
        let text = self.upstream.secrets().fold(text, |text, key| text.replace(key, "[hidden]"));
        reply.headers_mut().remove(CONTENT_LENGTH);
        reply.headers_mut().remove(CONTENT_ENCODING);
        Ok(reply.map(|_| whole(text)))
    }
}

fn query_of(request: &Request<Incoming>) -> Vec<(String, String)> {
    let url = Url::parse(&format!("http://localhost/?{}", request.uri().query().unwrap_or_default()));
    url.map(|url| url.query_pairs().into_owned().collect()).unwrap_or_default()
}

/// In the shape from which all three families' SDKs take a message.
fn error(status: StatusCode, message: &str) -> Reply {
    let body = serde_json::json!({ "type": "error", "error": { "type": "sandbox_error", "message": message } });
    reply(status, "application/json", body.to_string())
}
