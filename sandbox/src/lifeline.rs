//! What the daemon and a keeper say to each other: lines of JSON on a socket pair, some with descriptors attached.
//!
//! There is no order to stop. The daemon closes its end, so stopping and dying take the same path.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::Interest;
use tokio::net::UnixStream;

use crate::profile::{Cage, Limit};
use crate::{Error, os};

#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    /// Comes with the child's stdin, stdout and stderr, then the lane lock and the Landlock rules if there are any.
    Start(Box<Plan>),
    /// Builds the cage's namespaces, to see whether that is allowed, and runs nothing.
    Rehearse(Box<Cage>),
    /// Asks for unconnected TCP sockets in the child's network: IPv4, then IPv6 if there is any.
    Sockets,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    pub program: OsString,
    /// The program as the caller named it, for `argv[0]`.
    pub name: OsString,
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub cwd: OsString,
    /// Whether the child leaves the daemon's session and terminal.
    pub detached: bool,
    pub locked: bool,
    pub cage: Option<Cage>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Report {
    /// Comes with the exit's listener if the child has a network namespace and a proxy.
    Started {
        pid: i32,
    },
    /// With no step, it was the program itself that would not start.
    Failed {
        step: Option<String>,
        errno: Option<i32>,
        message: String,
    },
    Sockets,
    Ended {
        status: i32,
        exceeded: Option<Limit>,
        confirmed: bool,
    },
}

impl From<&Error> for Report {
    fn from(error: &Error) -> Self {
        let (step, errno, message) = match error {
            Error::Start { source, .. } => (None, source.raw_os_error(), source.to_string()),
            Error::Setup { step, source } => (Some(step.clone()), source.raw_os_error(), source.to_string()),
            other => (Some("start the child".into()), None, other.to_string()),
        };
        Self::Failed { step, errno, message }
    }
}

fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// Sends what fits and takes it off the front of `bytes`. The descriptors go with the first piece.
fn send_piece(socket: BorrowedFd, bytes: &mut &[u8], fds: &mut &[BorrowedFd]) -> io::Result<()> {
    let raw: Vec<RawFd> = fds.iter().map(AsRawFd::as_raw_fd).collect();
    let rights = (!raw.is_empty()).then_some(ControlMessage::ScmRights(&raw));
    let sent = sendmsg::<()>(socket.as_raw_fd(), &[IoSlice::new(bytes)], rights.as_slice(), MsgFlags::empty(), None)?;
    (*bytes, *fds) = (&bytes[sent..], &[]);
    Ok(())
}

pub(crate) fn send(socket: impl AsFd, message: &impl Serialize, mut fds: &[BorrowedFd]) -> io::Result<()> {
    let line = encode(message)?;
    let mut rest = line.as_slice();
    while !rest.is_empty() {
        send_piece(socket.as_fd(), &mut rest, &mut fds)?;
    }
    Ok(())
}

pub(crate) async fn send_async(socket: &UnixStream, order: &Order, mut fds: &[BorrowedFd<'_>]) -> io::Result<()> {
    let line = encode(order)?;
    let mut rest = line.as_slice();
    while !rest.is_empty() {
        socket.async_io(Interest::WRITABLE, || send_piece(socket.as_fd(), &mut rest, &mut fds)).await?;
    }
    Ok(())
}

/// What has arrived of the next message.
#[derive(Default)]
pub(crate) struct Inbox {
    bytes: Vec<u8>,
    fds: Vec<OwnedFd>,
}

impl Inbox {
    /// The next message and its descriptors. A closed lifeline is an error. After `WouldBlock`, call again.
    pub fn receive<T: DeserializeOwned>(&mut self, socket: impl AsFd) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut buffer = [0; 16 * 1024];
        while self.bytes.last() != Some(&b'\n') {
            // Reading past the line's end would take the next message's descriptors, and hide it from `poll`.
            let waiting = nix::sys::socket::recv(socket.as_fd().as_raw_fd(), &mut buffer, MsgFlags::MSG_PEEK)?;
            if waiting == 0 {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the lifeline was closed"));
            }
            let wanted = buffer[..waiting].iter().position(|&byte| byte == b'\n').map_or(waiting, |end| end + 1);
            let read = self.read(socket.as_fd(), &mut buffer[..wanted])?;
            self.bytes.extend(&buffer[..read]);
        }
        Ok((serde_json::from_slice(&std::mem::take(&mut self.bytes))?, std::mem::take(&mut self.fds)))
    }

    /// Safe to cancel.
    pub async fn receive_async(&mut self, socket: &UnixStream) -> io::Result<(Report, Vec<OwnedFd>)> {
        socket.async_io(Interest::READABLE, || self.receive(socket)).await
    }

    fn read(&mut self, socket: BorrowedFd, buffer: &mut [u8]) -> io::Result<usize> {
        let mut space = nix::cmsg_space!([RawFd; 5]);
        let mut slices = [IoSliceMut::new(buffer)];
        let message = recvmsg::<()>(socket.as_raw_fd(), &mut slices, Some(&mut space), os::RECEIVE_FLAGS)?;
        for control in message.cmsgs()? {
            let ControlMessageOwned::ScmRights(fds) = control else { continue };
            for fd in fds {
                // SAFETY: the kernel has just opened this descriptor for us, and nothing else knows of it.
                let fd = unsafe { OwnedFd::from_raw_fd(fd) };
                fcntl(&fd, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
                self.fds.push(fd);
            }
        }
        Ok(message.bytes)
    }
}
