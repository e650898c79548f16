//! The exit is the only way out, and published ports the only way in.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;

use openclaw_sandbox::{Error, Exit, Network, NetworkGuard, spawn};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::site::{Site, line, run};
use crate::{BOTH, EVERY, NATIVE, Suite};

pub fn add(suite: &mut Suite) {
    suite.add(EVERY, the_exit_is_reached_or_the_launch_refused);
    suite.add(EVERY, no_other_port_is_reached);
    suite.add(EVERY, no_unix_socket_outside_is_reached);
    suite.add(BOTH, a_published_port_is_reached_from_outside);
    suite.add(BOTH, own_servers_need_a_namespace);
    suite.add(BOTH, an_open_network_is_the_hosts);
    suite.add(NATIVE, an_unconfined_child_reaches_the_exit_too);
}

pub fn proxied(site: &mut Site, publish: &[u16]) -> Exit {
    let exit = Exit::open().unwrap();
    site.profile.network = Network::Proxied { door: exit.door(), publish: publish.into() };
    site.set("EXIT", exit.port());
    exit
}

/// A server on the host that hangs up on one caller.
pub fn server(address: impl std::net::ToSocketAddrs) -> std::net::SocketAddr {
    let listener = TcpListener::bind(address).unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || drop(listener.accept()));
    address
}

async fn greet(exit: &Exit) {
    exit.accept().await.write_all(b"hello").await.unwrap();
}

async fn the_exit_is_reached_or_the_launch_refused(mut site: Site) {
    let exit = proxied(&mut site, &[]);
    if site.protection().network == NetworkGuard::Unavailable {
        return assert!(matches!(spawn(site.shell("true")).await, Err(Error::CannotRestrictNetwork)));
    }
    for _ in 0..2 {
        assert_eq!(tokio::join!(greet(&exit), site.passes("$SELF role connect 127.0.0.1:$EXIT")).1, "hello");
    }
}

async fn an_unconfined_child_reaches_the_exit_too(mut site: Site) {
    let exit = proxied(&mut site, &[]);
    assert_eq!(
        tokio::join!(greet(&exit), run(site.unconfined("$SELF role connect 127.0.0.1:$EXIT"))).1.stdout,
        "hello"
    );
}

async fn no_other_port_is_reached(mut site: Site) {
    no_port_is_reached(&site).await;
    if site.protection().network != NetworkGuard::Unavailable {
        let _exit = proxied(&mut site, &[]);
        no_port_is_reached(&site).await;
    }
}

async fn no_port_is_reached(site: &Site) {
    site.blocks(&format!("$SELF role connect {}", server("127.0.0.1:0"))).await;

    // Sending a datagram to nobody succeeds, so look at which arrives first.
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let send = |text| format!("$SELF role udp {} {text}", socket.local_addr().unwrap());
    run(site.shell(&send("in"))).await;
    assert_eq!(run(site.unconfined(&send("out"))).await.ending.code(), 0);
    let mut buffer = [0; 8];
    let length = socket.recv(&mut buffer).unwrap();
    assert_eq!(&buffer[..length], b"out");
}

async fn no_unix_socket_outside_is_reached(site: Site) {
    for path in ["state/socket", "skills/socket"] {
        let _listener = UnixListener::bind(site.root.join(path)).unwrap();
        site.blocks(&format!("$SELF role unix $ROOT/{path}")).await;
    }
    let own = run(site.shell("$SELF role unix-to-self $TMPDIR/socket")).await;
    assert_eq!(own.ending.status.success(), site.protection().landlock_abi.is_none_or(|abi| abi >= 9), "{own:?}");
}

async fn a_published_port_is_reached_from_outside(mut site: Site) {
    for host in ["127.0.0.1", "[::1]"] {
        // Below the range that the kernel picks from, so that no other test is given it in the meantime.
        let free = |port: &u16| TcpListener::bind(format!("{host}:{port}")).is_ok();
        let Some(port) = (0..50).map(|_| 10_000 + (getrandom::u32().unwrap() % 20_000) as u16).find(free) else {
            return assert_eq!(host, "[::1]", "only IPv6 may be missing");
        };
        let _exit = proxied(&mut site, &[port]);
        let mut child = spawn(site.shell(&format!("$SELF role serve {host}:{port}"))).await.unwrap();
        assert_eq!(line(&mut child.stdout).await, "listening");
        let namespace = child.namespace();
        assert_eq!(namespace.is_some(), site.protection().network == NetworkGuard::Namespace);

        let fetch = async || {
            let stream = match &namespace {
                Some(namespace) => namespace.connect(port).await,
                None => tokio::net::TcpStream::connect(format!("{host}:{port}")).await,
            };
            let mut text = String::new();
            stream?.read_to_string(&mut text).await.map(|_| text)
        };
        for text in futures_util::future::join_all((0..20).map(|_| fetch())).await {
            assert_eq!(text.unwrap(), "served");
        }
        child.stop().await;
        fetch().await.unwrap_err();
    }
}

async fn own_servers_need_a_namespace(mut site: Site) {
    let _exit = proxied(&mut site, &[]);
    if site.protection().network == NetworkGuard::Namespace {
        site.passes("$SELF role talk-to-self").await;
    } else {
        site.blocks("$SELF role talk-to-self").await;
    }
}

async fn an_open_network_is_the_hosts(mut site: Site) {
    site.profile.network = Network::Open;
    site.passes(&format!("$SELF role connect {}", server("127.0.0.1:0"))).await;
    site.blocks("cat ../token").await;
}
