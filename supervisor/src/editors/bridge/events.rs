//! The gateway's events. A turn that a chat starts in an open session is shown like the editor's own.

use openclaw_acp::agent::schema::SessionUpdate;
use serde_json::Value;

use super::view::{View, heard, thought};
use super::{Bridge, Job};
use crate::inbox::{Outcome, Status};

impl Bridge {
    pub(super) fn follow(&mut self, event: &str, payload: &Value) {
        let (key, run) = (text(&payload["sessionKey"]), text(&payload["runId"]));
        match event {
            "exec.approval.requested" => self.jobs.push_back(Job::Ask(payload.clone())),
            "exec.approval.resolved" => self.resolved(payload),
            "sessions.changed" => {
                // Another editor's choice of agent changes the key, and leaves the id.
                let is_it = |id: &str, own: &str| own == key || payload["sessionId"] == id;
                let changed = self.threads.iter().filter(|(_, it)| is_it(&it.state.session_id, &it.state.session_key));
                self.jobs.extend(changed.map(|(id, _)| Job::Refresh(id.clone())));
            }
            _ if self.answered.iter().any(|answered| answered == run) => {}
            "agent" => {
                for id in self.threads_of(key) {
                    let is_own = self.prompts.get(run).is_some_and(|prompted| prompted.thread == id);
                    if let Some(thread) = self.threads.get_mut(&id) {
                        self.editor.show(&id, progress(&mut thread.view, run, is_own, payload));
                    }
                }
            }
            "chat" if payload["state"] != "delta" => self.ended(key, run, payload),
            _ => {}
        }
    }

    fn ended(&mut self, key: &str, run: &str, payload: &Value) {
        let outcome = match text(&payload["state"]) {
            "final" => Outcome::ok(text(&payload["message"]["content"][0]["text"])),
            "aborted" => Outcome::stopped(),
            _ => Outcome::new(Status::Error, text(&payload["errorMessage"])),
        };
        for id in self.threads_of(key) {
            let is_own = self.prompts.get(run).is_some_and(|prompted| prompted.thread == id);
            // Someone else's chat command had no turn, and is not the editor's business.
            if let Some(thread) = self.threads.get_mut(&id).filter(|thread| !is_own && thread.view.follows(run)) {
                self.editor.show(&id, thread.view.end(run, &outcome.text));
            }
        }
        self.answer(run, &outcome);
    }
}

fn progress(view: &mut View, run: &str, is_own: bool, payload: &Value) -> Vec<SessionUpdate> {
    let data = &payload["data"];
    match text(&payload["stream"]) {
        "prompt" => {
            let is_new = view.begin(run);
            Vec::from_iter(
                (is_new && !is_own).then(|| heard(format!("{}: {}", text(&data["from"]), text(&data["text"])))),
            )
        }
        "assistant" => {
            let (whole, added) = (text(&data["text"]), text(&data["delta"]));
            // What a turn said before this thread was opened has been replayed.
            if view.begin(run) && !is_own {
                view.text(whole.strip_suffix(added).unwrap_or_default());
            }
            Vec::from_iter(view.text(whole))
        }
        "thinking" => vec![thought(text(&data["delta"]))],
        "tool" if data["phase"] == "start" => {
            view.begin(run);
            view.call(text(&data["toolCallId"]), text(&data["name"]), &data["args"])
        }
        "tool" => {
            let blocks = data["result"]["content"].as_array().into_iter().flatten();
            let output: Vec<_> = blocks.filter_map(|block| block["text"].as_str()).collect();
            view.result(text(&data["toolCallId"]), data["isError"] == true, &output.join("\n"))
        }
        _ => Vec::new(),
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
