//! Turning text into vectors.

pub mod hub;
mod remote;
mod supply;

use std::time::Duration;

use async_trait::async_trait;
pub use remote::{Api, Endpoint, Remote};
pub(crate) use supply::Supply;

/// Some models place a question and its answer differently.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Query,
    Document,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// Another text might pass.
    #[error("{0}")]
    Rejected(String),
    /// With how long the service asks us to wait.
    #[error("{0}")]
    Busy(String, Option<Duration>),
    #[error("{0}")]
    Other(String),
}

#[async_trait]
pub trait Embedder: Send + Sync {
    /// Differs whenever the vectors would.
    fn identity(&self) -> String;

    /// One vector for each text, in order. The future may be dropped at any point.
    async fn embed(&self, texts: &[&str], purpose: Purpose) -> Result<Vec<Vec<f32>>, Failure>;
}

fn client(url: &str, redirects: reqwest::redirect::Policy) -> Result<reqwest::Client, Failure> {
    let builder = reqwest::Client::builder()
        .redirect(redirects)
        .connect_timeout(Duration::from_secs(10))
        .read_timeout(Duration::from_secs(120))
        .user_agent(concat!("openclaw-supervisor/", env!("CARGO_PKG_VERSION")));
    // Plain HTTP is for a server nearby, which needs no proxy and no certificates.
    let builder = if url.starts_with("http:") { builder.tls_certs_only([]).no_proxy() } else { builder };
    Ok(builder.build()?)
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let host = error.url().and_then(|url| url.host_str()).unwrap_or("the server");
        let causes = std::iter::successors(std::error::Error::source(&error), |cause| cause.source());
        let cause = causes.last().map_or_else(|| error.to_string(), ToString::to_string);
        Self::Other(format!("cannot reach {host}: {cause}"))
    }
}
