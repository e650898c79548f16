//! A node on a scratch home, on loopback or on a machine of its own: a network namespace behind a veth pair.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, Ordering};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::{Ran, Scene, Supervisor, TOKEN, eventually, in_time, peers};

pub struct NodeHome {
    pub name: String,
    pub home: PathBuf,
    pub state: PathBuf,
    /// The default root.
    pub work: PathBuf,
    /// Added to an otherwise empty environment.
    pub env: Vec<(String, String)>,
    /// The process whose network namespace it runs in.
    namespace: Mutex<Option<u32>>,
}

pub struct RunningNode {
    process: Child,
    pid: u32,
}

impl NodeHome {
    pub fn new(scene: &Scene, name: &str) -> Self {
        Self::at(&scene.root, name)
    }

    /// Under any scratch folder.
    pub fn at(root: &Path, name: &str) -> Self {
        let home = root.join("nodes").join(name);
        let (state, work) = (home.join(".openclaw-node"), home.join("openclaw-work"));
        [&state, &work].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        Self { name: name.into(), home, state, work, env: Vec::new(), namespace: Mutex::default() }
    }

    /// Replaces `node.json5`.
    pub fn configure(&self, config: Value) {
        fs::write(self.state.join("node.json5"), format!("{config:#}")).unwrap();
    }

    /// From now on it runs on that machine.
    pub fn move_to(&self, network: &Network) {
        *self.namespace.lock().unwrap() = Some(network.holder.id());
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let binary = peers::supervisor().with_file_name("openclaw-node");
        let mut command = match *self.namespace.lock().unwrap() {
            Some(holder) => enter(holder, binary).into(),
            None => Command::new(binary),
        };
        command.args(arguments).current_dir(&self.home).stdin(Stdio::null()).kill_on_drop(true).env_clear();
        command.env("HOME", &self.home).env("PATH", std::env::var_os("PATH").unwrap()).envs(self.env.clone());
        command
    }

    pub async fn cli(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments)).await
    }

    /// Starts `command` with its output in the log, and does not wait.
    pub fn spawn(&self, command: &mut Command) -> RunningNode {
        let log = File::options().create(true).append(true).open(self.home.join("log")).unwrap();
        let process = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        RunningNode { pid: process.id().unwrap(), process }
    }

    /// For any gateway that takes `token`. It does not wait.
    pub fn start_at(&self, url: &str, token: &str) -> RunningNode {
        self.spawn(self.command(&["run", "--url", url, "--name", &self.name]).env("OPENCLAW_GATEWAY_TOKEN", token))
    }

    /// Over loopback with the shared token. Like `join` and `resume`, it returns once the node is connected.
    pub async fn start(&self, supervisor: &Supervisor) -> RunningNode {
        self.connected(supervisor, || self.start_at(&supervisor.url, TOKEN)).await
    }

    /// From its own machine, over TLS, with an invitation. The supervisor writes the listener into its config, so a
    /// test that edits the config afterwards must have `gateway: {bind: "lan", tls: {enabled: true}}` in its own.
    pub async fn join(&self, supervisor: &Supervisor, network: &Network) -> RunningNode {
        self.move_to(network);
        let terms = json!({"open": true, "host": network.near});
        let invite = supervisor.operator().await.call("node.invite.create", terms).await;
        let arguments = ["join", invite["code"].as_str().unwrap(), "--name", &self.name];
        self.connected(supervisor, || self.spawn(&mut self.command(&arguments))).await
    }

    /// Starts a node that has paired before.
    pub async fn resume(&self, supervisor: &Supervisor) -> RunningNode {
        self.connected(supervisor, || self.spawn(&mut self.command(&["run"]))).await
    }

    /// Calls `start`, and waits until the node that it started has connected.
    pub async fn connected(&self, supervisor: &Supervisor, start: impl FnOnce() -> RunningNode) -> RunningNode {
        let connects = || self.log().matches("connected to ").count();
        let (before, mut node) = (connects(), start());
        let connected = async || {
            assert!(node.process.try_wait().unwrap().is_none(), "the node exited");
            (connects() > before).then_some(())
        };
        eventually("the node to connect", connected).await;
        self.seen(supervisor, |node| node["connected"] == true).await;
        node
    }

    /// Waits until the supervisor's `node.describe` fits, and returns it.
    pub async fn seen(&self, supervisor: &Supervisor, fits: impl Fn(&Value) -> bool) -> Value {
        let mut operator = supervisor.operator().await;
        let describe =
            async || operator.try_call("node.describe", json!({"nodeId": self.name})).await.ok().filter(&fits);
        eventually(&format!("a change in the node {}", self.name), describe).await
    }

    /// All that the node has printed, over all of its starts.
    pub fn log(&self) -> String {
        fs::read_to_string(self.home.join("log")).unwrap_or_default()
    }

    pub async fn says(&self, text: &str) {
        eventually(&format!("the node to say {text:?}"), async || self.log().contains(text).then_some(())).await;
    }
}

impl Drop for NodeHome {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("---- the log of the node {} ----\n{}", self.name, self.log());
        }
    }
}

impl RunningNode {
    pub fn pid(&self) -> u32 {
        self.pid
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid.cast_signed()), signal).unwrap();
    }

    pub async fn exit(mut self) -> ExitStatus {
        in_time("the node to exit", self.process.wait()).await.unwrap()
    }

    /// `kill -9`.
    pub async fn kill(self) {
        self.signal(Signal::SIGKILL);
        self.exit().await;
    }

    pub async fn terminate(self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        self.exit().await
    }
}

/// Another machine, which can reach the test's own network namespace and nothing else. Linux only.
pub struct Network {
    /// The test's address, as that machine sees it.
    pub near: String,
    /// That machine's address.
    pub far: String,
    /// It keeps the namespace until its stdin closes.
    holder: std::process::Child,
}

impl Network {
    #[expect(clippy::new_without_default, reason = "it starts a process")]
    pub fn new() -> Self {
        static NEXT: AtomicU8 = AtomicU8::new(1);
        // Refuses to touch the network of a machine that the tests were not isolated from.
        peers::folder();
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        let mut holder = std::process::Command::new("unshare");
        holder.args(["--net", "sh", "-c", "echo && exec cat"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut holder = holder.spawn().expect("unshare is on PATH");
        holder.stdout.as_mut().unwrap().read_exact(&mut [0]).expect("a network namespace can be made");
        let (near, far, pid) = (format!("10.77.{number}.1"), format!("10.77.{number}.2"), holder.id());
        let here = format!(
            "ip link add near{number} type veth peer name far netns {pid} && ip address add {near}/24 dev near{number} && ip link set near{number} up"
        );
        succeed(std::process::Command::new("sh").args(["-c", &here]));
        let network = Self { near, far, holder };
        network.shell(&format!("ip link set lo up && ip address add {}/24 dev far && ip link set far up", network.far));
        network
    }

    /// Drops every packet in silence, as a pulled cable would.
    pub fn cut(&self) {
        self.shell(
            "nft 'add table inet cut; \
             add chain inet cut in { type filter hook input priority 0; }; add rule inet cut in iifname far drop; \
             add chain inet cut out { type filter hook output priority 0; }; add rule inet cut out oifname far drop'",
        );
    }

    pub fn mend(&self) {
        self.shell("nft delete table inet cut");
    }

    /// A program on that machine.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::from(enter(self.holder.id(), program));
        command.kill_on_drop(true);
        command
    }

    fn shell(&self, script: &str) {
        succeed(enter(self.holder.id(), "sh").args(["-c", script]));
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        let _ = self.holder.wait();
    }
}

fn enter(holder: u32, program: impl AsRef<std::ffi::OsStr>) -> std::process::Command {
    let mut command = std::process::Command::new("nsenter");
    command.arg(format!("--net=/proc/{holder}/ns/net")).arg(program);
    command
}

fn succeed(command: &mut std::process::Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}
