//! The way into a child's network namespace.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::net::{TcpSocket, TcpStream, UnixStream};
use tokio::sync::{Mutex, mpsc};
use tokio::time::timeout;

use crate::lifeline::{self, Order};

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);

/// A proxied child's own network, from [`Child::namespace`](crate::Child::namespace). It does not keep the child alive.
#[derive(Clone, Debug)]
pub struct Namespace {
    lifeline: Weak<UnixStream>,
    sockets: Arc<Mutex<mpsc::Receiver<Vec<OwnedFd>>>>,
}

impl Namespace {
    /// Also returns where to put the keeper's answers to [`Order::Sockets`].
    pub(crate) fn new(lifeline: &Arc<UnixStream>) -> (Self, mpsc::Sender<Vec<OwnedFd>>) {
        let (answers, sockets) = mpsc::channel(1);
        (Self { lifeline: Arc::downgrade(lifeline), sockets: Arc::new(sockets.into()) }, answers)
    }

    /// Connects to `port` on the child's loopback. Fails at once if nothing listens there or the tree has ended.
    pub async fn connect(&self, port: u16) -> io::Result<TcpStream> {
        timeout(CONNECT_DEADLINE, async {
            // A server told to bind "localhost" may have taken either address.
            let addresses = [IpAddr::V4(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()];
            for (socket, address) in self.sockets().await?.into_iter().zip(addresses) {
                let socket = std::net::TcpStream::from(socket);
                socket.set_nonblocking(true)?;
                if let Ok(stream) = TcpSocket::from_std_stream(socket).connect((address, port).into()).await {
                    return Ok(stream);
                }
            }
            Err(io::ErrorKind::ConnectionRefused.into())
        })
        .await?
    }

    /// A socket stays in the namespace where it was made, so the keeper makes them and we connect them.
    async fn sockets(&self) -> io::Result<Vec<OwnedFd>> {
        let mut answers = self.sockets.lock().await;
        let lifeline = self.lifeline.upgrade().ok_or(io::ErrorKind::NotConnected)?;
        lifeline::send_async(&lifeline, &Order::Sockets, &[]).await?;
        Ok(answers.recv().await.ok_or(io::ErrorKind::NotConnected)?)
    }
}
