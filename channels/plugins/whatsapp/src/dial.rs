//! The only ways out: a WebSocket and HTTP, both through the sandbox's proxy.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use openclaw_channels::async_trait;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_websockets::{ClientBuilder, Connector};
use ureq::{
    Agent, Proxy,
    http::{HeaderValue, Uri, header::ORIGIN},
};
use whatsapp_rust::{
    anyhow::{Context, Result, ensure},
    async_channel::Receiver,
    http::{HttpClient, HttpRequest, HttpResponse, UreqHttpClient},
    transport::{Transport, TransportEvent, TransportFactory, default_tls_connector, from_websocket},
    wacore::net::{StreamingHttpResponse, WHATSAPP_WEB_ORIGIN},
};

use crate::config::Config;

const SOCKET_PATH: &str = "/ws/chat";
/// Under the library's own, which does not say what took too long.
const DIAL_DEADLINE: Duration = Duration::from_secs(18);
/// Under the supervisor's for a file.
const REQUEST_DEADLINE: Duration = Duration::from_secs(240);
const MAX_BODY_BYTES: u64 = 64 << 20;
const MAX_HEAD_BYTES: usize = 8 << 10;

#[derive(Clone)]
pub struct Dialer {
    root: String,
    proxy: Proxy,
    http: UreqHttpClient,
    /// The library only logs why it could not connect.
    failure: Arc<OnceLock<String>>,
}

impl Dialer {
    pub fn new(config: &Config) -> Result<Self> {
        let address = std::env::var("HTTPS_PROXY").context("HTTPS_PROXY is not set; the supervisor sets it")?;
        // Built from the address alone, it has no exceptions, whatever NO_PROXY says.
        let proxy = Proxy::new(&address).context("HTTPS_PROXY is not a proxy's address")?;
        let agent = Agent::config_builder().proxy(Some(proxy.clone())).timeout_global(Some(REQUEST_DEADLINE)).build();
        let http = UreqHttpClient::with_agent(agent.into()).with_max_body_bytes(MAX_BODY_BYTES);
        Ok(Self { root: config.api_root().into(), proxy, http, failure: Arc::default() })
    }

    /// The first that kept a connection from being made.
    pub fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    fn note(&self, what: &str, cause: impl std::fmt::Display) {
        let _ = self.failure.set(format!("cannot {what} {}: {cause:#}", self.root));
    }

    async fn socket(&self) -> Result<(Arc<dyn Transport>, Receiver<TransportEvent>)> {
        let uri: Uri = format!("{}{SOCKET_PATH}", self.root.replacen("http", "ws", 1)).parse()?;
        let (host, is_secure) = (uri.host().context("no host")?.to_owned(), uri.scheme_str() == Some("wss"));
        let tunnel = self.tunnel(&host, uri.port_u16().unwrap_or(if is_secure { 443 } else { 80 })).await?;
        let connector = if is_secure { default_tls_connector() } else { Connector::Plain };
        let stream = connector.wrap(&host, tunnel).await?;
        let builder = ClientBuilder::from_uri(uri).add_header(ORIGIN, HeaderValue::from_static(WHATSAPP_WEB_ORIGIN))?;
        Ok(from_websocket(builder.connect_on(stream).await?.0))
    }

    async fn tunnel(&self, host: &str, port: u16) -> Result<TcpStream> {
        let proxy = &self.proxy;
        let mut stream = TcpStream::connect((proxy.host(), proxy.port())).await.context("the proxy does not answer")?;
        stream.set_nodelay(true)?;
        let login = [proxy.username(), proxy.password()].map(Option::unwrap_or_default).join(":");
        let request = format!(
            "CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\nProxy-Authorization: Basic {}\r\n\r\n",
            BASE64_STANDARD.encode(login)
        );
        stream.write_all(request.as_bytes()).await?;
        // By the byte, so that nothing of the tunnel is read.
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            ensure!(head.len() < MAX_HEAD_BYTES, "the proxy's answer is too long");
            head.push(stream.read_u8().await.context("the proxy hung up")?);
        }
        let head = String::from_utf8_lossy(&head);
        let status = head.lines().next().and_then(|line| line.split_once(' ')).unwrap_or_default().1;
        ensure!(status.starts_with("200"), "the proxy answered {status}");
        Ok(stream)
    }
}

#[async_trait]
impl TransportFactory for Dialer {
    async fn create_transport(&self) -> Result<(Arc<dyn Transport>, Receiver<TransportEvent>)> {
        let socket = tokio::time::timeout(DIAL_DEADLINE, self.socket()).await.context("no answer in time").flatten();
        socket.inspect_err(|error| self.note("connect to", error))
    }
}

#[async_trait]
impl HttpClient for Dialer {
    async fn execute(&self, mut request: HttpRequest) -> Result<HttpResponse> {
        // The library asks the web client's own host for one thing, before it connects.
        let Some(path) = request.url.strip_prefix(WHATSAPP_WEB_ORIGIN) else { return self.http.execute(request).await };
        request.url = format!("{}{path}", self.root);
        let response = self.http.execute(request).await;
        match &response {
            Ok(HttpResponse { status_code: ..300, .. }) => {}
            Ok(refused) => self.note("get the client's version from", format_args!("status {}", refused.status_code)),
            Err(error) => self.note("get the client's version from", error),
        }
        response
    }

    fn supports_streaming(&self) -> bool {
        true
    }

    fn execute_streaming(&self, request: HttpRequest) -> Result<StreamingHttpResponse> {
        self.http.execute_streaming(request)
    }
}
