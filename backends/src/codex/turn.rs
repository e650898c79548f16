//! One turn of codex: its frames in, events and answers out.

use std::collections::VecDeque;
use std::pin::pin;

use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{ALWAYS_ASK, Codex, LOGIN, errors, items, refused};
use crate::child::INTERRUPT_DEADLINE;
use crate::events::{Events, OpenRequests};
use crate::json::Fields;
use crate::recorder::Recorder;
use crate::{Failure, FailureKind, Permission, Prompt, ToolCall, ToolOutput, Turn, TurnEnd, TurnEvent, Usage};

const RECENT_PATCHES: usize = 64;

enum Reply {
    Permission(Permission),
    Tool(ToolOutput),
}

struct Run<'a> {
    codex: &'a mut Codex,
    events: &'a Events,
    interrupt: &'a CancellationToken,
    recorder: Recorder<'a>,
    open: OpenRequests<Reply>,
    /// The `turn/start` request, for its error.
    start_request: u64,
    /// codex's id for its turn, once that has started.
    turn_id: Option<String>,
    /// Steered prompts that codex has not taken up, by our id for them.
    steered: Vec<(String, Prompt)>,
    /// The changes of each recent patch, by item id.
    patches: VecDeque<(String, Value)>,
    /// Whether the assistant has spoken since its last tool call.
    has_answered: bool,
    is_paused: bool,
    /// The turn as `turn/completed` gave it.
    ended: Option<Value>,
}

impl Codex {
    pub async fn turn(&mut self, turn: Turn, events: &Events) -> Result<TurnEnd, Failure> {
        let mut run = Run {
            recorder: Recorder::new(events, self.model.clone()),
            codex: self,
            events,
            interrupt: &turn.interrupt,
            open: OpenRequests::new(),
            start_request: 0,
            turn_id: None,
            steered: Vec::new(),
            patches: VecDeque::new(),
            has_answered: false,
            is_paused: false,
            ended: None,
        };
        run.start(input(&turn.prompt));
        let interrupted = run.until_ended().await?;
        let end = run.recorder.finish(interrupted).await;
        let ended = run.ended.take().unwrap_or_default();
        if interrupted {
            // An interrupt leaves the running command alive.
            let clean = self.call("thread/backgroundTerminals/clean", json!({"threadId": self.thread}));
            if !matches!(timeout(INTERRUPT_DEADLINE, clean).await, Ok(Ok(Ok(_)))) {
                self.child.stop().await;
            }
            return Ok(end);
        }
        match ended.text("status") {
            "completed" => Ok(end),
            "interrupted" => Ok(TurnEnd { interrupted: true, ..end }),
            _ => Err(self.explain(&ended["error"]).await),
        }
    }

    async fn explain(&mut self, error: &Value) -> Failure {
        let failure = errors::classify(error);
        let login = timeout(INTERRUPT_DEADLINE, self.check_login()).await;
        let is_signed_out = matches!(login, Ok(Err(Failure { kind: FailureKind::NotSignedIn, .. })));
        if is_signed_out || self.uses_login && failure.kind == FailureKind::Auth {
            self.child.stop().await;
            return LOGIN.missing();
        }
        failure
    }
}

impl Run<'_> {
    fn start(&mut self, input: Vec<Value>) {
        // codex's own sandbox cannot start inside another.
        let sandbox = json!({"type": "externalSandbox", "networkAccess": "enabled"});
        self.turn_id = None;
        let model = self.codex.model.as_deref().unwrap_or_default();
        let effort = self.codex.thinking.map(|level| level.openai_effort(model));
        let params = json!({"input": input, "approvalPolicy": ALWAYS_ASK, "sandboxPolicy": sandbox, "effort": effort});
        self.start_request = self.request("turn/start", params);
    }

    fn request(&mut self, method: &str, mut params: Value) -> u64 {
        params["threadId"] = self.codex.thread.as_str().into();
        self.codex.request(method, params)
    }

    /// Resolves to whether the turn was interrupted.
    async fn until_ended(&mut self) -> Result<bool, Failure> {
        let mut interrupted = false;
        let mut overdue = pin!(async { sleep(INTERRUPT_DEADLINE).await });
        while self.ended.is_none() {
            tokio::select! {
                biased;
                () = self.interrupt.cancelled(), if !interrupted => {
                    interrupted = true;
                    self.open = OpenRequests::new();
                    self.send_interrupt();
                }
                () = &mut overdue, if interrupted => {
                    self.codex.child.stop().await;
                    break;
                }
                (id, reply) = self.open.next() => self.reply(&id, reply),
                frame = self.codex.child.frame() => self.frame(&frame?).await?,
            }
            self.pause_while_waiting();
        }
        Ok(interrupted)
    }

    /// Does nothing until the turn has started, and is called again then.
    fn send_interrupt(&mut self) {
        if self.interrupt.is_cancelled() && self.turn_id.is_some() {
            self.request("turn/interrupt", json!({"turnId": self.turn_id}));
        }
    }

    /// Left alone, codex would wake the model every 30 s to look at a call that is still waiting.
    fn pause_while_waiting(&mut self) {
        if self.is_paused == self.open.is_empty() {
            self.is_paused = !self.is_paused;
            let method = if self.is_paused { "thread/increment_elicitation" } else { "thread/decrement_elicitation" };
            self.request(method, json!({}));
        }
    }

    async fn frame(&mut self, frame: &Value) -> Result<(), Failure> {
        let (method, params) = (frame.text("method"), &frame["params"]);
        // Commands can outlive their turn, and go on reporting.
        let is_ours = self.turn_id.as_deref().is_some_and(|id| params["turnId"] == id || params["turn"]["id"] == id);
        match method {
            "" if frame["id"] == self.start_request && !frame["error"].is_null() => {
                return Err(refused(frame["error"].text("message").to_owned()));
            }
            "" => {}
            _ if !frame["id"].is_null() => {
                if is_ours && !self.open.is_full() && !self.interrupt.is_cancelled() {
                    self.ask(&frame["id"], method, params).await;
                } else {
                    self.codex.refuse(&frame["id"]);
                }
            }
            "serverRequest/resolved" => self.open.withdraw(&params["requestId"]),
            "turn/started" if params["threadId"] == self.codex.thread => {
                self.turn_id = Some(params["turn"].text("id").to_owned());
                self.send_interrupt();
            }
            _ if !is_ours => {}
            "item/agentMessage/delta" => self.recorder.delta(params.text("delta")).await,
            "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta" => {
                self.events.send(TurnEvent::Thinking(params.text("delta").to_owned())).await;
            }
            "item/started" => self.item_started(&params["item"]).await,
            "item/completed" => self.item_completed(&params["item"]).await,
            "thread/tokenUsage/updated" => {
                let last = &params["tokenUsage"]["last"];
                let (read, written) = (last.count("cachedInputTokens"), last.count("cacheWriteInputTokens"));
                let input = last.count("inputTokens").saturating_sub(read).saturating_sub(written);
                self.recorder.used(Usage::new(input, last.count("outputTokens"), read, written)).await;
            }
            "turn/plan/updated" => {
                let id = Uuid::new_v4().to_string();
                self.recorder.called(&id, "update_plan", json!({"plan": params["plan"]})).await;
                self.recorder.returned(&id, ToolOutput::ok("Plan updated")).await;
            }
            "turn/completed" => self.completed(&params["turn"]),
            _ => self.events.activity(),
        }
        Ok(())
    }

    async fn item_started(&mut self, item: &Value) {
        // Text is left over here only if a call broke off, or a steered prompt cut in.
        if item["type"] == "agentMessage" {
            self.recorder.cut_off().await;
        }
        if item["type"] == "fileChange" {
            if self.patches.len() == RECENT_PATCHES {
                self.patches.pop_front();
            }
            self.patches.push_back((item.text("id").to_owned(), item["changes"].clone()));
        }
        match items::call(item) {
            Some((name, arguments)) => {
                self.has_answered = false;
                self.recorder.called(item.text("id"), name, arguments).await;
            }
            None => self.events.activity(),
        }
    }

    async fn item_completed(&mut self, item: &Value) {
        match item.text("type") {
            "userMessage" => {
                self.steered.retain(|(id, _)| item["clientId"] != *id);
                if self.has_answered {
                    self.recorder.keep_as_answer();
                }
                if !std::mem::replace(&mut self.codex.is_announced, true) {
                    self.events.send(TurnEvent::Conversation(self.codex.thread.clone())).await;
                }
            }
            "agentMessage" => {
                self.recorder.said(item.text("text")).await;
                self.has_answered = item["phase"] != "commentary";
                // The model can also send one of these in the middle of its work.
                if item["phase"] == "final_answer" {
                    self.recorder.keep_as_answer();
                }
            }
            _ => {
                if self.recorder.returned(item.text("id"), items::output(item)).await {
                    self.steer().await;
                }
            }
        }
    }

    /// codex does not wait between a tool and the model, so a prompt may join one call later, or miss the turn.
    async fn steer(&mut self) {
        for prompt in self.events.steer(self.interrupt).await.unwrap_or_default() {
            let id = Uuid::new_v4().to_string();
            self.request(
                "turn/steer",
                json!({"expectedTurnId": self.turn_id, "clientUserMessageId": id, "input": input(&prompt)}),
            );
            self.steered.push((id, prompt));
        }
    }

    fn completed(&mut self, turn: &Value) {
        self.open = OpenRequests::new();
        if turn["status"] == "completed" && !self.steered.is_empty() && !self.interrupt.is_cancelled() {
            let missed = self.steered.drain(..).flat_map(|(_, prompt)| input(&prompt)).collect();
            self.start(missed);
        } else {
            self.ended = Some(turn.clone());
        }
    }

    async fn ask(&mut self, id: &Value, method: &str, params: &Value) {
        match method {
            "item/commandExecution/requestApproval" => self.ask_permission(id, items::command_request(params)).await,
            "item/fileChange/requestApproval" => {
                let changes = self
                    .patches
                    .iter()
                    .rfind(|(item, _)| params["itemId"] == *item)
                    .map(|(_, changes)| changes.clone());
                self.ask_permission(id, items::patch_request(params, changes.unwrap_or_default())).await;
            }
            "item/tool/call" => match self.codex.own_name(params.text("tool")) {
                Some(name) => {
                    let output = self.events.tool(params.text("callId"), name, params["arguments"].clone()).await;
                    self.open.add(id, output, Reply::Tool);
                }
                None => self.reply(id, Reply::Tool(ToolOutput::unknown_tool(params.text("tool")))),
            },
            _ => self.codex.refuse(id),
        }
    }

    async fn ask_permission(&mut self, id: &Value, call: ToolCall) {
        self.open.add(id, self.events.permission(call).await, Reply::Permission);
    }

    fn reply(&mut self, id: &Value, reply: Reply) {
        // Of the decisions, only these two are not remembered by codex for later calls.
        let result = match reply {
            Reply::Permission(Permission::Allow) => json!({"decision": "accept"}),
            Reply::Permission(Permission::Deny(reason)) => {
                // A decision has no room for the reason.
                let text = format!("The supervisor declined a tool call, saying: {}", Value::from(reason));
                let note =
                    json!({"type": "message", "role": "developer", "content": [{"type": "input_text", "text": text}]});
                self.request("thread/inject_items", json!({"items": [note]}));
                json!({"decision": "decline"})
            }
            Reply::Tool(output) => {
                let images =
                    output.images.iter().map(|image| json!({"type": "inputImage", "imageUrl": image.data_url()}));
                let items: Value =
                    [json!({"type": "inputText", "text": output.text})].into_iter().chain(images).collect();
                json!({"success": !output.is_error, "contentItems": items})
            }
        };
        self.codex.child.send(&json!({"id": id, "result": result}));
    }
}

fn input(prompt: &Prompt) -> Vec<Value> {
    let images = prompt.images.iter().filter(|image| image.is_picture());
    let images = images.map(|image| json!({"type": "image", "url": image.data_url()}));
    images.chain([json!({"type": "text", "text": prompt.text})]).collect()
}
