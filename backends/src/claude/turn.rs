//! One turn of claude: its frames in, events and answers out.

use std::collections::VecDeque;
use std::mem::take;
use std::path::PathBuf;
use std::pin::pin;

use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{AFTER_TOOLS, BEFORE_TOOL, Claude, LOGIN, actions, error_text, mcp};
use crate::child::INTERRUPT_DEADLINE;
use crate::events::{Events, OpenRequests};
use crate::failure::model_failure;
use crate::json::Fields;
use crate::recorder::Recorder;
use crate::{Failure, FailureKind, Permission, Prompt, ToolCall, ToolOutput, Turn, TurnEnd, TurnEvent, Usage};

const RECENT_CALLS: usize = 256;

struct Run<'a> {
    claude: &'a mut Claude,
    events: &'a Events,
    interrupt: &'a CancellationToken,
    recorder: Recorder<'a>,
    open: OpenRequests<Value>,
    /// Prompts that no `result` has answered yet.
    prompts: Vec<String>,
    /// Between `system/init` and `result`.
    is_working: bool,
    /// The interrupt request, until it is answered.
    interrupting: Option<String>,
    /// The folder of each recent call: the hook is told it, and the permission request is not.
    folders: VecDeque<(String, PathBuf)>,
    /// Running calls of the caller's tools: the MCP request's id, and the control request's.
    tool_calls: Vec<(Value, Value)>,
    /// The code on the message in which claude words a failed model call.
    error_code: String,
    failure: Option<Failure>,
    /// The model call that is streaming.
    call_usage: Usage,
    /// The calls since the last `result`, which sums them up again.
    reported: Usage,
}

impl Claude {
    pub async fn turn(&mut self, turn: Turn, events: &Events) -> Result<TurnEnd, Failure> {
        let mut run = Run {
            claude: self,
            events,
            interrupt: &turn.interrupt,
            recorder: Recorder::new(events, None),
            open: OpenRequests::new(),
            prompts: Vec::new(),
            is_working: false,
            interrupting: None,
            folders: VecDeque::new(),
            tool_calls: Vec::new(),
            error_code: String::new(),
            failure: None,
            call_usage: Usage::default(),
            reported: Usage::default(),
        };
        run.prompt(&turn.prompt);
        let interrupted = run.until_answered().await?;
        let end = run.recorder.finish(interrupted).await;
        let Some(failure) = run.failure.filter(|_| !interrupted) else { return Ok(end) };
        if failure.kind == FailureKind::NotSignedIn {
            self.child.stop().await;
        }
        Err(failure)
    }
}

impl Run<'_> {
    fn prompt(&mut self, prompt: &Prompt) {
        let images =
            prompt.images.iter().filter(|it| it.is_picture() || it.is_pdf()).map(crate::Image::anthropic_block);
        // The API refuses a text block that is blank.
        let text = if prompt.text.trim().is_empty() { "(no text)" } else { &prompt.text };
        let content: Value = images.chain([json!({"type": "text", "text": text})]).collect();
        let id = Uuid::new_v4().to_string();
        // Without `client_composed`, claude reads the files of `@path` unasked and runs `/commands`.
        self.claude.child.send(
            &json!({"type": "user", "uuid": id, "message": {"role": "user", "content": content}, "client_composed": true}),
        );
        self.prompts.push(id);
    }

    /// Resolves to whether the turn was interrupted.
    async fn until_answered(&mut self) -> Result<bool, Failure> {
        let mut interrupted = false;
        let mut overdue = pin!(async { sleep(INTERRUPT_DEADLINE).await });
        while self.is_working || !self.prompts.is_empty() || self.interrupting.is_some() {
            tokio::select! {
                biased;
                () = self.interrupt.cancelled(), if !interrupted => {
                    interrupted = true;
                    self.open = OpenRequests::new();
                    self.interrupting = Some(self.claude.request(json!({"subtype": "interrupt", "cancel_queued": true})));
                }
                () = &mut overdue, if interrupted => {
                    self.claude.child.stop().await;
                    break;
                }
                (id, response) = self.open.next() => {
                    self.tool_calls.retain(|(_, request)| *request != id);
                    self.claude.respond(&id, response);
                }
                frame = self.claude.child.frame() => self.frame(&frame?).await,
            }
        }
        Ok(interrupted)
    }

    async fn frame(&mut self, frame: &Value) {
        let is_subagent = !frame["parent_tool_use_id"].is_null();
        match frame.text("type") {
            "control_request" => self.control(frame).await,
            "control_cancel_request" => self.open.withdraw(&frame["request_id"]),
            "control_response" => drop(self.interrupting.take_if(|id| frame["response"]["request_id"] == *id)),
            // A prompt that is cancelled while it waits gets no `result`.
            "command_lifecycle" if frame["state"] == "cancelled" => {
                self.prompts.retain(|id| frame["command_uuid"] != *id)
            }
            "system" if frame["subtype"] == "init" => self.is_working = true,
            "stream_event" if !is_subagent => self.stream_event(&frame["event"]).await,
            "assistant" if !is_subagent => self.assistant(frame).await,
            "user" if !is_subagent => {
                for block in frame["message"].list("content").iter().filter(|block| block["type"] == "tool_result") {
                    let output = ToolOutput {
                        is_error: block["is_error"] == true,
                        ..ToolOutput::ok(block.block_text("content"))
                    };
                    self.recorder.returned(block.text("tool_use_id"), output).await;
                }
            }
            "result" => self.result(frame).await,
            _ => self.events.activity(),
        }
        // claude stores the prompt before it says that it is calling the model.
        let is_stored = frame["status"] == "requesting" || frame["type"] == "assistant";
        if let Some(id) = self.claude.unannounced.take_if(|_| is_stored) {
            self.events.send(TurnEvent::Conversation(id)).await;
        }
    }

    async fn stream_event(&mut self, event: &Value) {
        let delta = &event["delta"];
        match (event.text("type"), delta.text("type")) {
            // Text is left over here only if the call broke off and is being made again.
            ("message_start", _) => {
                self.call_usage = Usage::default().with_anthropic(&event["message"]["usage"]);
                self.recorder.cut_off().await;
            }
            ("message_delta", _) => self.call_usage = self.call_usage.with_anthropic(&event["usage"]),
            ("message_stop", _) => {
                self.reported += self.call_usage;
                self.recorder.used(take(&mut self.call_usage)).await;
            }
            (_, "text_delta") => self.recorder.delta(delta.text("text")).await,
            (_, "thinking_delta") => self.events.send(TurnEvent::Thinking(delta.text("thinking").to_owned())).await,
            _ => self.events.activity(),
        }
    }

    async fn assistant(&mut self, frame: &Value) {
        if let Some(code) = frame["error"].as_str() {
            return code.clone_into(&mut self.error_code);
        }
        self.recorder.model = frame["message"]["model"].as_str().map(str::to_owned);
        for block in frame["message"].list("content") {
            match block.text("type") {
                "text" => self.recorder.said(block.text("text")).await,
                "tool_use" => {
                    let name = mcp::own_name(block.text("name"), &self.claude.tools).unwrap_or(block.text("name"));
                    self.recorder.called(block.text("id"), name, block["input"].clone()).await;
                }
                _ => {}
            }
        }
    }

    async fn result(&mut self, result: &Value) {
        self.is_working = false;
        match result.list("user_message_uuids") {
            // One with an `origin` ends a turn that no prompt started.
            [] if result["origin"].is_null() => self.prompts.clear(),
            answered => self.prompts.retain(|id| !answered.iter().any(|answered| answered == id)),
        }
        self.recorder.used(Usage::default().with_anthropic(&result["usage"]).beyond(take(&mut self.reported))).await;
        // A failed model call has `subtype: "success"`.
        if result["is_error"] == true {
            self.failure = Some(self.classify(result));
        } else {
            self.recorder.said("").await;
            self.recorder.keep_as_answer();
        }
    }

    fn classify(&self, result: &Value) -> Failure {
        let text = error_text(result);
        let kind = match (self.error_code.as_str(), result["api_error_status"].as_u64()) {
            _ if result["terminal_reason"] == "prompt_too_long" => FailureKind::Overflow,
            ("authentication_failed", _) if self.claude.uses_login => return LOGIN.missing(),
            ("authentication_failed", _) => FailureKind::Auth,
            ("billing_error", _) => FailureKind::Billing,
            ("rate_limit", _) => FailureKind::RateLimit,
            (_, None) if result.text("api_error").starts_with("connection") => FailureKind::Unreachable,
            ("server_error" | "overloaded", _) => FailureKind::Overloaded,
            (_, status) => FailureKind::of_response(status, &text),
        };
        model_failure(kind, &text)
    }

    async fn control(&mut self, frame: &Value) {
        let (id, request) = (&frame["request_id"], &frame["request"]);
        let message = &request["message"];
        let may_ask = !self.open.is_full() && !self.interrupt.is_cancelled();
        match request.text("subtype") {
            "hook_callback" if request["callback_id"] == BEFORE_TOOL => self.before_tool(id, &request["input"]),
            "hook_callback" if request["callback_id"] == AFTER_TOOLS => {
                // claude waits for this answer, so a prompt sent now joins the next model call.
                if request["input"]["agent_id"].is_null() {
                    for prompt in self.events.steer(self.interrupt).await.unwrap_or_default() {
                        self.prompt(&prompt);
                    }
                }
                self.claude.respond(id, json!({}));
            }
            "can_use_tool" if may_ask => self.can_use_tool(id, request).await,
            "mcp_message" if message["method"] == "tools/call" && may_ask => self.call_tool(id, message).await,
            "mcp_message" if message["method"] == "notifications/cancelled" => {
                for (_, request) in self.tool_calls.extract_if(.., |(call, _)| *call == message["params"]["requestId"])
                {
                    self.open.withdraw(&request);
                }
                self.claude.answer_routine(frame);
            }
            _ => self.claude.answer_routine(frame),
        }
    }

    /// A hook has a timeout, so it only makes sure that `can_use_tool` follows, where a person can be waited for.
    fn before_tool(&mut self, id: &Value, input: &Value) {
        if self.folders.len() == RECENT_CALLS {
            self.folders.pop_front();
        }
        self.folders.push_back((input.text("tool_use_id").to_owned(), self.claude.cwd.join(input.text("cwd"))));
        self.claude
            .respond(id, json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "ask"}}));
    }

    async fn can_use_tool(&mut self, id: &Value, request: &Value) {
        let (call_id, name, input) = (request.text("tool_use_id"), request.text("tool_name"), &request["input"]);
        if mcp::own_name(name, &self.claude.tools).is_some() {
            return self.claude.respond(id, json!({"behavior": "allow"}));
        }
        let cwd = self.folders.iter().rfind(|(call, _)| call == call_id).map_or(&self.claude.cwd, |(_, cwd)| cwd);
        let action = actions::action(name, input, cwd);
        let call = ToolCall { id: call_id.to_owned(), name: name.to_owned(), input: input.clone(), action };
        self.open.add(id, self.events.permission(call).await, |permission| match permission {
            Permission::Allow => json!({"behavior": "allow"}),
            Permission::Deny(reason) => json!({"behavior": "deny", "message": reason}),
        });
    }

    async fn call_tool(&mut self, id: &Value, message: &Value) {
        let (params, mcp_id) = (&message["params"], message["id"].clone());
        let name = params.text("name");
        if !self.claude.tools.iter().any(|tool| tool.name == name) {
            return self.claude.respond(id, mcp::tool_result(&mcp_id, ToolOutput::unknown_tool(name)));
        }
        let call_id = params["_meta"]["claudecode/toolUseId"].as_str().or(id.as_str()).unwrap_or_default();
        let output =
            self.events.tool(call_id, name, params.get("arguments").cloned().unwrap_or_else(|| json!({}))).await;
        self.tool_calls.push((mcp_id.clone(), id.clone()));
        self.open.add(id, output, move |output| mcp::tool_result(&mcp_id, output));
    }
}
