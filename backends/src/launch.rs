//! How a backend asks for a child process, without knowing where or how it runs.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink};
use std::path::PathBuf;

use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{CliSettings, Secret};

/// Starts children for one agent. It sets `PATH`, `HOME`, `SHELL`, `TMPDIR`, the proxy variables and
/// the working folder, and lets the child use the agent's `cwd` and `state_dir`.
pub trait Launcher: Send + Sync {
    fn launch(&self, spec: ChildSpec) -> BoxFuture<'_, Result<ChildIo, LaunchError>>;
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ChildSpec {
    /// A path, or a name to find on `PATH`.
    pub program: String,
    pub args: Vec<String>,
    /// Added to the launcher's own variables.
    pub env: BTreeMap<String, Secret>,
    /// Further existing paths to read and write. Each is a folder or a single file.
    pub write: Vec<PathBuf>,
    /// Hosts that a subscription login needs, over HTTPS.
    pub hosts: Vec<String>,
    /// To [apply](FreshFile::apply), in order, before the program starts.
    pub fresh_files: Vec<FreshFile>,
    /// Runs beside the agent, in its sandbox, but without its route to the model.
    pub companion: bool,
}

impl ChildSpec {
    /// The program and variables that the config gives. A backend sets its own on top.
    pub(crate) fn configured(settings: &CliSettings, default_program: &str) -> Self {
        let program = settings.command.as_deref().unwrap_or(default_program).to_owned();
        Self { program, env: settings.env.clone(), ..Self::default() }
    }

    /// A companion that runs a shell script of ours.
    pub(crate) fn script(script: &str, args: impl IntoIterator<Item: Into<String>>) -> Self {
        let mut spec = Self { program: "/bin/sh".to_owned(), companion: true, ..Self::default() };
        spec.add_args(["-c", script, "sh"]);
        spec.add_args(args);
        spec
    }

    pub(crate) fn add_args(&mut self, args: impl IntoIterator<Item: Into<String>>) {
        self.args.extend(args.into_iter().map(Into::into));
    }

    pub(crate) fn set(&mut self, variable: &str, value: impl Into<Secret>) {
        self.env.insert(variable.to_owned(), value.into());
    }

    pub(crate) fn fresh(&mut self, path: PathBuf, content: Fresh) {
        self.fresh_files.push(FreshFile { path, content });
    }
}

/// A path whose content must not be left to an earlier child, which could have rewritten it.
#[derive(Clone, Debug, PartialEq)]
pub struct FreshFile {
    pub path: PathBuf,
    pub content: Fresh,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fresh {
    Absent,
    /// A real folder. One that is already there keeps its content.
    Folder,
    File(Vec<u8>),
    /// A file that the child can execute.
    Script(Vec<u8>),
    Link(PathBuf),
}

impl FreshFile {
    /// Makes it so on this machine, blocking. A symlink at `path` is replaced, never followed, and a
    /// spec lists each folder that a child can replace before the paths inside it.
    pub fn apply(&self) -> io::Result<()> {
        let path = &self.path;
        match fs::symlink_metadata(path) {
            Ok(found) if found.is_dir() && self.content == Fresh::Folder => return Ok(()),
            Ok(found) if found.is_dir() => fs::remove_dir_all(path)?,
            Ok(_) => fs::remove_file(path)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        let create = |mode| OpenOptions::new().write(true).create_new(true).mode(mode).open(path);
        match &self.content {
            Fresh::Absent => Ok(()),
            Fresh::Folder => DirBuilder::new().recursive(true).mode(0o700).create(path),
            Fresh::File(bytes) => create(0o600)?.write_all(bytes),
            Fresh::Script(bytes) => create(0o700)?.write_all(bytes),
            Fresh::Link(target) => symlink(target, path),
        }
    }
}

pub struct ChildIo {
    /// Shut down and then dropped when there is nothing more to send; the child must see end of file.
    pub stdin: Box<dyn AsyncWrite + Send + Unpin>,
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
    pub stderr: Box<dyn AsyncRead + Send + Unpin>,
    pub process: Box<dyn Process>,
}

/// A running child. Dropping it ends the child's whole process tree.
pub trait Process: Send {
    /// Resolves when the child has ended. The future may be dropped before a call to `stop`.
    fn wait(&mut self) -> BoxFuture<'_, Exit>;
    /// Ends the tree, SIGTERM first, and resolves when it is gone.
    fn stop(&mut self) -> BoxFuture<'_, ()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    Unknown,
}

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("program not found")]
    NotFound,
    /// In words for the person.
    #[error("{0}")]
    Other(String),
}
