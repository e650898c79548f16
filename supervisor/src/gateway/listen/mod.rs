//! Accepts connections, plain or TLS on the same port, where the config says at the moment.

mod room;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::Router;
use axum::extract::Request;
use futures_util::future::OptionFuture;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use room::{Room, Seat};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

use super::stream::Metered;
use super::tls::{self, Identity};
use super::{GREETING_TIMEOUT, Link};
use crate::app::App;
use crate::config::Settings;
use crate::nodes::DiscoverySettings;
use crate::nodes::discovery::Beacon;
use crate::nodes::door::Door;

const RETRY: Duration = Duration::from_millis(200);
/// The first byte of a TLS handshake, which starts no HTTP method.
const TLS_HANDSHAKE: u8 = 0x16;
const USE_TLS: &[u8] =
    b"HTTP/1.1 400 Bad Request\r\ncontent-length: 33\r\nconnection: close\r\n\r\nThis port speaks TLS: use wss://\n";

pub async fn bind(settings: &crate::config::Gateway) -> Result<TcpListener> {
    bind_to(SocketAddr::new(settings.address(), settings.port())).await
}

async fn bind_to(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| match error.kind() {
        std::io::ErrorKind::AddrInUse => anyhow!(
            "port {} is already in use, perhaps by OpenClaw. Stop that program, or choose another port with --port or gateway.port",
            address.port()
        ),
        _ => anyhow!("cannot listen on {address}: {error}. Check gateway.bind and gateway.port"),
    })
}

/// What a new connection meets.
#[derive(Clone, Default)]
struct Terms {
    identity: Option<Identity>,
    /// Other machines must use TLS, even while there is no certificate to offer them.
    requires_tls: bool,
}

pub async fn accept_all(app: Arc<App>, mut listener: TcpListener, router: Router) {
    let mut room = Room::new();
    let (mut changes, mut terms) = (app.settings_changes(), Terms::default());
    let mut announced: Option<(DiscoverySettings, Door, Option<Beacon>)> = None;
    let mut inner = None;
    loop {
        let settings = changes.borrow_and_update().clone();
        if !needs_inner(settings.config.gateway.address()) {
            inner = None;
        }
        let door;
        (listener, door) = follow(&settings, listener, &mut terms).await;
        if let Some(address) = door.address.filter(|address| needs_inner(address.ip()) && inner.is_none()) {
            let bound = bind_to(SocketAddr::new(Ipv4Addr::LOCALHOST.into(), address.port())).await;
            inner = bound.inspect_err(|error| tracing::error!("on loopback: {error:#}")).ok();
        }
        let discovery = &settings.config.discovery;
        if announced.as_ref().is_none_or(|(told, of, _)| (told, of) != (discovery, &door)) {
            drop(announced.take());
            announced = Some((discovery.clone(), door.clone(), Beacon::start(discovery, &door)));
        }
        app.nodes.door.send_replace(door);
        drop(settings);

        let accepting = async {
            loop {
                let accepted = tokio::select! {
                    accepted = listener.accept() => accepted,
                    Some(accepted) = OptionFuture::from(inner.as_ref().map(TcpListener::accept)) => accepted,
                };
                match accepted {
                    Ok((stream, address)) => match room.admit(address.ip()) {
                        Ok(seat) => app.spawn(greet(stream, address, seat, terms.clone(), router.clone())),
                        Err(limit) => room.turn_away(stream, address.ip(), &limit),
                    },
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        sleep(RETRY).await;
                    }
                }
            }
        };
        tokio::select! {
            biased;
            Ok(()) = changes.changed() => {}
            () = accepting => return,
        }
    }
}

/// One outside address leaves out loopback, over which the machine's own command line comes.
fn needs_inner(address: IpAddr) -> bool {
    !address.is_loopback() && !address.is_unspecified()
}

/// Takes up the address and certificate of `settings`. The port stays, as sandboxes were told to keep away from it.
async fn follow(settings: &Settings, mut listener: TcpListener, terms: &mut Terms) -> (TcpListener, Door) {
    let gateway = &settings.config.gateway;
    let mut problem = None;
    terms.requires_tls = gateway.tls.enabled;
    match tls::load(settings) {
        Ok(identity) => terms.identity = identity,
        Err(error) => problem = Some(format!("{error:#}")),
    }
    if let Ok(current) = listener.local_addr()
        && current.ip() != gateway.address()
    {
        // The two would overlap, so the old one goes first. Connections that it accepted stay.
        drop(listener);
        let mut wanted = SocketAddr::new(gateway.address(), current.port());
        listener = loop {
            match bind_to(wanted).await {
                Ok(bound) => break bound,
                Err(error) => problem = problem.or(Some(format!("{error:#}"))),
            }
            wanted.set_ip(Ipv4Addr::LOCALHOST.into());
            sleep(RETRY).await;
        };
        tracing::info!("the gateway has moved to {wanted}");
    }
    problem.iter().for_each(|problem| tracing::error!("{problem}"));
    let certificate = terms.identity.as_ref().map(|identity| identity.fingerprint);
    let door = Door { address: listener.local_addr().ok(), certificate, problem };
    (listener, door)
}

async fn greet(stream: TcpStream, address: SocketAddr, seat: Seat, terms: Terms, router: Router) {
    let is_own = address.ip().to_canonical().is_loopback();
    let mut first = [0];
    if timeout(GREETING_TIMEOUT, stream.peek(&mut first)).await.is_err() {
        return;
    }
    let link = Link { address, allowance: seat.allowance };
    let mut stream = Metered::new(stream, link.allowance.clone(), seat.place);
    match (first[0] == TLS_HANDSHAKE, terms.identity) {
        (true, Some(identity)) => {
            if let Ok(Ok(stream)) = timeout(GREETING_TIMEOUT, Box::pin(identity.acceptor.accept(stream))).await {
                speak_http(Box::new(stream), link, router).await;
            }
        }
        (false, _) if terms.requires_tls && !is_own => drop(stream.write_all(USE_TLS).await),
        _ => speak_http(Box::new(stream), link, router).await,
    }
}

trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

async fn speak_http(stream: Box<dyn Transport>, link: Link, router: Router) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<Incoming>| {
        link.allowance.renew();
        request.extensions_mut().insert(link.clone());
        router.call(request)
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    let connection = http
        .timer(TokioTimer::new())
        .header_read_timeout(GREETING_TIMEOUT)
        .serve_connection(TokioIo::new(stream), service);
    drop(connection.with_upgrades().await);
}
