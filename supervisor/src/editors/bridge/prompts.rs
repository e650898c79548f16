//! A prompt, from the editor's request to its one answer.

use openclaw_acp::agent::schema::StopReason;
use openclaw_acp::agent::{Prompt, Reply, Request};
use openclaw_protocol::client::{Client, ClientError};
use serde_json::{Value, json};

use super::view::said;
use super::{Bridge, Job, Provenance, Thread, not_open};
use crate::inbox::{Outcome, Status};
use crate::random;

const REMEMBERED_RUNS: usize = 256;

pub(super) struct Prompted {
    pub thread: String,
    prompt: Prompt,
    pub reply: Reply,
    /// The supervisor may have it.
    pub was_sent: bool,
    is_cancelled: bool,
}

/// For `/attach NAME` and `/detach`, which are about the thread and not its session: what to attach it to.
pub(super) fn attachment(text: &str) -> Option<Option<&str>> {
    let (word, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
    match word.to_ascii_lowercase().as_str() {
        "/attach" if !rest.is_empty() => Some(Some(rest.trim())),
        "/detach" => Some(None),
        _ => None,
    }
}

impl Bridge {
    pub(super) fn prompt(&mut self, thread: String, prompt: Prompt, reply: Reply) {
        if attachment(&prompt.text).is_some() {
            return self.jobs.push_back(Job::Request(Request::Prompt { session: thread, prompt }, reply));
        }
        let run = format!("acp-{}", random::uuid());
        self.prompts.insert(run.clone(), Prompted { thread, prompt, reply, was_sent: false, is_cancelled: false });
        self.jobs.push_back(Job::Submit(run));
    }

    pub(super) async fn submit(&mut self, client: &mut Client, run: &str) -> Result<(), ClientError> {
        let Some(prompted) = self.prompts.get_mut(run) else { return Ok(()) };
        let thread = self.threads.get_mut(&prompted.thread).ok_or_else(|| not_open(&prompted.thread))?;
        if thread.told != thread.state.notice {
            thread.told.clone_from(&thread.state.notice);
            self.editor.show(&prompted.thread, thread.told.as_ref().map(|notice| said(format!("_{notice}_\n\n"))));
        }
        prompted.was_sent = true;
        let message = message(run, prompted, thread, self.options.provenance);
        let accepted = client.call("chat.send", message).await?;
        if !matches!(accepted["status"].as_str(), Some("started" | "in_flight")) {
            let ended = client.call("agent.wait", json!({"runId": run})).await?;
            let status = match ended["status"].as_str() {
                Some("ok") => Status::Ok,
                Some("aborted") => Status::Aborted,
                _ => Status::Error,
            };
            self.answer(
                run,
                &Outcome::new(status, ended["result"]["payloads"][0]["text"].as_str().unwrap_or_default()),
            );
        }
        Ok(())
    }

    pub(super) fn answer(&mut self, run: &str, outcome: &Outcome) {
        let Some(Prompted { thread: id, mut reply, is_cancelled, .. }) = self.take_prompt(run) else { return };
        if let Some(thread) = self.threads.get_mut(&id) {
            // A stop that came from elsewhere is news to the person here.
            let is_told = outcome.status == Status::Ok || outcome.status == Status::Aborted && !is_cancelled;
            let text = if is_told { outcome.text.as_str() } else { "" };
            self.editor.show(&id, thread.view.end(run, text));
            if thread.state.title.is_none() && outcome.status == Status::Ok {
                self.jobs.push_back(Job::Refresh(id));
            }
        }
        match outcome.status {
            _ if is_cancelled => reply.ended(StopReason::Cancelled),
            Status::Ok => reply.ended(StopReason::EndTurn),
            Status::Aborted => reply.ended(StopReason::Cancelled),
            Status::Error | Status::Dropped | Status::Summarized => reply.fail(&outcome.text),
        }
    }

    pub(super) fn take_prompt(&mut self, run: &str) -> Option<Prompted> {
        let prompted = self.prompts.shift_remove(run)?;
        self.questions.forget_run(run);
        self.answered.push_front(run.to_owned());
        self.answered.truncate(REMEMBERED_RUNS);
        Some(prompted)
    }

    /// With `waits`, a prompt is answered once its turn has really ended.
    pub(super) fn cancel(&mut self, thread: &str, waits: bool) {
        let mut cancelled = Vec::new();
        for (run, prompted) in self.prompts.iter_mut().filter(|(_, prompted)| prompted.thread == thread) {
            prompted.is_cancelled = true;
            cancelled.push((run.clone(), prompted.was_sent));
        }
        // The last first, or one that waits would start as the one before it ends.
        for (run, was_sent) in cancelled.into_iter().rev() {
            if !(waits && was_sent) {
                self.answer(&run, &Outcome::stopped());
            }
            self.jobs.extend(was_sent.then_some(Job::Abort(run)));
        }
    }

    /// The session itself stays, for whoever loads it or attaches to it.
    pub(super) fn close(&mut self, thread: &str, mut reply: Reply) {
        self.cancel(thread, false);
        self.questions.forget_thread(thread);
        match self.threads.remove(thread) {
            Some(_) => reply.done(),
            None => reply.not_found(not_open(thread).message),
        }
    }
}

/// The parameters of `chat.send`. Each prompt has an answer of its own, so it never joins another's turn.
fn message(run: &str, prompted: &Prompted, thread: &Thread, provenance: Provenance) -> Value {
    let (Prompt { text, images, resources }, key) = (&prompted.prompt, &thread.state.session_key);
    let images: Vec<_> =
        images.iter().map(|image| json!({"mimeType": image.mime_type, "content": image.data})).collect();
    let mut message = json!({"sessionKey": key, "idempotencyKey": run, "queueMode": "followup", "message": text,
        "attachments": images, "resources": resources});
    if provenance != Provenance::Off {
        message["systemInputProvenance"] = json!({"kind": "external_user", "originSessionId": prompted.thread,
            "sourceChannel": "acp", "sourceTool": "openclaw_acp"});
    }
    if provenance == Provenance::MetaAndReceipt {
        let host = nix::unistd::gethostname().unwrap_or_default();
        let (host, folder, id) = (host.to_string_lossy(), thread.folder.display(), &prompted.thread);
        message["systemProvenanceReceipt"] = json!(format!(
            "[Source Receipt]\nbridge=openclaw-acp\noriginHost={host}\noriginCwd={folder}\nacpSessionId={id}\n\
             originSessionId={id}\ntargetSession={key}\n[/Source Receipt]"
        ));
    }
    message
}
