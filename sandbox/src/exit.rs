//! The one way out of a proxied child's network.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, mpsc};

/// Where a child's outgoing connections arrive: it connects to `127.0.0.1:`[`port`](Self::port), and the proxy gets
/// the connection from [`accept`](Self::accept), whether or not the child has a network namespace.
///
/// The port also listens on the host's loopback, for unconfined children and machines without namespaces. Any local
/// process can reach that, which is why a proxy has a token. Dropping the exit closes it for every child.
#[derive(Debug)]
pub struct Exit {
    host: TcpListener,
    door: Door,
    inside: Mutex<mpsc::Receiver<TcpStream>>,
}

/// Names an [`Exit`] in a profile. Any number of children may share one.
#[derive(Clone, Debug)]
pub struct Door {
    pub(crate) port: u16,
    arrivals: mpsc::Sender<TcpStream>,
}

impl Exit {
    /// Picks a free port. Needs a tokio runtime.
    pub fn open() -> io::Result<Self> {
        let host = register(std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?)?;
        let (arrivals, inside) = mpsc::channel(1);
        let door = Door { port: host.local_addr()?.port(), arrivals };
        Ok(Self { host, door, inside: Mutex::new(inside) })
    }

    /// The loopback port to put in the child's arguments and environment.
    pub fn port(&self) -> u16 {
        self.door.port
    }

    pub fn door(&self) -> Door {
        self.door.clone()
    }

    /// The next connection. Safe to cancel; waits out failures such as a lack of descriptors.
    pub async fn accept(&self) -> TcpStream {
        tokio::select! {
            stream = accept(&self.host) => stream,
            Some(stream) = async { self.inside.lock().await.recv().await } => stream,
        }
    }
}

impl Door {
    /// Hands the exit what arrives on a listener inside a namespace, until the exit is dropped.
    pub(crate) async fn admit(self, listener: TcpListener) {
        let admit = async { while self.arrivals.send(accept(&listener).await).await.is_ok() {} };
        tokio::select! {
            () = admit => {}
            () = self.arrivals.closed() => {}
        }
    }
}

pub(crate) fn register(listener: std::net::TcpListener) -> io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

pub(crate) async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        // Relayed streams are written in small pieces, which Nagle's algorithm would hold back.
        match listener.accept().await.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream)) {
            Ok(stream) => return stream,
            Err(error) => {
                tracing::debug!(%error, "could not accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}
