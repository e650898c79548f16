//! A scratch machine for one test: a state folder with a secret and a workspace, and a home with a key.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use openclaw_sandbox::{Ceiling, Child, Confinement, Ending, Launch, Profile, Protection, probe, spawn};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const SECRET: &str = "scratch-secret";

pub struct Site {
    pub root: PathBuf,
    pub workspace: PathBuf,
    pub profile: Profile,
    pub env: Vec<(String, String)>,
    _cleanup: Option<TempDir>,
}

#[derive(Debug)]
pub struct Output {
    pub ending: Ending,
    pub stdout: String,
    pub stderr: String,
}

impl Site {
    pub fn new(ceiling: Ceiling) -> Self {
        let scratch = tempfile::tempdir_in("/tmp").unwrap();
        let root = scratch.path().canonicalize().unwrap();
        for folder in ["state/workspace", "state/other", "home/.ssh", "skills", "tmp", "agent-home"] {
            fs::create_dir_all(root.join(folder)).unwrap();
        }
        for file in ["state/token", "state/other/notes", "home/.ssh/key"] {
            fs::write(root.join(file), SECRET).unwrap();
        }
        fs::write(root.join("skills/skill"), "public").unwrap();
        Self { _cleanup: Some(scratch), ..Self::at(root, ceiling) }
    }

    pub fn at(root: PathBuf, ceiling: Ceiling) -> Self {
        let workspace = root.join("state/workspace");
        let profile = Profile {
            read: vec![root.join("skills"), own_binary()],
            write: vec![workspace.clone(), root.join("tmp"), root.join("agent-home")],
            protected: vec![root.join("state"), root.join("home/.ssh")],
            ceiling,
            ..Profile::default()
        };
        let mut site = Self { root: root.clone(), workspace, profile, env: vec![], _cleanup: None };
        site.set("PATH", "/usr/bin:/bin:/usr/sbin:/sbin");
        for (name, path) in [
            ("ROOT", root.clone()),
            ("TMPDIR", root.join("tmp")),
            ("HOME", root.join("agent-home")),
            ("SELF", own_binary()),
        ] {
            site.set(name, path.display());
        }
        site
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.env.push((name.into(), value.to_string()));
    }

    pub fn protection(&self) -> Protection {
        probe().under(self.profile.ceiling)
    }

    pub fn launch(&self, program: &str, args: &[&str]) -> Launch {
        Launch {
            args: args.iter().map(Into::into).collect(),
            env: self.env.iter().map(|(name, value)| (name.into(), value.into())).collect(),
            ..Launch::new(program, &self.workspace, Confinement::Confined(self.profile.clone()))
        }
    }

    pub fn shell(&self, script: &str) -> Launch {
        self.launch("bash", &["-ec", script])
    }

    pub fn unconfined(&self, script: &str) -> Launch {
        Launch { confinement: Confinement::Unconfined, ..self.shell(script) }
    }

    /// What the script prints. It must succeed.
    pub async fn passes(&self, script: &str) -> String {
        let output = run(self.shell(script)).await;
        assert!(output.ending.status.success() && output.ending.confirmed, "{script}: {output:#?}");
        output.stdout
    }

    /// The script must fail in the sandbox, and to show that the sandbox is why, succeed outside it.
    pub async fn blocks(&self, script: &str) {
        let inside = run(self.shell(script)).await;
        assert!(!inside.ending.status.success() && !inside.stdout.contains(SECRET), "{script}: {inside:#?}");
        let outside = run(self.unconfined(script)).await;
        assert!(outside.ending.status.success(), "unconfined {script}: {outside:#?}");
    }
}

pub fn own_binary() -> PathBuf {
    std::env::current_exe().unwrap()
}

/// Copies this binary to where anyone can run it.
pub fn copy_binary(to: &Path) {
    fs::copy(own_binary(), to).unwrap();
    fs::set_permissions(to, PermissionsExt::from_mode(0o755)).unwrap();
}

pub async fn run(launch: Launch) -> Output {
    finish(spawn(launch).await.unwrap()).await
}

pub async fn finish(mut child: Child) -> Output {
    child.stdin = None;
    let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
    let (stdout, stderr, ending) = tokio::join!(text(stdout), text(stderr), child.wait());
    Output { ending, stdout, stderr }
}

async fn text(mut stream: impl AsyncRead + Unpin) -> String {
    let mut bytes = vec![];
    stream.read_to_end(&mut bytes).await.unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

pub async fn line(stream: &mut Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = vec![];
    loop {
        match stream.as_mut().unwrap().read_u8().await.unwrap() {
            b'\n' => return String::from_utf8(bytes).unwrap(),
            byte => bytes.push(byte),
        }
    }
}

pub async fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "still waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub fn signal(pid: u32, signal: nix::sys::signal::Signal) {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.cast_signed()), signal).unwrap();
}
