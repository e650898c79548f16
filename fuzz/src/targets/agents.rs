//! What agents and models say, through the whole backend. The agent is a pipe in memory, and the model our own listener.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use openclaw_backends::*;
use serde_json::{Value, from_value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, DuplexStream};
use tokio::runtime::Builder;
use tokio::sync::mpsc;

use super::choose;
use crate::failure::{self, model_failure, says_conversation_is_gone, without_colours};
use crate::import::transcript::{Step, Transcript};
use crate::json::count_values;
use crate::whatsapp::logging::without_secrets;

/// Passes the handshake of any backend, then prints `output` and exits. A second child is refused.
struct Scripted {
    output: Vec<u8>,
    is_used: AtomicBool,
}

struct Playing(Option<tokio::task::JoinHandle<()>>);

impl Launcher for Scripted {
    fn launch(&self, _: ChildSpec) -> BoxFuture<'_, Result<ChildIo, LaunchError>> {
        if self.is_used.swap(true, Ordering::Relaxed) {
            return std::future::ready(Err(LaunchError::NotFound)).boxed();
        }
        let (ours, theirs) = tokio::io::duplex(1 << 20);
        let (stdout, stdin) = tokio::io::split(ours);
        let process = Box::new(Playing(Some(tokio::spawn(play(theirs, self.output.clone())))));
        let io = ChildIo { stdin: Box::new(stdin), stdout: Box::new(stdout), stderr: Box::new(&[][..]), process };
        std::future::ready(Ok(io)).boxed()
    }
}

impl Process for Playing {
    fn wait(&mut self) -> BoxFuture<'_, Exit> {
        let playing = futures_util::future::OptionFuture::from(self.0.take());
        playing.map(|_| Exit::Code(0)).boxed()
    }

    fn stop(&mut self) -> BoxFuture<'_, ()> {
        async {}.boxed()
    }
}

async fn play(pipe: DuplexStream, output: Vec<u8>) {
    let (heard, mut said) = tokio::io::split(pipe);
    let (mut lines, mut prompt) = (tokio::io::BufReader::new(heard).lines(), Value::Null);
    while let Ok(Some(line)) = lines.next_line().await {
        let request: Value = serde_json::from_str(&line).unwrap_or_default();
        let answer = match request["method"].as_str().or(request["type"].as_str()) {
            Some("control_request") => {
                let state = json!({"hook_on_failure_supported": true, "current_permission_mode": "default"});
                let response = json!({"subtype": "success", "request_id": request["request_id"], "response": state});
                json!({"type": "control_response", "response": response})
            }
            Some("initialized") => continue,
            Some("initialize" | "thread/start" | "session/new" | "session/set_mode") => {
                let result = json!({"protocolVersion": 1, "sessionId": "s", "thread": {"id": "t"},
                    "modes": {"currentModeId": "default", "availableModes": [{"id": "default", "name": "Default"}]},
                    "approvalPolicy": request["params"]["approvalPolicy"], "approvalsReviewer": "user"});
                json!({"jsonrpc": "2.0", "id": request["id"], "result": result})
            }
            _ => {
                prompt = request["id"].clone();
                break;
            }
        };
        said.write_all(format!("{answer}\n").as_bytes()).await.ok();
    }
    said.write_all(&output).await.ok();
    if !prompt.is_null() {
        let ending = json!({"jsonrpc": "2.0", "id": prompt, "result": {"stopReason": "end_turn"}});
        said.write_all(format!("\n{ending}\n").as_bytes()).await.ok();
    }
}

fn spec(runtime: Runtime, endpoint: Endpoint) -> AgentSpec {
    AgentSpec {
        runtime,
        model: Some("m".into()),
        thinking: None,
        system_prompt: String::new(),
        tools: Vec::new(),
        cwd: "/nowhere".into(),
        state_dir: "/nowhere/state".into(),
        login_dir: "/nowhere/login".into(),
        signed_in: false,
        endpoint: Some(endpoint),
        resume: None,
        embedded: LoopOptions { max_steps: 2, ..LoopOptions::default() },
    }
}

/// The turn ends, and what it would store can be read again.
async fn run_turn(spec: AgentSpec, output: &[u8]) {
    let launcher = Arc::new(Scripted { output: output.to_vec(), is_used: false.into() });
    let mut agent = Agent::start(spec, launcher).await.unwrap();
    let (events, mut heard) = mpsc::channel(8);
    let listening = async {
        while let Some(event) = heard.recv().await {
            if let TurnEvent::Message(message) = event {
                assert_eq!(from_value::<Message>(json!(message)).unwrap().text(), message.text());
            }
        }
    };
    let _ = tokio::join!(agent.turn(Turn { prompt: "hello".into(), ..Turn::default() }, events), listening);
}

pub fn agent_lines(input: &[u8]) {
    let backends = [
        ("claude-cli", "{}", Api::AnthropicMessages),
        ("codex-cli", "{}", Api::OpenaiResponses),
        ("acp", r#"{"command": "agent", "protocol": "acp"}"#, Api::OpenaiCompletions),
        ("plain", r#"{"command": "agent", "input": "stdin", "output": "json"}"#, Api::OpenaiCompletions),
        ("plain", r#"{"command": "agent", "input": "stdin", "output": "jsonl"}"#, Api::OpenaiCompletions),
        ("gemini", r#"{"trustWorkspace": true}"#, Api::GoogleGenerativeAi),
    ];
    let ((id, settings, api), output) = choose(&backends, input);
    let runtime = Runtime::cli(id, serde_json::from_str(settings).unwrap());
    let endpoint = Endpoint { api, base_url: "http://model.invalid/v1".into(), ..Endpoint::default() };
    let executor = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    executor.block_on(run_turn(spec(runtime, endpoint), output));

    if let Ok(plain) = serde_json::from_slice::<Value>(output) {
        assert_eq!(parse_json(output).unwrap(), plain);
    }
}

static STREAM: Mutex<Vec<u8>> = Mutex::new(Vec::new());

/// Answers every request with [`STREAM`].
static MODEL: LazyLock<String> = LazyLock::new(|| {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let answer = |connection: &mut BufReader<std::net::TcpStream>| {
        let head = connection.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let length = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last()?;
        connection.read_exact(&mut vec![0; length]).ok()?;
        let stream = STREAM.lock().unwrap().clone();
        let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", stream.len());
        connection.get_mut().write_all(&[head.as_bytes(), &stream].concat()).ok()
    };
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten().map(BufReader::new) {
            std::thread::spawn(move || while answer(&mut connection).is_some() {});
        }
    });
    url
});

pub fn model_stream(input: &[u8]) {
    static EXECUTOR: LazyLock<tokio::runtime::Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
    let apis =
        [Api::AnthropicMessages, Api::OpenaiCompletions, Api::OpenaiResponses, Api::GoogleGenerativeAi, Api::Ollama];
    let (api, stream) = choose(&apis, input);
    *STREAM.lock().unwrap() = stream.to_vec();
    let endpoint = Endpoint { api, base_url: MODEL.clone(), ..Endpoint::default() };
    EXECUTOR.block_on(run_turn(spec(Runtime::Embedded, endpoint), &[]));
}

pub fn transcript(input: &[u8]) {
    let lines = || input.split(|byte| *byte == b'\n');
    let [branch, all] = [false, true].map(|is_one_branch| Transcript::read(lines(), is_one_branch, is_one_branch));
    assert!(branch.entries.len() <= all.entries.len() && all.entries.len() <= lines().count());
    for (at, entry) in branch.entries.iter().enumerate() {
        match &entry.step {
            Step::Said(said) => assert_eq!(from_value::<Message>(json!(said)).unwrap().text(), said.text()),
            Step::Cut { first_kept, .. } => assert!(branch.kept(first_kept.as_ref(), at).count() <= at),
            Step::Other => {}
        }
    }
}

pub fn json_values(json: &[u8]) {
    fn count(value: &Value) -> usize {
        let members = value.as_object().into_iter().flat_map(serde_json::Map::values);
        1 + value.as_array().into_iter().flatten().chain(members).map(count).sum::<usize>()
    }
    let counted = count_values(json);
    let Ok(value) = serde_json::from_slice::<Value>(json) else { return };
    assert!(counted + 1 >= count(&value), "values slipped past the limit");
    assert!(count_values(value.to_string().as_bytes()) < 2 * count(&value), "text was counted");
}

/// What a provider, a child or a library says when it fails.
pub fn error_text(text: &str) {
    let failure = model_failure(failure::FailureKind::of_response(None, text), text);
    assert_eq!(failure.detail(), failure::excerpt(text.trim(), 600));
    assert!(!without_colours(text).contains("\x1b["));
    assert!(text.contains('\x1b') || without_colours(&format!("\x1b[1;31m{text}\x1b[0m")) == text.trim());
    assert!(says_conversation_is_gone(&format!("{text}\nSession Blue not found.\n{text}"), "Blue"));
    assert!(!without_secrets(text).contains(['?', '<', '\n']));

    let Ok(value) = hyper::header::HeaderValue::from_str(text) else { return };
    let pause = retry_after(&[(hyper::header::RETRY_AFTER, value)].into_iter().collect());
    assert!(text.parse::<u32>().ok().is_none_or(|seconds| pause.unwrap().as_secs() == u64::from(seconds)));
}
