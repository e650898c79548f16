//! A confined child's only way out: an HTTP proxy of its own, and a fixed route to its model that keeps the real
//! key on this side. Also the only way in: ports published on the host's loopback.
//!
//! Which hosts are allowed is the caller's business, through [`Judge`].

mod dial;
mod http;
mod idle;
mod model;
mod proxy;
mod publish;
mod target;
mod token;
mod upstream;

use std::convert::Infallible;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::Exit;

pub use model::ModelRoute;
pub use proxy::{Proxy, ProxySpec};
pub use target::Target;
pub use token::Token;
pub use upstream::{ModelApi, Upstream, UpstreamError};

/// Decides where one child may connect. An `Err` holds the reason, which the child gets to read.
#[async_trait]
pub trait Judge: Send + Sync {
    /// Asked before the name is looked up, since a lookup already carries data out. It may wait for a person, an
    /// hour at most; the future is dropped when the child stops waiting.
    async fn name(&self, target: &Target) -> Result<(), String>;

    /// Asked about each address that an allowed name resolved to. The proxy connects only to one that passes.
    async fn address(&self, target: &Target, address: IpAddr) -> Result<(), String>;

    /// Told of each refused connection.
    fn refused(&self, refusal: Refusal);
}

/// A connection that the proxy would not make. It displays as a sentence that names the setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The [`Judge`] said no.
    Judged { target: Target, reason: String },
    /// The target is the gateway's port on this machine.
    Gateway { target: Target },
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Judged { target, reason } => write!(
                f,
                "The sandbox blocked a connection to {target}: {reason}. Hosts are allowed by the setting `sandbox.hosts`."
            ),
            Self::Gateway { target } => write!(
                f,
                "The sandbox blocked a connection to {target}: that is the gateway's own port, which no entry in \
                 `sandbox.hosts` opens."
            ),
        }
    }
}

/// What the proxies of one machine share. Making it costs nothing: HTTP clients come with their first use.
#[derive(Clone)]
pub struct Egress {
    gateway_port: Option<u16>,
    clients: Arc<upstream::Clients>,
    published: Arc<publish::Ports>,
}

impl Egress {
    /// No proxy connects to `gateway_port` on any address of this machine, whatever its judge says.
    pub fn new(gateway_port: Option<u16>) -> Self {
        Self { gateway_port, clients: Arc::default(), published: Arc::default() }
    }

    /// Serves one child at `exit` until the returned handle is dropped.
    pub fn serve(&self, exit: Arc<Exit>, spec: ProxySpec) -> Proxy {
        Proxy::start(self.clone(), exit, spec)
    }

    /// Serves `route` on one connection, for a child on another machine.
    pub async fn serve_model(&self, route: &ModelRoute, connection: impl AsyncRead + AsyncWrite + Unpin) {
        let service = service_fn(|request| async { Ok::<_, Infallible>(route.answer(request, &self.clients).await) });
        let mut server = hyper::server::conn::http1::Builder::new();
        if let Err(error) = server.auto_date_header(false).serve_connection(TokioIo::new(connection), service).await {
            tracing::debug!(%error, "a connection to a model route broke");
        }
    }
}
