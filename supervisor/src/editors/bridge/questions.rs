//! Approvals as permission requests. The supervisor takes the first answer, from here or from a chat.

use std::collections::HashMap;
use std::task::Poll;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use openclaw_acp::agent::Decision;
use openclaw_acp::agent::schema::{PermissionOption, PermissionOptionKind};
use openclaw_protocol::client::{Client, ClientError};
use serde::Deserialize;
use serde_json::{Value, json};

use super::events::text;
use super::{Bridge, Job};
use crate::approvals::{Answer, Card};

/// By approval id, until each has its ruling. The supervisor bounds their number.
#[derive(Default)]
pub(super) struct Questions(HashMap<String, Question>);

struct Question {
    thread: String,
    run: Option<String>,
    /// The tool call that shows it.
    call: String,
    /// `None` once the editor has answered.
    decision: Option<BoxFuture<'static, Decision>>,
}

impl Questions {
    /// Safe to cancel.
    pub async fn next(&mut self) -> (String, Decision) {
        std::future::poll_fn(|context| {
            for (id, question) in &mut self.0 {
                if let Some(Poll::Ready(decision)) = question.decision.as_mut().map(|it| it.poll_unpin(context)) {
                    question.decision = None;
                    return Poll::Ready((id.clone(), decision));
                }
            }
            Poll::Pending
        })
        .await
    }

    pub fn forget_thread(&mut self, thread: &str) {
        self.0.retain(|_, question| question.thread != thread);
    }

    pub fn forget_run(&mut self, run: &str) {
        self.0.retain(|_, question| question.run.as_deref() != Some(run));
    }
}

impl Bridge {
    /// A subagent's question is put to the thread that it works for.
    pub(super) async fn put_question(&mut self, client: &mut Client, approval: &Value) -> Result<(), ClientError> {
        let Ok(card) = Card::deserialize(&approval["request"]) else { return Ok(()) };
        let Some(key) = card.session_key.as_deref().filter(|_| !self.threads.is_empty()) else { return Ok(()) };
        let asker = card.run_id.as_ref().and_then(|run| self.prompts.get(run)).map(|prompted| prompted.thread.clone());
        let mut thread = asker.or_else(|| self.threads_of(key).pop());
        if thread.is_none() {
            let described = client.call("sessions.describe", json!({"key": key})).await?;
            let mut ancestors = described["ancestors"].as_array().into_iter().flatten();
            thread = ancestors.find_map(|key| self.threads_of(text(key)).pop());
        }
        if let Some(thread) = thread {
            self.ask(thread, text(&approval["id"]), card);
        }
        Ok(())
    }

    fn ask(&mut self, thread_id: String, id: &str, card: Card) {
        let Some(thread) = self.threads.get_mut(&thread_id).filter(|_| !self.questions.0.contains_key(id)) else {
            return;
        };
        let call = card.tool_call_id.clone().unwrap_or_else(|| format!("approval-{id}"));
        let (announcement, shown) = thread.view.question(&call, &card);
        self.editor.show(&thread_id, announcement);
        let options = card.allowed_decisions.iter().map(|&answer| option(answer)).collect();
        let decision = Some(self.editor.ask(&thread_id, shown, options).boxed());
        self.questions.0.insert(id.to_owned(), Question { thread: thread_id, run: card.run_id, call, decision });
    }

    /// Dismissing a question denies it only if the editor's own prompt waits for it.
    pub(super) fn decided(&mut self, approval: String, decision: Decision) {
        let run = self.questions.0.get(&approval).and_then(|question| question.run.as_ref());
        let answer = match decision {
            Decision::Chose(option) => Answer::parse(&option),
            Decision::Dismissed => run.filter(|run| self.prompts.contains_key(*run)).map(|_| Answer::Deny),
            Decision::None => None,
        };
        self.jobs.extend(answer.map(|answer| Job::Answer { approval, answer }));
    }

    pub(super) fn resolved(&mut self, approval: &Value) {
        let Some(question) = self.questions.0.remove(text(&approval["id"])) else { return };
        if let Some(thread) = self.threads.get_mut(&question.thread) {
            let is_allowed = text(&approval["decision"]).starts_with("allow");
            self.editor.show(&question.thread, thread.view.ruled(&question.call, is_allowed));
        }
    }

    pub(super) async fn list_approvals(&mut self, client: &mut Client) -> Result<(), ClientError> {
        let pending = client.call("exec.approval.list", Value::Null).await?;
        let pending = pending.as_array().map(Vec::as_slice).unwrap_or_default();
        let is_settled = |id: &&String| pending.iter().all(|approval| approval["id"] != id.as_str());
        for id in self.questions.0.keys().filter(is_settled).cloned().collect::<Vec<_>>() {
            match client.call("exec.approval.get", json!({"id": id})).await {
                Err(ClientError::Refused(_)) => drop(self.questions.0.remove(&id)),
                settled => self.resolved(&settled?),
            }
        }
        self.jobs.extend(pending.iter().cloned().map(Job::Ask));
        Ok(())
    }
}

fn option(answer: Answer) -> PermissionOption {
    match answer {
        Answer::AllowOnce => PermissionOption::new("allow-once", "Allow once", PermissionOptionKind::AllowOnce),
        Answer::AllowAlways => PermissionOption::new("allow-always", "Always", PermissionOptionKind::AllowAlways),
        Answer::Deny => PermissionOption::new("deny", "Deny", PermissionOptionKind::RejectOnce),
    }
}
