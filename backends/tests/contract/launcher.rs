//! An unconfined launcher whose children talk over Unix sockets, as the real one's do.

use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::Mutex;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use openclaw_backends::{ChildIo, ChildSpec, Exit, LaunchError, Launcher, Process};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};

pub struct TestLauncher {
    pub root: PathBuf,
    pub launched: Mutex<Vec<(ChildSpec, Pid)>>,
}

impl TestLauncher {
    /// Applies the fresh files, and leaves the streams to the caller.
    pub fn command(&self, spec: &ChildSpec) -> Command {
        spec.fresh_files.iter().for_each(|file| file.apply().unwrap());
        assert!(spec.write.iter().all(|path| path.exists()), "a sandbox cannot grant a missing path");
        let mut command = Command::new(&spec.program);
        command.args(&spec.args).current_dir(self.root.join("work")).env_clear();
        command.env("PATH", std::env::var("PATH").unwrap()).env("SHELL", "/bin/bash");
        command.env("HOME", self.root.join("home")).env("TMPDIR", self.root.join("tmp"));
        command.envs(spec.env.iter().map(|(name, value)| (name, value.expose())));
        command
    }

    pub fn kill_last(&self) {
        killpg(self.launched.lock().unwrap().last().unwrap().1, Signal::SIGKILL).unwrap();
    }
}

impl Launcher for TestLauncher {
    fn launch(&self, spec: ChildSpec) -> BoxFuture<'_, Result<ChildIo, LaunchError>> {
        async move {
            let [stdin, stdout, stderr] = [(); 3].map(|()| socket_pair());
            let spawned = self.command(&spec).stdin(stdin.1).stdout(stdout.1).stderr(stderr.1).process_group(0).spawn();
            let child = spawned.map_err(|error| match error.kind() {
                ErrorKind::NotFound => LaunchError::NotFound,
                _ => LaunchError::Other(error.to_string()),
            })?;
            self.launched.lock().unwrap().push((spec, Pid::from_raw(child.id().unwrap() as i32)));
            Ok(ChildIo { stdin: stdin.0, stdout: stdout.0, stderr: stderr.0, process: Box::new(Group(child)) })
        }
        .boxed()
    }
}

fn socket_pair() -> (Box<UnixStream>, OwnedFd) {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    ours.set_nonblocking(true).unwrap();
    (Box::new(UnixStream::from_std(ours).unwrap()), theirs.into())
}

struct Group(Child);

impl Group {
    fn signal(&self, signal: Signal) {
        if let Some(id) = self.0.id() {
            killpg(Pid::from_raw(id as i32), signal).ok();
        }
    }
}

impl Process for Group {
    fn wait(&mut self) -> BoxFuture<'_, Exit> {
        let exit = |status: std::process::ExitStatus| {
            status.code().map_or_else(|| Exit::Signal(status.signal().unwrap()), Exit::Code)
        };
        self.0.wait().map(move |status| exit(status.unwrap())).boxed()
    }

    fn stop(&mut self) -> BoxFuture<'_, ()> {
        self.signal(Signal::SIGTERM);
        self.wait().map(drop).boxed()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
    }
}
