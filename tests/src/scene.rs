//! A scratch machine with its own home, config and port, and the supervisor's process on it.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::{Model, Operator, TOKEN, eventually, in_time, peers};

const NOBODY: u32 = 65534;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Claude,
    Codex,
    Embedded,
}

pub struct Scene {
    _scratch: TempDir,
    pub root: PathBuf,
    pub home: PathBuf,
    pub state: PathBuf,
    pub workspace: PathBuf,
    pub port: u16,
    pub model: Model,
    pub config: Value,
    /// Added to an otherwise empty environment.
    pub env: Vec<(String, String)>,
    binary: PathBuf,
    user: Option<u32>,
}

pub struct Supervisor {
    process: Child,
    pub id: u32,
    pub url: String,
}

/// A finished run of the command line.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Scene {
    /// The dummy key of the scripted provider.
    pub const MODEL_KEY: &str = "dummy-model-key-0123456789";

    /// The embedded loop on the scripted model, with `config` merged over that.
    pub async fn new(config: Value) -> Self {
        let scratch = tempfile::Builder::new().prefix("scene").tempdir_in("/tmp").unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let (home, model, port) = (root.join("home"), Model::start().await, Self::free_port());
        let state = home.join(".openclaw-supervisor");
        let workspace = state.join("workspace");
        fs::create_dir_all(&workspace).unwrap();
        let provider = json!({"baseUrl": format!("{}/v1", model.url), "api": "openai-completions", "apiKey": Self::MODEL_KEY, "models": [{"id": "m1"}]});
        let base = json!({
            "gateway": {"port": port, "auth": {"token": TOKEN}},
            "models": {"providers": {"mock": provider}},
            "agents": {"defaults": {"model": "mock/m1"}},
        });
        let binary = peers::supervisor();
        let mut scene = Self {
            _scratch: scratch,
            root,
            home,
            state,
            workspace,
            port,
            model,
            config: base,
            env: Vec::new(),
            binary,
            user: None,
        };
        scene.configure(config);
        scene
    }

    /// `None` if the backend's program is not installed.
    pub async fn with_backend(backend: Backend, config: Value) -> Option<Self> {
        let (name, api, model, path) = match backend {
            Backend::Embedded => return Some(Self::new(config).await),
            Backend::Claude => ("claude", "anthropic-messages", "claude-sonnet-5", ""),
            Backend::Codex => ("codex", "openai-responses", "gpt-5.5", "/v1"),
        };
        let (command, runtime) = (peers::program(name)?, format!("{name}-cli"));
        let mut scene = Self::new(json!({"agents": {"defaults": {
            "model": format!("mock/{model}"),
            "models": {format!("mock/{model}"): {"agentRuntime": {"id": runtime}}},
            "cliBackends": {runtime: {"command": command}},
        }}}))
        .await;
        scene.configure(
            json!({"models": {"providers": {"mock": {"api": api, "baseUrl": format!("{}{path}", scene.model.url)}}}}),
        );
        scene.configure(config);
        Some(scene)
    }

    /// Below the range that the kernel hands out, so it is still free after a restart.
    pub fn free_port() -> u16 {
        static NEXT: AtomicU16 = AtomicU16::new(20_000);
        let free = |port: &u16| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok();
        std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed)).find(free).unwrap()
    }

    /// Merges `changes` into the config and saves it as an editor would. `null` removes a key.
    pub fn configure(&mut self, changes: Value) {
        merge(&mut self.config, changes);
        let draft = self.state.join("draft");
        fs::write(&draft, format!("{:#}", self.config)).unwrap();
        fs::rename(draft, self.config_file()).unwrap();
    }

    /// Installs and enables a plugin that offers `/greet`, for lists to show. It cannot run.
    pub fn add_greeter(&mut self) {
        let commands = json!([{"name": "greet", "description": "say hello"}]);
        let manifest = json!({"id": "greeter", "protocol": 1, "command": "false", "commands": commands});
        self.write(self.state.join("extensions/greeter/openclaw.plugin.json"), manifest.to_string());
        self.configure(json!({"plugins": {"entries": {"greeter": {"enabled": true}}}}));
    }

    pub fn config_file(&self) -> PathBuf {
        self.state.join("openclaw.json")
    }

    /// Writes a file under the scene's root, or at an absolute path, with its folders.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn write_script(&self, path: impl AsRef<Path>, body: &str) -> PathBuf {
        let path = self.write(path, format!("#!/bin/bash\n{body}\n"));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// A file of the workspace, if it is there.
    pub fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.workspace.join(name)).ok()
    }

    /// Hands all that is in the scene so far to an ordinary user, who runs the product from now on.
    /// Does nothing if the tests themselves run as one.
    pub async fn become_ordinary_user(&mut self) {
        if !geteuid().is_root() {
            return;
        }
        // The checkout may lie where that user cannot go.
        let programs = self.root.join("programs");
        fs::create_dir(&programs).unwrap();
        let backends = self.config["agents"]["defaults"]["cliBackends"].to_string();
        let moved = backends.replace(peers::folder().to_str().unwrap(), programs.to_str().unwrap());
        let needs_peers = moved != backends;
        if needs_peers {
            self.configure(
                json!({"agents": {"defaults": {"cliBackends": serde_json::from_str::<Value>(&moved).unwrap()}}}),
            );
        }
        succeed(Command::new("chown").args(["-R", &format!("{NOBODY}:{NOBODY}")]).arg(&self.root)).await;
        let copy = r#"cp -al "$@" 2>/dev/null || cp -a "$@""#;
        succeed(Command::new("sh").args(["-c", copy, "copy"]).arg(&self.binary).arg(&programs)).await;
        if needs_peers {
            let (from, to) = (peers::folder().join("node_modules"), programs.join("node_modules"));
            fs::create_dir(&to).unwrap();
            succeed(
                Command::new("sh")
                    .args(["-c", copy, "copy"])
                    .args([".bin", "@anthropic-ai", "@openai"].map(|name| from.join(name)))
                    .arg(to),
            )
            .await;
        }
        (self.binary, self.user) = (programs.join("openclaw-supervisor"), Some(NOBODY));
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(arguments).current_dir(&self.root).stdin(Stdio::null()).kill_on_drop(true).env_clear();
        command.env("HOME", &self.home).env("PATH", std::env::var_os("PATH").unwrap()).envs(self.env.clone());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    pub async fn cli(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments)).await
    }

    /// Returns once it has said that it is listening.
    pub async fn start(&self) -> Supervisor {
        let starts = |log: String| log.matches("is listening on").count();
        let before = starts(self.log());
        let log = File::options().create(true).append(true).open(self.root.join("log")).unwrap();
        let mut process = self.command(&["run"]).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let listening = async || {
            assert!(process.try_wait().unwrap().is_none(), "the supervisor did not start");
            (starts(self.log()) > before).then_some(())
        };
        eventually("the supervisor to listen", listening).await;
        Supervisor { id: process.id().unwrap(), process, url: format!("ws://127.0.0.1:{}", self.port) }
    }

    /// Starts the supervisor, and connects to it as an admin.
    pub async fn run(&self) -> (Supervisor, Operator) {
        let supervisor = self.start().await;
        let operator = supervisor.operator().await;
        (supervisor, operator)
    }

    /// Changes the config of the running supervisor, and waits until that has taken effect.
    pub async fn reconfigure(&mut self, changes: Value) {
        let reloads = |scene: &Self| scene.log().matches("config reloaded").count();
        let before = reloads(self);
        self.configure(changes);
        eventually("the reload", async || (reloads(self) > before).then_some(())).await;
    }

    /// All that the supervisor has printed, over all of its starts.
    pub fn log(&self) -> String {
        fs::read_to_string(self.root.join("log")).unwrap_or_default()
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("---- the supervisor's log ----\n{}", self.log());
        }
    }
}

impl Supervisor {
    pub async fn operator(&self) -> Operator {
        Operator::connect(&self.url, &["operator.admin"]).await
    }

    /// `kill -9`.
    pub async fn kill(self) {
        self.end(Signal::SIGKILL).await;
    }

    pub async fn terminate(self) -> ExitStatus {
        self.end(Signal::SIGTERM).await
    }

    async fn end(mut self, signal: Signal) -> ExitStatus {
        kill(Pid::from_raw(self.id.cast_signed()), signal).unwrap();
        in_time("the supervisor to exit", self.process.wait()).await.unwrap()
    }
}

impl Ran {
    pub async fn of(command: &mut Command) -> Self {
        let output = in_time("a command to finish", command.output()).await.unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// What it printed, having succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Its complaint, having failed with status 1.
    #[track_caller]
    pub fn failure(self) -> String {
        assert_eq!(self.code, Some(1), "{self:?}");
        self.stderr
    }
}

async fn succeed(command: &mut Command) {
    Ran::of(command).await.ok();
}

/// Objects merge key by key, and `null` removes a key.
pub fn merge(base: &mut Value, changes: Value) {
    let Value::Object(changes) = changes else {
        *base = changes;
        return;
    };
    if !base.is_object() {
        *base = json!({});
    }
    for (key, change) in changes {
        match change {
            Value::Null => drop(base.as_object_mut().unwrap().shift_remove(&key)),
            change => merge(&mut base[key], change),
        }
    }
}
