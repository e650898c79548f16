//! Pending approvals. Those of every session are put to the person, one at a time, and this session's first.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Chat, Purpose, Session, text};
use crate::approvals::{Answer, Card, Ruling};

pub struct Question {
    pub id: String,
    pub card: Card,
}

impl Question {
    pub fn is_of(&self, session: &Session) -> bool {
        self.card.session_key.as_ref() == Some(&session.key)
    }
}

impl Chat {
    pub fn question(&self) -> Option<&Question> {
        self.questions.iter().find(|question| question.is_of(&self.session)).or(self.questions.first())
    }

    /// An answer counts only for the card that was on the screen from its first key to its last.
    pub fn answer(&mut self, answer: Answer) {
        let seen = self.question_at_draft.take().filter(|id| self.question_in_view.as_ref() == Some(id));
        let hint = match self.question() {
            None => "That approval is no longer open.",
            Some(question) if Some(&question.id) != seen.as_ref() => "Read this approval first, and answer again.",
            Some(question) if !question.card.allowed_decisions.contains(&answer) => "That answer is not on offer here.",
            Some(_) if self.outage.is_some() => "The supervisor is away. Answer again when it is back.",
            Some(question) => {
                let params = json!({"id": question.id, "decision": answer});
                self.ask("exec.approval.resolve", params, Purpose::Order);
                return;
            }
        };
        self.hint = Some(hint.into());
    }

    pub(super) fn add_question(&mut self, approval: &Value) {
        let id = text(&approval["id"]);
        if let Ok(card) = Card::deserialize(&approval["request"])
            && self.questions.iter().all(|question| question.id != id)
        {
            self.questions.push(Question { id: id.to_owned(), card });
        }
    }

    pub(super) fn close_question(&mut self, approval: &Value) {
        let was_shown = self.question().is_some_and(|question| approval["id"] == question.id.as_str());
        let Some(at) = self.questions.iter().position(|question| approval["id"] == question.id.as_str()) else {
            return;
        };
        let question = self.questions.remove(at);
        let ruling = Ruling::deserialize(&approval["decision"]).or(Ruling::deserialize(&approval["terminalReason"]));
        if let Some(ruling) = ruling.ok().filter(|&ruling| was_shown && ruling != Ruling::Withdrawn) {
            let by = if ruling.is_answer() { format!(" by {}", text(&approval["resolvedBy"])) } else { String::new() };
            self.conversation.note(format!("Approval {ruling}{by}: {}", question.card.brief()));
        }
    }
}
