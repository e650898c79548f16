//! Scratch folders, the mock model, and a caller that plays the supervisor's part in a turn.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use openclaw_backends::*;
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::launcher::TestLauncher;

/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(120);
pub const PIXEL: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

pub struct Rig {
    pub spec: AgentSpec,
    pub launcher: Arc<TestLauncher>,
    pub mock_url: String,
    mock: Option<Child>,
    _scratch: TempDir,
}

/// The rig for a pinned peer, or a return from the test if that is not installed.
macro_rules! peer {
    ($name:expr) => {
        match crate::rig::Rig::for_peer($name).await {
            Some(rig) => rig,
            None => return,
        }
    };
}
pub(crate) use peer;

impl Rig {
    pub fn new(runtime: Runtime) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        for folder in ["work", "home", "tmp", "state", "login"] {
            std::fs::create_dir(root.join(folder)).unwrap();
        }
        let spec = AgentSpec {
            runtime,
            model: None,
            thinking: None,
            system_prompt: "Be brief, SYSTEM-ONE.".into(),
            tools: vec![ToolSpec::new(
                "exec",
                "Runs a command",
                &[],
                &[("command", openclaw_backends::Argument::Text)],
            )],
            cwd: root.join("work"),
            state_dir: root.join("state"),
            login_dir: root.join("login"),
            signed_in: false,
            endpoint: None,
            resume: None,
            embedded: LoopOptions::default(),
        };
        let launcher = Arc::new(TestLauncher { root, launched: Default::default() });
        Self { spec, launcher, mock_url: String::new(), mock: None, _scratch: scratch }
    }

    /// `name` is `claude` or `codex`, run through npm's own launcher, or `node` for the embedded loop.
    pub async fn for_peer(name: &str) -> Option<Self> {
        let peers = PathBuf::from(std::env::var("TEST_PEERS").unwrap_or_default());
        let program = peers.join(if name == "node" { "bin" } else { "node_modules/.bin" }).join(name);
        if !program.is_absolute() || !program.exists() {
            assert!(std::env::var("CI").unwrap_or_default().is_empty(), "the test peer {name} is not installed");
            // Written past the harness, which hides what a passing test prints.
            std::io::Write::write_all(&mut std::io::stderr(), format!("SKIPPED: {name} is not installed\n").as_bytes())
                .unwrap();
            return None;
        }
        let settings = CliSettings { command: Some(program.to_str().unwrap().into()), ..Default::default() };
        let (runtime, api) = match name {
            "claude" => (Runtime::Claude(settings), Api::AnthropicMessages),
            "codex" => (Runtime::Codex(settings), Api::OpenaiResponses),
            _ => (Runtime::Embedded, Api::OpenaiCompletions),
        };
        let mut rig = Self::new(runtime);
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/servers/mock-model.mjs");
        let mut mock = Command::new("node").arg(script).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let port = BufReader::new(mock.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
        (rig.mock_url, rig.mock) = (format!("http://127.0.0.1:{port}"), Some(mock));
        let base_url = format!("{}/v1", rig.mock_url);
        let headers = [("x-team".to_owned(), "dummy-header".into())].into();
        rig.spec.endpoint =
            Some(Endpoint { api, base_url, key: Some("dummy-key".into()), headers, ..Default::default() });
        rig.spec.model = (name == "node").then(|| "m1".into());
        Some(rig)
    }

    pub fn settings(&mut self) -> &mut CliSettings {
        match &mut self.spec.runtime {
            Runtime::Claude(settings)
            | Runtime::Codex(settings)
            | Runtime::Acp(settings)
            | Runtime::Plain(settings) => settings,
            Runtime::Embedded => panic!("the embedded loop has no CLI"),
        }
    }

    pub async fn try_start(&self) -> Result<Agent, Failure> {
        let signed_in = is_signed_in(&self.spec.runtime, &self.spec.login_dir);
        Agent::start(AgentSpec { signed_in, ..self.spec.clone() }, self.launcher.clone()).await
    }

    pub async fn start(&self) -> Agent {
        self.try_start().await.unwrap()
    }

    pub async fn start_failure(&self) -> Failure {
        self.try_start().await.err().expect("the agent started")
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.launcher.root.join(path)
    }

    pub fn write(&self, path: &str, text: &str) -> PathBuf {
        let path = self.path(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        path
    }

    /// An executable shell script. A child writes it, since a descriptor of ours could leak into another
    /// test's fork and make the file busy.
    pub fn script(&self, body: &str) -> String {
        let (source, program) = (self.write("source", &format!("#!/bin/bash\n{body}\n")), self.path("program"));
        assert!(std::process::Command::new("install").args([source, program.clone()]).status().unwrap().success());
        program.to_str().unwrap().to_owned()
    }

    /// The body of the latest model call.
    pub async fn last_request(&self) -> Value {
        let client = reqwest::Client::builder().tls_certs_only([]).no_proxy().build().unwrap();
        let seen: Value =
            client.get(format!("{}/requests?n=1", self.mock_url)).send().await.unwrap().json().await.unwrap();
        seen["last"][0]["body"].clone()
    }

    pub async fn model_saw(&self, text: &str) -> bool {
        self.last_request().await.to_string().contains(text)
    }
}

#[derive(Debug, Default)]
pub struct Seen {
    pub streamed: String,
    pub messages: Vec<Message>,
    pub conversation: Option<String>,
    pub asked: Vec<ToolCall>,
    pub tool_calls: Vec<(String, String, Value)>,
    pub usage: Vec<u64>,
}

impl Seen {
    pub fn actions(&self) -> Vec<Action> {
        self.asked.iter().map(|call| call.action.clone()).collect()
    }

    /// Each message in a few words.
    pub fn outline(&self) -> Vec<String> {
        let line = |message: &Message| match (message, message.content()) {
            (_, [.., Block::ToolCall { name, .. }]) => format!("call {name}"),
            (Message::ToolResult(result), _) => {
                format!("{} {}", if result.is_error { "error" } else { "result" }, result.tool_name)
            }
            _ => "text".to_owned(),
        };
        self.messages.iter().map(line).collect()
    }
}

/// Runs a turn. `intercept` sees each event first; of those it gives back, permissions are allowed and
/// tools answer "pong".
pub async fn drive(
    agent: &mut Agent,
    turn: Turn,
    mut intercept: impl FnMut(TurnEvent) -> Option<TurnEvent>,
) -> (Result<TurnEnd, Failure>, Seen) {
    let (sender, mut events) = mpsc::channel(4);
    let listen = async {
        let mut seen = Seen::default();
        while let Some(event) = events.recv().await {
            match intercept(event) {
                Some(TurnEvent::TextDelta(text)) => seen.streamed.push_str(&text),
                Some(TurnEvent::Message(message)) => seen.messages.push(message),
                Some(TurnEvent::Usage(usage)) => seen.usage.push(usage.total_tokens),
                Some(TurnEvent::Conversation(id)) => seen.conversation = Some(id),
                Some(TurnEvent::Permission { call, reply }) => {
                    seen.asked.push(call);
                    reply.send(Permission::Allow).ok();
                }
                Some(TurnEvent::Tool { id, name, arguments, reply }) => {
                    seen.tool_calls.push((id, name, arguments));
                    reply.send(ToolOutput::ok("pong")).ok();
                }
                _ => {}
            }
        }
        seen
    };
    timeout(PATIENCE, async { tokio::join!(agent.turn(turn, sender), listen) }).await.expect("the turn hung")
}

pub fn turn(text: &str) -> Turn {
    Turn { prompt: text.into(), ..Default::default() }
}

pub fn interruptible(text: &str) -> (Turn, CancellationToken) {
    let turn = turn(text);
    let interrupt = turn.interrupt.clone();
    (turn, interrupt)
}

pub fn with_image(text: &str) -> Turn {
    let images = vec![Image { data: PIXEL.into(), mime_type: "image/png".into() }];
    Turn { prompt: Prompt { text: text.into(), images }, ..Default::default() }
}

pub async fn say(agent: &mut Agent, text: &str) -> (TurnEnd, Seen) {
    let (end, seen) = drive(agent, turn(text), Some).await;
    (end.unwrap(), seen)
}

pub async fn failure(agent: &mut Agent, text: &str) -> Failure {
    drive(agent, turn(text), Some).await.0.unwrap_err()
}

/// Hands `text` over at the first tool boundary.
pub fn steer_once(text: &str) -> impl FnMut(TurnEvent) -> Option<TurnEvent> {
    let mut prompts = vec![Prompt::from(text)];
    move |event| {
        let TurnEvent::Steer { reply } = event else { return Some(event) };
        reply.send(std::mem::take(&mut prompts)).unwrap();
        None
    }
}

pub async fn eventually(what: &str, condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(PATIENCE, wait).await.unwrap_or_else(|_| panic!("never happened: {what}"));
}

/// Whether the process whose id is in `file` is running. False until that file is written.
pub fn is_running(file: &Path) -> bool {
    let id = std::fs::read_to_string(file).unwrap_or_default();
    let state = std::process::Command::new("ps").args(["-o", "stat=", "-p", id.trim()]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|state| *state != b'Z')
}
