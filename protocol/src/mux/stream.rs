//! One end of a stream.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::frame::{Frame, Id};
use super::{Ending, Mux, TURN, WINDOW, link_lost};

/// `shutdown` closes the writing half. After a drop, what was written still arrives; then the peer reads the end and
/// its writes fail. A lost link is always an error, never the end.
pub struct Stream {
    mux: Mux,
    id: Id,
}

impl Stream {
    pub(super) fn new(mux: Mux, id: Id) -> Self {
        Self { mux, id }
    }

    /// Refuses or aborts the stream: the peer's reads fail with `reason`.
    pub fn reset(self, reason: &str) {
        self.leave(Frame::Reset(reason.as_bytes()));
    }

    fn leave(&self, last: Frame) {
        let mut state = self.mux.0.lock();
        if state.streams.remove(&self.id).is_some_and(|channel| !channel.peer_is_gone) {
            state.send(self.id, last);
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.leave(Frame::Close);
    }
}

impl AsyncRead for Stream {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let mut state = self.mux.0.lock();
        let is_closed = state.is_closed;
        let channel = state.streams.get_mut(&self.id).ok_or_else(link_lost)?;
        if channel.received.is_empty() {
            return match &channel.ending {
                Some(Ending::Complete) => Poll::Ready(Ok(())),
                Some(Ending::Reset(reason)) => Poll::Ready(Err(was_reset(reason))),
                None if is_closed => Poll::Ready(Err(link_lost())),
                None => {
                    channel.reader = Some(cx.waker().clone());
                    Poll::Pending
                }
            };
        }
        let (front, _) = channel.received.as_slices();
        let count = front.len().min(buffer.remaining());
        buffer.put_slice(&front[..count]);
        channel.received.drain(..count);
        if channel.received.is_empty() {
            channel.received.shrink_to(TURN);
        }
        channel.consumed += count;
        if channel.consumed >= WINDOW / 4 {
            let credit = std::mem::take(&mut channel.consumed);
            state.send(self.id, Frame::Credit(credit as u32));
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        let mut state = self.mux.0.lock();
        if state.is_closed {
            return Poll::Ready(Err(link_lost()));
        }
        let channel = state.streams.get_mut(&self.id).ok_or_else(link_lost)?;
        if let Some(Ending::Reset(reason)) = &channel.ending {
            return Poll::Ready(Err(was_reset(reason)));
        }
        if channel.peer_is_gone || channel.is_shut_down {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        if channel.in_flight >= WINDOW || channel.unsent >= TURN {
            channel.writer = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let count = data.len().min(TURN).min(WINDOW - channel.in_flight);
        channel.in_flight += count;
        state.send(self.id, Frame::Data(&data[..count]));
        Poll::Ready(Ok(count))
    }

    /// What is written is on its way already.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut state = self.mux.0.lock();
        let channel = state.streams.get_mut(&self.id).ok_or_else(link_lost)?;
        if !std::mem::replace(&mut channel.is_shut_down, true) {
            state.send(self.id, Frame::End);
        }
        Poll::Ready(Ok(()))
    }
}

fn was_reset(reason: &str) -> io::Error {
    io::Error::new(io::ErrorKind::ConnectionReset, reason)
}
