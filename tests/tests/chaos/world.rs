//! A supervisor, a node, a chat platform and a model, with the links and disks between them that can fail.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid, waitpid};
use nix::unistd::{Pid, geteuid};
use openclaw_protocol::client::Client;
use openclaw_tests::nodes::NodeHome;
use openclaw_tests::platforms::telegram::Telegram;
use openclaw_tests::platforms::{Platform, User};
use openclaw_tests::processes::{self, Process};
use openclaw_tests::{Backend, PATIENCE, Scene, TOKEN, peers};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::daemon::Daemon;
use crate::disk::Disk;
use crate::link::Link;
use crate::people::People;

const ACP_AGENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/servers/acp-agent.mjs");

/// Orphans become this process's children, so one world at a time can tell its own.
static ONLY_WORLD: Mutex<()> = Mutex::new(());

pub struct World {
    pub supervisor: Daemon,
    pub node: Daemon,
    pub people: People,
    pub telegram: Telegram,
    pub node_link: Link,
    pub chat_link: Link,
    pub model_link: Link,
    pub disk: Disk,
    pub node_disk: Disk,
    /// Whether the agents that are processes are the real claude.
    pub has_claude: bool,
    /// Without it the node is never started.
    pub has_node: bool,
    /// How long work may take to end, and processes to go.
    pub patience: Duration,
    _temp_links: Disk,
    _node_home: NodeHome,
    pub scene: Scene,
    _alone: Alone,
}

struct Alone {
    _turn: MutexGuard<'static, ()>,
}

impl World {
    /// Nothing is started before the first wait.
    pub async fn new(config: Value) -> Self {
        let alone = Alone { _turn: ONLY_WORLD.lock().unwrap_or_else(PoisonError::into_inner) };
        nix::sys::prctl::set_child_subreaper(true).unwrap();
        let has_claude = crate::setting::<String>("CHAOS_AGENT")
            .inspect(|agent| assert_eq!(agent, "claude", "CHAOS_AGENT is `claude` or unset"))
            .is_some();
        let backend = if has_claude { Backend::Claude } else { Backend::Embedded };
        let mut scene = Scene::with_backend(backend, json!({})).await.expect("claude is installed");
        let (mut node_home, telegram) = (NodeHome::new(&scene, "lab"), Telegram::start().await);
        let (disk, node_disk) = (Disk::mount(&scene.state), Disk::mount(&node_home.state));

        // The links in there would dangle for a supervisor in another mount namespace, which would then remove them.
        let temp_links = PathBuf::from(format!("/tmp/claw-{}", geteuid()));
        DirBuilder::new().recursive(true).mode(0o700).create(&temp_links).unwrap();

        let url = format!("ws://127.0.0.1:{}", scene.port);
        let (node_link, model_link) = (Link::to(&url), Link::to(&scene.model.url));
        let chat_link = Link::to(telegram.config()["apiRoot"].as_str().unwrap());
        // Apart from the disks, so that no mark is lost to a full one.
        let workspace = scene.write("work/marks", "").parent().unwrap().to_owned();
        let process =
            if has_claude { scene.config["agents"]["defaults"]["model"].clone() } else { "acp/default".into() };
        let alice = telegram.sender_id(User::Alice);
        scene.configure(json!({"channels": {"telegram": telegram.config()}}));
        scene.configure(json!({
            "channels": {"telegram": {
                "apiRoot": format!("http://{}", chat_link.address), "allowFrom": [alice], "streaming": "off", "replyToMode": "first",
            }},
            "commands": {"ownerAllowFrom": [format!("telegram:{alice}")]},
            "messages": {"queue": {"byChannel": {"telegram": "followup"}}},
            "models": {"providers": {"mock": {
                "baseUrl": format!("http://{}{}", model_link.address, if has_claude { "" } else { "/v1" }),
            }}},
            "cron": {"retry": {"backoffMs": [1000]}},
            "agents": {
                "defaults": {"model": "mock/m1", "cliBackends": {"acp": {"protocol": "acp", "command": ACP_AGENT}}},
                "entries": {
                    "main": {"workspace": workspace},
                    "trusted": {"workspace": workspace, "tools": {"exec": {"mode": "full"}}},
                    "near": {"workspace": workspace, "model": process},
                    "far": {"node": "lab", "model": process},
                },
            },
        }));
        scene.configure(config);

        let programs = peers::folder().join("node_modules/.bin");
        node_home.env.push(("PATH".into(), format!("{}:{}", std::env::var("PATH").unwrap(), programs.display())));
        node_home.env.push(("OPENCLAW_GATEWAY_TOKEN".into(), TOKEN.into()));
        node_home.configure(json!({"pingSeconds": 2, "agents": [ACP_AGENT, "claude"]}));
        let node = node_home.command(&["run", "--url", &format!("ws://{}", node_link.address), "--name", "lab"]);
        Self {
            supervisor: Daemon::new(scene.command(&["run"]), scene.root.join("log"), "is listening on"),
            node: Daemon::new(node, node_home.home.join("log"), "connected to "),
            people: People::gather(url, telegram.clone(), [workspace.join("marks"), node_home.work.join("marks")]),
            telegram,
            node_link,
            chat_link,
            model_link,
            disk,
            node_disk,
            has_claude,
            has_node: true,
            patience: 3 * PATIENCE,
            _temp_links: Disk::mount(&temp_links),
            _node_home: node_home,
            scene,
            _alone: alone,
        }
    }

    /// Keeps both programs running until `is_so`. False if `limit` passes first.
    pub async fn run_until(&mut self, limit: Duration, mut is_so: impl AsyncFnMut(&Self) -> bool) -> bool {
        let started = Instant::now();
        loop {
            self.supervisor.tend();
            if self.has_node {
                self.node.tend();
            }
            reap(&[self.supervisor.id(), self.node.id()]);
            let is_so = is_so(self).await;
            if is_so || started.elapsed() >= limit {
                return is_so;
            }
            sleep(Duration::from_millis(20)).await;
        }
    }

    pub async fn expect(&mut self, what: &str, is_so: impl AsyncFnMut(&Self) -> bool) {
        assert!(self.run_until(PATIENCE, is_so).await, "timed out waiting for {what}");
    }

    /// Waits until everything is connected and no work is left. The error is what still went on.
    pub async fn come_to_rest(&mut self) -> Result<(), String> {
        let (mut client, mut state) = (None, Ok(()));
        let is_at_rest = async |world: &Self| {
            sleep(Duration::from_millis(100)).await;
            if client.is_none() {
                client = world.people.connect().await.ok();
            }
            let Some(connected) = &mut client else {
                state = Err("the gateway cannot be reached".to_owned());
                return false;
            };
            state = world.unrest(connected).await.map_or_else(
                |error| {
                    client = None;
                    Err(error.to_string())
                },
                |unrest| unrest.map_or(Ok(()), Err),
            );
            state.is_ok()
        };
        self.run_until(self.patience, is_at_rest).await;
        state
    }

    /// In the order in which work moves, so that none slips between two looks.
    async fn unrest(&self, client: &mut Client) -> Result<Option<String>, openclaw_protocol::client::ClientError> {
        if !self.people.notes().is_all_sent() || timeout(Duration::ZERO, self.telegram.drained()).await.is_err() {
            return Ok(Some("a message has not been taken".into()));
        }
        type AtRest = fn(&Value) -> bool;
        let looks: [(&str, AtRest); 4] = [
            ("cron.list", |list| list["jobs"] == json!([])),
            ("status", |status| status["openTasks"] == 0 && status["activeSessions"] == json!([])),
            ("channels.status", |all| all["accounts"][0]["queued"] == 0 && all["accounts"][0]["state"] == "healthy"),
            ("node.list", |list| list["nodes"][0]["connected"] == true),
        ];
        for (method, is_at_rest) in looks.into_iter().filter(|(method, _)| self.has_node || *method != "node.list") {
            let answer = client.call(method, json!({})).await?;
            if !is_at_rest(&answer) {
                return Ok(Some(format!("{method}: {answer}")));
            }
        }
        Ok(None)
    }

    /// The agent processes on either machine.
    pub fn agents(&self) -> Vec<Process> {
        let is_agent = |process: &Process| match process.command.split(' ').collect::<Vec<_>>()[..] {
            [_, script] => script == ACP_AGENT,
            [program, ..] => program.contains("claude") && process.command.contains("--input-format"),
            [] => false,
        };
        offspring().into_iter().filter(is_agent).collect()
    }
}

/// Every process that the two programs have led to, and they themselves.
pub fn offspring() -> Vec<Process> {
    let is_ours = |process: &Process| {
        process.parent == std::process::id()
            && (process.command.starts_with("ps ") || process.command.ends_with("mock-model.mjs"))
    };
    processes::descendants(std::process::id()).into_iter().filter(|process| !is_ours(process)).collect()
}

/// `kill -9`. False if it has gone.
pub fn end(process: &Process) -> bool {
    kill(Pid::from_raw(process.id.cast_signed()), Signal::SIGKILL).is_ok()
}

/// Collects the orphans that have ended.
fn reap(not: &[Option<u32>]) {
    let peek = || waitid(Id::All, WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT).ok()?.pid();
    while let Some(pid) = peek().filter(|pid| !not.contains(&Some(pid.as_raw().cast_unsigned()))) {
        let _ = waitpid(pid, None);
    }
}

impl Drop for Alone {
    fn drop(&mut self) {
        for process in offspring() {
            end(&process);
        }
    }
}
