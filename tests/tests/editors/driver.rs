//! The official TypeScript clients, each in a script that takes and gives lines of JSON.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use openclaw_tests::{Scene, in_time, peers};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

pub struct Driver {
    _process: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    /// What has been read, and not yet asked for.
    seen: Vec<Value>,
    last_id: u64,
}

/// Node.js in the scene's environment.
pub fn node(scene: &Scene) -> Command {
    let mut node = Command::new("node24");
    node.env_clear().env("HOME", &scene.home).env("PATH", std::env::var_os("PATH").unwrap()).envs(scene.env.clone());
    node.current_dir(&scene.root).kill_on_drop(true);
    node
}

/// A folder that an editor has open.
pub fn project(scene: &Scene) -> PathBuf {
    scene.write("project/notes.txt", "one\ntwo\n").parent().unwrap().to_owned()
}

/// The text of the chunks of one kind, joined.
pub fn text_of(updates: &[Value], kind: &str) -> String {
    of_kind(updates, kind).iter().filter_map(|update| update["content"]["text"].as_str()).collect()
}

pub fn of_kind<'a>(updates: &'a [Value], kind: &str) -> Vec<&'a Value> {
    updates.iter().filter(|update| update["sessionUpdate"] == kind).collect()
}

impl Driver {
    /// `None` if `package` is not installed.
    pub fn start(scene: &Scene, script: &str, package: &str, arguments: &[&str]) -> Option<Self> {
        peers::installed(package, peers::folder().join("node_modules").join(package))?;
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/editors").join(script);
        let mut command = node(scene);
        command.arg(script).arg(peers::folder()).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let (input, output) = (process.stdin.take().unwrap(), BufReader::new(process.stdout.take().unwrap()).lines());
        Some(Self { _process: process, input, output, seen: Vec::new(), last_id: 0 })
    }

    /// An initialized editor on `openclaw-supervisor acp FLAGS`.
    pub async fn editor(scene: &Scene, flags: &[&str]) -> Option<Self> {
        let program = peers::supervisor();
        let arguments = [&[program.to_str().unwrap(), "acp"], flags].concat();
        let mut editor = Self::start(scene, "acp-editor.mjs", "@agentclientprotocol/sdk", &arguments)?;
        let hello = editor.call("initialize", json!({"protocolVersion": 1})).await;
        assert_eq!((&hello["protocolVersion"], &hello["agentCapabilities"]["loadSession"]), (&json!(1), &json!(true)));
        Some(editor)
    }

    pub async fn tell(&mut self, line: Value) {
        self.input.write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    /// Takes the first event that fits. A frame that breaks the schema fails the test.
    pub async fn event(&mut self, what: &str, fits: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(at) = self.seen.iter().position(&fits) {
                return self.seen.remove(at);
            }
            let what = format!("{what}, after {:?}", self.seen);
            let line = in_time(&what, self.output.next_line()).await.unwrap().expect(&what);
            let event: Value = serde_json::from_str(&line).unwrap();
            assert!(event["invalid"].is_null(), "{event}");
            self.seen.push(event);
        }
    }

    pub async fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.tell(json!({"id": self.last_id, "method": method, "params": params})).await;
        self.last_id
    }

    /// `{result}` or `{error}`.
    pub async fn response(&mut self, id: u64) -> Value {
        self.event("a response", |event| event["id"] == id).await
    }

    pub async fn result(&mut self, id: u64) -> Value {
        let mut response = self.response(id).await;
        assert!(response["error"].is_null(), "{response}");
        response["result"].take()
    }

    pub async fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params).await;
        self.result(id).await
    }

    /// The error of a call that must fail.
    pub async fn refusal(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params).await;
        let mut response = self.response(id).await;
        assert!(response["error"].is_object(), "{response}");
        response["error"].take()
    }

    pub async fn new_session(&mut self, folder: &Path) -> Value {
        self.call("session/new", json!({"cwd": folder, "mcpServers": []})).await["sessionId"].take()
    }

    pub async fn prompt(&mut self, session: &Value, text: &str) -> u64 {
        self.send("session/prompt", json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]})).await
    }

    /// Waits for the end of a turn that must succeed, and returns the updates so far.
    pub async fn finish(&mut self, prompt: u64) -> Vec<Value> {
        assert_eq!(self.result(prompt).await["stopReason"], "end_turn");
        self.updates()
    }

    pub async fn turn(&mut self, session: &Value, text: &str) -> Vec<Value> {
        let prompt = self.prompt(session, text).await;
        self.finish(prompt).await
    }

    /// What the agent says in one turn.
    pub async fn say(&mut self, session: &Value, text: &str) -> String {
        text_of(&self.turn(session, text).await, "agent_message_chunk")
    }

    pub fn updates(&mut self) -> Vec<Value> {
        let updates = self.seen.extract_if(.., |event| event["update"].is_object());
        updates.map(|mut event| event["update"].take()).collect()
    }

    pub async fn shows(&mut self, kind: &str, part: &str) -> Value {
        let fits = |event: &Value| event["update"]["sessionUpdate"] == kind && event.to_string().contains(part);
        self.event(part, fits).await["update"].take()
    }

    pub async fn question(&mut self) -> Value {
        self.event("a permission request", |event| event["ask"].is_u64()).await
    }

    pub fn has_question(&self) -> bool {
        self.seen.iter().any(|event| event["ask"].is_u64())
    }

    pub async fn answer(&mut self, question: &Value, option: &str) {
        self.tell(json!({"answer": question["ask"], "option": option})).await;
    }

    pub async fn withdrawn(&mut self, question: &Value) {
        self.event("the request to be taken back", |event| event["withdrawn"] == question["ask"]).await;
    }

    pub async fn cancel(&mut self, session: &Value) {
        self.tell(json!({"method": "session/cancel", "params": {"sessionId": session}})).await;
    }
}
