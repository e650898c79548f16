//! The real OpenClaw, as a node host or a gateway.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::{merge, peers};

/// It starts processes of its own, so its whole group is ended.
pub struct OpenClaw {
    process: Child,
    log: PathBuf,
}

impl OpenClaw {
    /// `None` if it is not installed. An empty `token` is none.
    pub fn start(home: &Path, config: Value, arguments: &[&str], token: &str) -> Option<Self> {
        let script = peers::program("openclaw")?;
        let node = peers::installed("Node.js 24", peers::folder().join("bin/node24"))?;
        let mut quiet = json!({"update": {"checkOnStart": false}, "discovery": {"mdns": {"mode": "off"}}});
        merge(&mut quiet, config);
        fs::create_dir_all(home.join(".openclaw")).unwrap();
        fs::write(home.join(".openclaw/openclaw.json"), quiet.to_string()).unwrap();
        let (log, mut command) = (home.join("log"), Command::new(node));
        let output = File::create(&log).unwrap();
        command.arg(script).args(arguments).current_dir(home).process_group(0).env_clear();
        command.env("HOME", home).env("PATH", "/usr/bin:/bin");
        command.envs((!token.is_empty()).then_some(("OPENCLAW_GATEWAY_TOKEN", token)));
        command.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output);
        Some(Self { process: command.spawn().unwrap(), log })
    }

    pub fn has_exited(&mut self) -> bool {
        self.process.try_wait().unwrap().is_some()
    }
}

impl Drop for OpenClaw {
    fn drop(&mut self) {
        let _ = self.process.id().map(|id| killpg(Pid::from_raw(id.cast_signed()), Signal::SIGKILL));
        if std::thread::panicking() {
            eprintln!("---- OpenClaw's log ----\n{}", fs::read_to_string(&self.log).unwrap_or_default());
        }
    }
}

/// Like `eventually`, but OpenClaw can take minutes to start on a busy machine.
pub async fn once_started<T>(mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    for _ in 0..600 {
        if let Some(value) = probe().await {
            return value;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    panic!("OpenClaw did not start");
}
