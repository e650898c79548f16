//! A TCP stream that reads little from a stranger, and that closes without losing our last words.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;

/// The largest frame before `connect`.
pub const GREETING_BYTES: usize = 64 << 10;
const FRAME_HEADER_BYTES: usize = 14;
const LINGER: Duration = Duration::from_secs(2);

/// How much more may be read before the peer has proved who it is.
#[derive(Clone)]
pub struct Allowance(Arc<Terms>);

struct Terms {
    left: AtomicUsize,
    /// Its place among the strangers from its address.
    stranger: Mutex<Option<OwnedSemaphorePermit>>,
}

impl Allowance {
    pub fn new(stranger: Option<OwnedSemaphorePermit>) -> Self {
        Self(Arc::new(Terms { left: AtomicUsize::new(GREETING_BYTES), stranger: Mutex::new(stranger) }))
    }

    pub fn renew(&self) {
        self.0.left.store(GREETING_BYTES + FRAME_HEADER_BYTES, Ordering::Relaxed);
    }

    pub fn lift(&self) {
        self.0.left.store(usize::MAX, Ordering::Relaxed);
        drop(self.0.stranger.lock().take());
    }

    /// It falls with each byte that arrives, also once it is lifted.
    pub fn left(&self) -> usize {
        self.0.left.load(Ordering::Relaxed)
    }

    pub fn is_spent(&self) -> bool {
        self.left() == 0
    }
}

pub struct Metered {
    /// With its place among the connections. Taken only by `drop`.
    open: Option<(TcpStream, OwnedSemaphorePermit)>,
    allowance: Allowance,
}

impl Metered {
    pub fn new(stream: TcpStream, allowance: Allowance, place: OwnedSemaphorePermit) -> Self {
        let _ = stream.set_nodelay(true);
        Self { open: Some((stream, place)), allowance }
    }

    fn stream(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        self.open.as_mut().map(|(stream, _)| Pin::new(stream)).ok_or(io::ErrorKind::NotConnected.into())
    }
}

impl AsyncRead for Metered {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.allowance.is_spent() {
            return Poll::Ready(Err(io::ErrorKind::QuotaExceeded.into()));
        }
        let before = buffer.filled().len();
        ready!(self.stream()?.poll_read(cx, buffer))?;
        let left = self.allowance.left().saturating_sub(buffer.filled().len() - before);
        self.allowance.0.left.store(left, Ordering::Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.stream()?.poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream()?.poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream()?.poll_shutdown(cx)
    }
}

/// Closing with unread input resets the connection, and the peer would never see why it was refused.
impl Drop for Metered {
    fn drop(&mut self) {
        if let (Some((mut stream, place)), Ok(runtime)) = (self.open.take(), tokio::runtime::Handle::try_current()) {
            let allowance = self.allowance.clone();
            runtime.spawn(async move {
                let _ = stream.shutdown().await;
                let _ = tokio::time::timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
                drop((place, allowance));
            });
        }
    }
}
