//! A platform's own client program, which the host starts for a built-in adapter. Plugins have no use for it.

use std::{collections::BTreeMap, path::PathBuf};

use futures_util::future::BoxFuture;
use tokio::net::unix::pipe;

/// What to start, and all that its sandbox opens. Paths are absolute.
#[derive(Clone, Default)]
pub struct Client {
    pub name: &'static str,
    /// A path, or a name to find.
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub read: Vec<PathBuf>,
    /// Folders, which are made if they are missing.
    pub write: Vec<PathBuf>,
    /// Folders of the adapter's own, in its state folder, to read. They are made too.
    pub shown: Vec<PathBuf>,
    pub hosts: Vec<String>,
    pub kind: ClientKind,
    /// Its owner has waived the sandbox.
    pub unconfined: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum ClientKind {
    /// A start script for a JVM, or a native image. Both take their proxy from system properties.
    #[default]
    Java,
    /// A Mac program that scripts Messages.
    Messages,
}

pub struct RunningClient {
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
    /// Says how it ended. Dropping this ends the whole tree.
    pub ending: BoxFuture<'static, String>,
}
