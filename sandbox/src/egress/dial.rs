//! From a target to a connection: judge the name, resolve it once, judge the addresses, connect to those.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::{Judge, Refusal, Target};

const JUDGE_DEADLINE: Duration = Duration::from_secs(60 * 60);
const RESOLVE_DEADLINE: Duration = Duration::from_secs(20);
const CONNECT_DEADLINE: Duration = Duration::from_secs(30);
/// How long one address has before the next is tried beside it (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 32;

pub(super) enum DialError {
    Refused(Refusal),
    Failed(io::Error),
}

pub(super) async fn dial(
    target: &Target,
    judge: &dyn Judge,
    gateway_port: Option<u16>,
) -> Result<TcpStream, DialError> {
    let aims_at_gateway = gateway_port == Some(target.port);
    let gateway = || DialError::Refused(Refusal::Gateway { target: target.clone() });
    // Checked first as well, so that nobody is asked to allow what cannot be allowed.
    if aims_at_gateway && target.is_loopback() {
        return Err(gateway());
    }
    judged(target, judge.name(target)).await?;
    let addresses = within(RESOLVE_DEADLINE, resolve(target)).await?;
    if aims_at_gateway && addresses.iter().any(|address| is_local(*address)) {
        return Err(gateway());
    }
    let (mut vetted, mut refusal) = (Vec::new(), None);
    for address in addresses {
        match judged(target, judge.address(target, address)).await {
            Ok(()) => vetted.push(address),
            Err(error) => refusal = refusal.or(Some(error)),
        }
    }
    match refusal {
        Some(refusal) if vetted.is_empty() => Err(refusal),
        _ => within(CONNECT_DEADLINE, connect(vetted, target.port)).await,
    }
}

async fn judged(target: &Target, verdict: impl Future<Output = Result<(), String>>) -> Result<(), DialError> {
    let verdict = timeout(JUDGE_DEADLINE, verdict).await.unwrap_or_else(|_| Err("nobody answered in time".to_owned()));
    verdict.map_err(|reason| DialError::Refused(Refusal::Judged { target: target.clone(), reason }))
}

async fn within<T>(deadline: Duration, step: impl Future<Output = io::Result<T>>) -> Result<T, DialError> {
    timeout(deadline, step).await.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())).map_err(DialError::Failed)
}

async fn resolve(target: &Target) -> io::Result<Vec<IpAddr>> {
    if let Ok(address) = target.host.parse() {
        return Ok(vec![address]);
    }
    if target.is_loopback() {
        return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    let found = lookup_host((target.host.as_str(), target.port)).await?;
    Ok(found.map(|address| address.ip().to_canonical()).take(MAX_ADDRESSES).collect())
}

/// Only an address of this machine can be bound, whichever interface holds it. Any doubt counts as local.
fn is_local(address: IpAddr) -> bool {
    address.is_loopback()
        || !UdpSocket::bind((address, 0)).is_err_and(|error| error.kind() == io::ErrorKind::AddrNotAvailable)
}

pub(super) async fn connect(addresses: Vec<IpAddr>, port: u16) -> io::Result<TcpStream> {
    let mut waiting = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let mut failure = None;
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(TcpStream::connect(SocketAddr::new(address, port)));
        }
        tokio::select! {
            finished = attempts.join_next() => match finished {
                Some(attempt) => match attempt? {
                    Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
                    Err(error) => failure = failure.or(Some(error)),
                },
                None => return Err(failure.unwrap_or_else(|| io::Error::other("the name has no address"))),
            },
            () = sleep(HEAD_START), if waiting.len() > 0 => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_address_of_this_machine_is_local() {
        let interfaces = nix::ifaddrs::getifaddrs().unwrap();
        let own = interfaces.filter_map(|interface| Some(IpAddr::V4(interface.address?.as_sockaddr_in()?.ip())));
        for address in own.chain(["0.0.0.0", "::", "127.8.9.10", "::1"].map(|text| text.parse().unwrap())) {
            assert!(is_local(address), "{address}");
        }
        assert!(!is_local("203.0.113.7".parse().unwrap()));
    }
}
