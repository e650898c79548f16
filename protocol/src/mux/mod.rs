//! Byte streams that share one WebSocket, as its binary frames. Either side opens one, under a name.
//!
//! A reader grants credit as it reads, so a stalled stream holds up no other and holds a bounded amount. This module
//! does no I/O: the socket's owner feeds [`Mux::receive`] and sends what [`Mux::next_frame`] yields.

mod frame;
mod stream;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::task::{Poll, Waker};

use bytes::Bytes;
use frame::{Frame, Id};
use parking_lot::Mutex;
use serde_json::Value;
pub use stream::Stream;

/// What a peer lists among its capabilities if it speaks this.
pub const CAPABILITY: &str = "byte-streams";
/// How far a writer may be ahead of the reader.
const WINDOW: usize = 256 << 10;
/// How much of one stream may wait for the socket, so that streams take turns.
const TURN: usize = 32 << 10;
const MAX_STREAMS: usize = 1024;
const MAX_HEADER_BYTES: usize = 1 << 20;
/// More than all streams' turns together, so only a peer that sends and never reads gets this much to wait.
const MAX_UNSENT_BYTES: usize = 128 << 20;

/// The two sides number their streams apart.
#[derive(Clone, Copy)]
pub enum Side {
    Gateway = 0,
    Node = 1,
}

/// A stream that the peer opened.
pub struct Incoming {
    pub name: String,
    pub header: Value,
    pub stream: Stream,
}

/// The peer broke the protocol, so the link must be closed.
#[derive(Debug, thiserror::Error)]
#[error("invalid stream frame: {0}")]
pub struct Violation(&'static str);

#[derive(Clone)]
pub struct Mux(Arc<Mutex<State>>);

struct State {
    streams: HashMap<Id, Channel>,
    next_id: Id,
    unsent: VecDeque<Unsent>,
    unsent_bytes: usize,
    sender: Option<Waker>,
    is_closed: bool,
}

struct Unsent {
    frame: Bytes,
    /// Whose turn it counts against.
    writer: Option<Id>,
}

#[derive(Default)]
struct Channel {
    received: VecDeque<u8>,
    /// Read, and not yet granted anew.
    consumed: usize,
    /// Written, and not yet granted anew.
    in_flight: usize,
    unsent: usize,
    /// What a read finds after `received`.
    ending: Option<Ending>,
    is_shut_down: bool,
    peer_is_gone: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

enum Ending {
    Complete,
    Reset(String),
}

impl Mux {
    pub fn new(side: Side) -> Self {
        let (streams, unsent, unsent_bytes, sender, is_closed) = Default::default();
        Self(Arc::new(Mutex::new(State { streams, next_id: side as Id, unsent, unsent_bytes, sender, is_closed })))
    }

    /// Costs no round trip: the stream takes writes at once, and a refusal shows on the first read.
    pub fn open(&self, name: &str, header: Value) -> io::Result<Stream> {
        let greeting = serde_json::to_vec(&(name, header))?;
        if greeting.len() > MAX_HEADER_BYTES {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a stream's header is limited to 1 MiB"));
        }
        let mut state = self.0.lock();
        if state.is_closed {
            return Err(link_lost());
        }
        if state.streams.len() >= MAX_STREAMS {
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, too_many()));
        }
        let id = state.next_id;
        state.next_id += 2;
        state.streams.insert(id, Channel::default());
        state.send(id, Frame::Open(&greeting));
        Ok(Stream::new(self.clone(), id))
    }

    /// Takes one binary frame from the peer.
    pub fn receive(&self, bytes: &[u8]) -> Result<Option<Incoming>, Violation> {
        let (id, frame) = Frame::decode(bytes)?;
        let mut state = self.0.lock();
        if state.unsent_bytes > MAX_UNSENT_BYTES {
            return Err(Violation("the peer does not read"));
        }
        let Frame::Open(greeting) = frame else {
            // Frames cross: the peer may not know yet that we dropped the stream.
            return state.streams.get_mut(&id).map_or(Ok(()), |channel| channel.take(frame)).map(|()| None);
        };
        if id % 2 == state.next_id % 2 || state.streams.contains_key(&id) || greeting.len() > MAX_HEADER_BYTES {
            return Err(Violation("a stream cannot be opened with this id or header"));
        }
        let (name, header) = serde_json::from_slice(greeting).map_err(|_| Violation("expected a name and a header"))?;
        if state.streams.len() >= MAX_STREAMS {
            state.send(id, Frame::Reset(too_many().as_bytes()));
            return Ok(None);
        }
        state.streams.insert(id, Channel::default());
        Ok(Some(Incoming { name, header, stream: Stream::new(self.clone(), id) }))
    }

    /// The next binary frame for the peer. Safe to cancel.
    pub async fn next_frame(&self) -> Bytes {
        std::future::poll_fn(|cx| {
            let mut state = self.0.lock();
            let Some(Unsent { frame, writer }) = state.unsent.pop_front() else {
                state.sender = Some(cx.waker().clone());
                return Poll::Pending;
            };
            state.unsent_bytes -= frame::cost(&frame);
            if let Some(channel) = writer.and_then(|id| state.streams.get_mut(&id)) {
                channel.unsent = channel.unsent.saturating_sub(frame::cost(&frame));
                wake(&mut channel.writer);
            }
            Poll::Ready(frame)
        })
        .await
    }

    /// The link is gone: every stream fails, after what it had received.
    pub fn close(&self) {
        let mut state = self.0.lock();
        state.is_closed = true;
        state.unsent = VecDeque::new();
        state.streams.values_mut().for_each(Channel::wake);
    }

    pub fn open_streams(&self) -> usize {
        self.0.lock().streams.len()
    }

    /// Whether [`next_frame`](Self::next_frame) has yielded everything.
    pub fn is_flushed(&self) -> bool {
        self.0.lock().unsent.is_empty()
    }
}

impl State {
    fn send(&mut self, id: Id, frame: Frame) {
        if self.is_closed {
            return;
        }
        let writer = matches!(frame, Frame::Data(_)).then_some(id);
        let frame = frame.encode(id);
        if let Some(channel) = writer.and_then(|id| self.streams.get_mut(&id)) {
            channel.unsent += frame::cost(&frame);
        }
        self.unsent_bytes += frame::cost(&frame);
        self.unsent.push_back(Unsent { frame, writer });
        wake(&mut self.sender);
    }
}

impl Channel {
    fn take(&mut self, frame: Frame) -> Result<(), Violation> {
        match frame {
            Frame::Data(_) if self.ending.is_some() => return Err(Violation("data after the end")),
            Frame::Data(data) if self.received.len() + self.consumed + data.len() > WINDOW => {
                return Err(Violation("more data than there was credit for"));
            }
            Frame::Data(data) => self.received.extend(data),
            Frame::Credit(bytes) => {
                self.in_flight = self.in_flight.checked_sub(bytes as usize).ok_or(Violation("credit for no data"))?;
            }
            Frame::End | Frame::Close => {
                self.ending.get_or_insert(Ending::Complete);
                self.peer_is_gone |= matches!(frame, Frame::Close);
            }
            Frame::Reset(reason) => {
                self.ending = Some(Ending::Reset(String::from_utf8_lossy(reason).into_owned()));
                self.peer_is_gone = true;
            }
            Frame::Open(_) => return Err(Violation("the stream is open already")),
        }
        self.wake();
        Ok(())
    }

    fn wake(&mut self) {
        wake(&mut self.reader);
        wake(&mut self.writer);
    }
}

fn wake(waker: &mut Option<Waker>) {
    if let Some(waker) = waker.take() {
        waker.wake();
    }
}

fn link_lost() -> io::Error {
    io::Error::new(io::ErrorKind::ConnectionAborted, "the link between the supervisor and the node was lost")
}

fn too_many() -> String {
    format!("a link carries at most {MAX_STREAMS} streams")
}
