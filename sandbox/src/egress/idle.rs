//! A stream that fails once nothing has moved on it, in either direction, for a long time.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

const IDLE_LIMIT: Duration = Duration::from_secs(60 * 60);
const RELAY_BUFFER_BYTES: usize = 32 * 1024;

pub(super) struct IdleLimited<S> {
    stream: S,
    deadline: Pin<Box<Sleep>>,
}

impl<S: Unpin> IdleLimited<S> {
    pub(super) fn new(stream: S) -> Self {
        Self { stream, deadline: Box::pin(sleep(IDLE_LIMIT)) }
    }

    fn watch<T>(&mut self, cx: &mut Context<'_>, outcome: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        if outcome.is_ready() {
            self.deadline.as_mut().reset(Instant::now() + IDLE_LIMIT);
            return outcome;
        }
        ready!(self.deadline.as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for IdleLimited<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let outcome = Pin::new(&mut self.stream).poll_read(cx, buf);
        self.watch(cx, outcome)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for IdleLimited<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        let outcome = Pin::new(&mut self.stream).poll_write(cx, buf);
        self.watch(cx, outcome)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

/// Copies both ways until both sides have closed, one fails, or all is silent for too long.
pub(super) async fn relay(near: impl AsyncRead + AsyncWrite + Unpin, far: impl AsyncRead + AsyncWrite + Unpin) {
    let (mut near, mut far) = (IdleLimited::new(near), IdleLimited::new(far));
    let copied = tokio::io::copy_bidirectional_with_sizes(&mut near, &mut far, RELAY_BUFFER_BYTES, RELAY_BUFFER_BYTES);
    if let Err(error) = copied.await {
        tracing::debug!(%error, "a relayed connection broke");
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn silence_ends_a_relay_and_traffic_one_way_does_not() {
        let ((mut client, near), (far, _server)) = (duplex(64), duplex(64));
        let started = Instant::now();
        let relay = tokio::spawn(relay(near, far));
        for _ in 0..4 {
            sleep(IDLE_LIMIT / 2).await;
            client.write_all(b"x").await.unwrap();
        }
        relay.await.unwrap();
        assert_eq!(started.elapsed().as_secs(), (IDLE_LIMIT * 3).as_secs());
    }
}
