//! What the gateway's events and replies change.

use openclaw_policies::display::escape_bounded;
use serde_json::{Value, json};

use super::{Chat, Purpose, text};
use crate::inbox::{Outcome, Status};
use crate::tui::link::News;

impl Chat {
    pub fn hear(&mut self, news: News) {
        match news {
            News::Event(event) => self.follow(&event.event, &event.payload),
            News::Reply(purpose, reply) => {
                if matches!(purpose, Purpose::Message { .. } | Purpose::Order) {
                    self.unanswered -= 1;
                }
                match reply {
                    Ok(reply) => self.replied(purpose, &reply),
                    Err(problem) => self.refused(purpose, problem),
                }
            }
            News::Offline(cause) => self.outage = Some(cause),
            News::Online => {
                self.outage = None;
                for run in self.conversation.reconnected() {
                    self.ask_for_outcome(run);
                }
                self.ask("exec.approval.list", Value::Null, Purpose::Questions);
                self.ask("commands.list", json!({}), Purpose::Commands);
                self.load();
            }
        }
        self.keep_time();
    }

    fn follow(&mut self, event: &str, payload: &Value) {
        let run = text(&payload["runId"]);
        match event {
            "exec.approval.requested" => self.add_question(payload),
            "exec.approval.resolved" => self.close_question(payload),
            _ if payload["sessionKey"] != self.session.key.as_str() => {}
            "agent" => self.conversation.progress(run, text(&payload["stream"]), &payload["data"]),
            "chat" => match text(&payload["state"]) {
                "final" => self.ended(run, Outcome::ok(text(&payload["message"]["content"][0]["text"]))),
                "aborted" => self.ended(run, Outcome::stopped()),
                "error" => self.ended(run, Outcome::error(text(&payload["errorMessage"]))),
                _ => {}
            },
            "sessions.changed" if payload["reason"] == "patch" => self.describe(),
            "sessions.changed" => {
                self.conversation.clear();
                self.load();
            }
            _ => {}
        }
    }

    fn ended(&mut self, run: &str, outcome: Outcome) {
        if self.conversation.ended(run, outcome) { self.load() } else { self.describe() }
    }

    fn replied(&mut self, purpose: Purpose, reply: &Value) {
        match purpose {
            Purpose::Transcript { key, is_older } if key == self.session.key => {
                self.session.update(&reply["sessionInfo"]);
                self.has_older = reply["hasMore"] == true;
                self.conversation.workspace = self.workspace();
                let is_active = reply["sessionInfo"]["hasActiveRun"] == true;
                self.conversation.load(reply["messages"].as_array().map_or(&[], Vec::as_slice), is_active);
                if is_older {
                    self.scroll.grew_at_top();
                }
            }
            Purpose::Description if reply["session"]["key"] == self.session.key.as_str() => {
                self.session.update(&reply["session"]);
                if self.conversation.is_busy_unheard() && reply["session"]["hasActiveRun"] == false {
                    self.load();
                }
            }
            Purpose::Opening(key) => {
                self.options.agents = reply["agents"].clone();
                match self.options.check(&key) {
                    Ok(()) => self.open(&key),
                    Err(problem) => self.conversation.complain(problem),
                }
            }
            Purpose::Message { run, .. } => {
                self.conversation.accepted(&run);
                // A repeat of what had arrived after all raises no event.
                if !matches!(text(&reply["status"]), "started" | "in_flight") {
                    self.ask_for_outcome(run);
                }
            }
            Purpose::Outcome(run) if reply["status"] != "timeout" => {
                let status = serde_json::from_value(reply["status"].clone()).unwrap_or(Status::Error);
                self.conversation.ended(&run, Outcome::new(status, text(&reply["result"]["payloads"][0]["text"])));
                self.load();
            }
            Purpose::Questions => {
                self.questions.clear();
                reply.as_array().into_iter().flatten().for_each(|approval| self.add_question(approval));
            }
            Purpose::Commands => {
                let added = reply["commands"].as_array().into_iter().flatten().filter(|it| it["source"] == "plugin");
                let shown = |value: &Value| escape_bounded(text(value), 100);
                self.plugin_commands = added.map(|it| (shown(&it["name"]), shown(&it["description"]))).collect();
            }
            Purpose::Choices(subject) => {
                if reply["agents"].is_array() {
                    self.options.agents = reply["agents"].clone();
                }
                if let Some(picker) = self.picker.as_mut().filter(|picker| picker.subject == subject) {
                    picker.fill(reply, &self.session);
                }
            }
            _ => {}
        }
    }

    pub(super) fn refused(&mut self, purpose: Purpose, problem: String) {
        match purpose {
            Purpose::Message { run, text } => {
                self.conversation.forget(&run);
                // It is in the history too.
                if self.editor.text().is_empty() {
                    self.editor.replace(text);
                }
                self.conversation.complain(format!("Not sent: {problem}"));
                return;
            }
            Purpose::Outcome(run) => self.conversation.forget(&run),
            Purpose::Choices(_) => self.picker = None,
            // Nobody asked for them, and they work unlisted too.
            Purpose::Commands => return,
            _ => {}
        }
        self.conversation.complain(problem);
    }

    fn ask_for_outcome(&mut self, run: String) {
        self.ask("agent.wait", json!({"runId": run, "timeoutMs": 0}), Purpose::Outcome(run));
    }
}
