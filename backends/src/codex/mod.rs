//! codex over `app-server`: one warm process for one thread.

pub(crate) mod command;
mod errors;
mod items;
pub(crate) mod shell;
mod turn;

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::child::{Child, START_DEADLINE};
use crate::failure::resume_lost;
use crate::json::Fields;
use crate::login::Login;
use crate::{AgentSpec, CliSettings, Failure, FailureKind, Launcher, Thinking, ToolSpec};

pub(crate) const LOGIN: Login = Login {
    program: "codex",
    install: "Install it with `npm install -g @openai/codex`, or give its path as \
              agents.defaults.cliBackends[\"codex-cli\"].command.",
    home_variable: "CODEX_HOME",
    token_file: "auth.json",
    sign_in_args: &["login", "-c", command::TOKEN_IN_FILE],
    hosts: &["chatgpt.com", "auth.openai.com", "api.openai.com"],
};

/// The one policy under which codex asks before every command and patch.
const ALWAYS_ASK: &str = "untrusted";
/// codex silently drops a tool that shares its name with one of its own, such as `exec`.
const TOOL_PREFIX: &str = "openclaw__";

pub(crate) struct Codex {
    pub child: Child,
    last_request: u64,
    thread: String,
    model: Option<String>,
    thinking: Option<Thinking>,
    tool_names: Vec<String>,
    uses_login: bool,
    /// A thread can be resumed only once it holds a prompt.
    is_announced: bool,
}

impl Codex {
    pub async fn start(spec: &AgentSpec, settings: &CliSettings, launcher: &dyn Launcher) -> Result<Self, Failure> {
        let mut codex = Self {
            child: Child::launch(launcher, command::build(spec, settings)?, LOGIN.install).await?,
            last_request: 0,
            thread: String::new(),
            model: settings.resolve_model(spec.model.as_deref()).map(str::to_owned),
            thinking: spec.thinking,
            tool_names: spec.tools.iter().map(|tool| tool.name.clone()).collect(),
            uses_login: spec.endpoint.is_none(),
            is_announced: spec.resume.is_some(),
        };
        match timeout(START_DEADLINE, codex.handshake(spec)).await {
            Ok(Ok(())) => Ok(codex),
            Ok(Err(failure)) => {
                codex.child.stop().await;
                Err(failure)
            }
            Err(_) => Err(codex.child.crashed("did not become ready within 60 s").await),
        }
    }

    async fn handshake(&mut self, spec: &AgentSpec) -> Result<(), Failure> {
        let client = json!({"name": "openclaw_supervisor", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"clientInfo": client, "capabilities": {"experimentalApi": true}});
        self.call("initialize", hello).await?.map_err(refused)?;
        self.child.send(&json!({"method": "initialized"}));
        self.check_login().await?;

        // Unless the folder is marked, full access makes codex trust it and run what its `.codex` holds.
        let untrusted =
            spec.cwd.ancestors().map(|folder| (folder.to_string_lossy(), json!({"trust_level": "untrusted"})));
        let mut params = json!({
            "cwd": spec.cwd.to_string_lossy(),
            "model": self.model,
            "modelProvider": if self.uses_login { "openai" } else { command::PROVIDER },
            "approvalPolicy": ALWAYS_ASK,
            "approvalsReviewer": "user",
            "sandbox": "read-only",
            "config": {"projects": untrusted.collect::<Value>()},
        });
        let opened = if let Some(thread) = &spec.resume {
            params["threadId"] = thread.as_str().into();
            params["excludeTurns"] = true.into();
            self.resume(params).await?
        } else {
            params["dynamicTools"] = spec.tools.iter().map(dynamic_tool).collect();
            self.call("thread/start", params).await?.map_err(refused)?
        };
        if opened["approvalPolicy"] != ALWAYS_ASK || opened["approvalsReviewer"] != "user" {
            return Err(self
                .child
                .reject("would not ask before each command. Check its version and managed configuration"));
        }
        opened["thread"].text("id").clone_into(&mut self.thread);
        self.model = opened["model"].as_str().map(str::to_owned);
        Ok(())
    }

    async fn resume(&mut self, params: Value) -> Result<Value, Failure> {
        const GONE: [&str; 5] =
            ["no rollout found", "invalid session id", "not found", "failed to read", "failed to load"];
        loop {
            match self.call("thread/resume", params.clone()).await? {
                Ok(opened) => return Ok(opened),
                // The thread's last process is still on its way out. The start deadline bounds the wait.
                Err(error) if error.contains("active writer") => sleep(Duration::from_millis(250)).await,
                Err(error) if !error.contains("config") && GONE.iter().any(|phrase| error.contains(phrase)) => {
                    return Err(resume_lost("codex"));
                }
                Err(error) => return Err(refused(error)),
            }
        }
    }

    /// Without a login codex would retry for twenty seconds, then blame the network. If it cannot say,
    /// the turn will tell.
    async fn check_login(&mut self) -> Result<(), Failure> {
        if self.uses_login
            && let Ok(state) = self.call("account/read", json!({})).await?
            && state["account"].is_null()
            && state["requiresOpenaiAuth"] == true
        {
            return Err(LOGIN.missing());
        }
        Ok(())
    }

    fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_request += 1;
        self.child.send(&json!({"id": self.last_request, "method": method, "params": params}));
        self.last_request
    }

    /// A request outside a turn, when nothing else that codex says matters. The inner error is its own.
    async fn call(&mut self, method: &str, params: Value) -> Result<Result<Value, String>, Failure> {
        let id = self.request(method, params);
        loop {
            let mut frame = self.child.frame().await?;
            // codex numbers its own requests too, so only `method` tells one from a reply.
            match (frame["method"].is_null(), &frame["id"]) {
                (true, replied) if *replied == id => {
                    let error = frame["error"]["message"].as_str().map(str::to_owned);
                    return Ok(error.map_or_else(|| Ok(frame["result"].take()), Err));
                }
                (true, _) | (false, Value::Null) => {}
                (false, id) => self.refuse(id),
            }
        }
    }

    /// An error reply denies whatever was asked.
    fn refuse(&self, id: &Value) {
        self.child.send(&json!({"id": id, "error": {"code": -32601, "message": "The supervisor cannot answer this."}}));
    }

    /// The caller's name for a tool, if codex's `name` is one of the caller's.
    fn own_name<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.strip_prefix(TOOL_PREFIX).filter(|name| self.tool_names.iter().any(|own| own == name))
    }
}

fn dynamic_tool(tool: &ToolSpec) -> Value {
    let name = format!("{TOOL_PREFIX}{}", tool.name);
    json!({"type": "function", "name": name, "description": tool.description, "inputSchema": tool.schema})
}

fn refused(error: String) -> Failure {
    Failure::new(FailureKind::Other, format!("codex refused the request: {error}"))
}
