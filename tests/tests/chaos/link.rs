//! A TCP relay on loopback that can be cut or stalled.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use openclaw_tests::Scene;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Open,
    /// Connections stay, and their bytes wait.
    Stalled,
    /// Connections are closed, and new ones refused.
    Cut,
}

pub struct Link {
    /// Host and port.
    pub address: String,
    line: Arc<Line>,
}

struct Line {
    upstream: String,
    state: watch::Sender<State>,
    hits: AtomicUsize,
}

impl Link {
    /// `url` has a scheme and no path.
    pub fn to(url: &str) -> Self {
        let (address, upstream) =
            (format!("127.0.0.1:{}", Scene::free_port()), url.split_once("://").unwrap().1.into());
        let line = Arc::new(Line { upstream, state: watch::Sender::new(State::Open), hits: AtomicUsize::new(0) });
        tokio::spawn(line.clone().serve(address.clone()));
        Self { address, line }
    }

    pub fn set(&self, state: State) {
        self.line.state.send_replace(state);
    }

    /// How often it has closed a connection or held bytes back.
    pub fn hits(&self) -> usize {
        self.line.hits.load(Ordering::Relaxed)
    }
}

impl Line {
    async fn serve(self: Arc<Self>, address: String) {
        loop {
            self.until(|state| state != State::Cut).await;
            let (listener, mut connections) = (TcpListener::bind(&address).await.unwrap(), JoinSet::new());
            loop {
                tokio::select! {
                    Ok((near, _)) = listener.accept() => drop(connections.spawn(self.clone().relay(near))),
                    Some(_) = connections.join_next() => {}
                    () = self.until(|state| state == State::Cut) => break,
                }
            }
            self.hits.fetch_add(connections.len(), Ordering::Relaxed);
        }
    }

    async fn relay(self: Arc<Self>, mut near: TcpStream) -> std::io::Result<()> {
        let mut far = TcpStream::connect(&self.upstream).await?;
        near.set_nodelay(true).and(far.set_nodelay(true))?;
        let ((from_near, to_near), (from_far, to_far)) = (near.split(), far.split());
        tokio::select! {
            ended = self.pump(from_near, to_far) => ended,
            ended = self.pump(from_far, to_near) => ended,
        }
    }

    async fn pump(&self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> std::io::Result<()> {
        let mut chunk = vec![0; 64 << 10];
        while let length @ 1.. = from.read(&mut chunk).await? {
            if *self.state.borrow() == State::Stalled {
                self.hits.fetch_add(1, Ordering::Relaxed);
                self.until(|state| state != State::Stalled).await;
            }
            to.write_all(&chunk[..length]).await?;
        }
        Ok(())
    }

    async fn until(&self, fits: impl Fn(State) -> bool) {
        let _ = self.state.subscribe().wait_for(|state| fits(*state)).await;
    }
}
