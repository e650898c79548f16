//! claude over stream-json: one warm process for one conversation.

pub(crate) mod actions;
pub(crate) mod command;
pub(crate) mod mcp;
mod turn;

use std::path::PathBuf;

use serde_json::{Value, json};
use tokio::time::timeout;
use uuid::Uuid;

use crate::child::{Child, START_DEADLINE};
use crate::failure::resume_lost;
use crate::json::Fields;
use crate::login::Login;
use crate::{AgentSpec, CliSettings, Failure, FailureKind, Launcher, ToolSpec};

pub(crate) const LOGIN: Login = Login {
    program: "claude",
    install: "Install it with `npm install -g @anthropic-ai/claude-code`, or give its path as \
              agents.defaults.cliBackends[\"claude-cli\"].command.",
    home_variable: "CLAUDE_CONFIG_DIR",
    token_file: ".credentials.json",
    sign_in_args: &["auth", "login"],
    hosts: &["api.anthropic.com", "platform.claude.com"],
};

/// Moves the token, and nothing else, out of claude's state folder.
pub(crate) const TOKEN_FOLDER_VARIABLE: &str = "CLAUDE_SECURESTORAGE_CONFIG_DIR";

const BEFORE_TOOL: &str = "before-tool";
const AFTER_TOOLS: &str = "after-tools";

pub(crate) struct Claude {
    pub child: Child,
    cwd: PathBuf,
    tools: Vec<ToolSpec>,
    uses_login: bool,
    /// The id of a new conversation, until claude has stored it and it can be resumed.
    unannounced: Option<String>,
}

impl Claude {
    pub async fn start(spec: &AgentSpec, settings: &CliSettings, launcher: &dyn Launcher) -> Result<Self, Failure> {
        let mut command = command::build(spec, settings)?;
        let unannounced = spec.resume.is_none().then(|| Uuid::new_v4().to_string());
        command.add_args(unannounced.iter().map(|id| format!("--session-id={id}")));
        if let Some(id) = &spec.resume {
            // claude would take anything else as a title to search for.
            command.add_args([format!("--resume={}", Uuid::try_parse(id).map_err(|_| resume_lost("claude"))?)]);
        }
        let child = Child::launch(launcher, command, LOGIN.install).await?;
        let uses_login = spec.endpoint.is_none();
        let mut claude = Self { child, cwd: spec.cwd.clone(), tools: spec.tools.clone(), uses_login, unannounced };
        match timeout(START_DEADLINE, claude.handshake(&spec.system_prompt)).await {
            Ok(Ok(())) => Ok(claude),
            Ok(Err(failure)) => {
                claude.child.stop().await;
                Err(failure)
            }
            Err(_) => Err(claude.child.crashed("did not become ready within 60 s").await),
        }
    }

    /// Lasts until claude has listed our tools, since nobody answers it between turns.
    async fn handshake(&mut self, system_prompt: &str) -> Result<(), Failure> {
        let servers = if self.tools.is_empty() { vec![] } else { vec![mcp::SERVER] };
        // A hook that fails lets the call through, unless told to block.
        let hooks = json!({
            "PreToolUse": [{"hookCallbackIds": [BEFORE_TOOL], "onFailure": "block"}],
            "PostToolBatch": [{"hookCallbackIds": [AFTER_TOOLS]}],
        });
        let id = self.request(
            json!({"subtype": "initialize", "sdkMcpServers": servers, "hooks": hooks, "appendSystemPrompt": system_prompt}),
        );
        let (mut ready, mut listed) = (false, servers.is_empty());
        while !(ready && listed) {
            let frame = self.child.frame().await?;
            match frame.text("type") {
                "control_response" if frame["response"]["request_id"] == id => {
                    self.check_guards(&frame["response"])?;
                    ready = true;
                }
                "control_request" => {
                    listed |= frame["request"]["message"]["method"] == "tools/list";
                    self.answer_routine(&frame);
                }
                "result" => return Err(start_failure(&frame)),
                _ => {}
            }
        }
        Ok(())
    }

    fn check_guards(&self, reply: &Value) -> Result<(), Failure> {
        let state = &reply["response"];
        if reply["subtype"] != "success" {
            Err(self.child.reject(&format!("refused to initialize: {}", reply.text("error"))))
        } else if state["hook_on_failure_supported"] != true {
            Err(self
                .child
                .reject("is too old to report every tool call. Update it: npm install -g @anthropic-ai/claude-code"))
        } else if state["hooks_applied"] == false || state["current_permission_mode"] != "default" {
            Err(self
                .child
                .reject("would not ask before each tool call. Check its env and this machine's managed settings"))
        } else {
            Ok(())
        }
    }

    fn request(&self, request: Value) -> String {
        let id = Uuid::new_v4().to_string();
        self.child.send(&json!({"type": "control_request", "request_id": id, "request": request}));
        id
    }

    fn respond(&self, id: &Value, response: Value) {
        let response = json!({"subtype": "success", "request_id": id, "response": response});
        self.child.send(&json!({"type": "control_response", "response": response}));
    }

    /// Answers a control request that needs no decision. An error reply denies whatever it asked for.
    fn answer_routine(&self, frame: &Value) {
        let (id, request) = (&frame["request_id"], &frame["request"]);
        if request["subtype"] == "mcp_message" {
            self.respond(id, mcp::answer(&request["message"], &self.tools));
        } else {
            let response = json!({"subtype": "error", "request_id": id, "error": "The supervisor cannot answer this."});
            self.child.send(&json!({"type": "control_response", "response": response}));
        }
    }
}

fn start_failure(result: &Value) -> Failure {
    let errors = error_text(result);
    if result["startup_failure_reason"] == "resume_target_not_found" || errors.contains("No conversation found") {
        return resume_lost("claude");
    }
    Failure::new(FailureKind::Crashed, format!("claude could not start: {errors}"))
}

fn error_text(result: &Value) -> String {
    let errors = result.list("errors").iter().chain([&result["result"]]).filter_map(Value::as_str);
    errors.collect::<Vec<_>>().join("; ")
}
