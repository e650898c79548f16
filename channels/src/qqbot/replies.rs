//! QQ rations what a bot says unasked, so a send goes as the reply to a message while it may.

use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::{
    Qq,
    api::{Failure, REPEATED},
};
use crate::{
    Chat, ChatKind, Done, ErrorKind, Message,
    web::{Fields, sent},
};

const REPLIES_PER_MESSAGE: u8 = 4;
/// The message is too old, has had all its replies, or is not this bot's to answer.
const CLOSED: [i64; 4] = [304_103, 40_034_005, 40_034_024, 40_034_128];

/// A chat's newest message, and how much can still be said in reply to it.
#[derive(Clone)]
pub struct Turn {
    message: String,
    until: SystemTime,
    used: u8,
    /// The key and the `msg_seq` of the last reply that may have arrived. QQ refuses a second with that number.
    newest: Option<(String, u16)>,
}

impl Qq {
    pub(super) fn note(&self, message: &Message) {
        if self.turns.get(&message.chat.id).is_some_and(|turn| turn.message == message.id) {
            return;
        }
        let sent = message.sent_at.and_then(|at| u64::try_from(at).ok()).map(Duration::from_millis);
        let sent = sent.map_or_else(SystemTime::now, |at| SystemTime::UNIX_EPOCH + at);
        // QQ allows an hour, or five minutes in a group. The rest is for clocks that differ.
        let lasts = Duration::from_secs(if message.chat.kind == ChatKind::Direct { 3570 } else { 270 });
        self.turns
            .set(&message.chat.id, Turn { message: message.id.clone(), until: sent + lasts, used: 0, newest: None });
    }

    pub(super) async fn send(&self, chat: &Chat, message: Value, key: &str) -> Result<Done, Failure> {
        match self.reply(chat, message.clone(), key).await? {
            Some(done) => Ok(done),
            None => self.post(chat, "messages", &message).await.map(receipt),
        }
    }

    /// `None` if there is nothing to reply to.
    async fn reply(&self, chat: &Chat, mut message: Value, key: &str) -> Result<Option<Done>, Failure> {
        let Some(turn) = self.turns.get(&chat.id).filter(|turn| SystemTime::now() < turn.until) else {
            return Ok(None);
        };
        let earlier = turn.newest.as_ref().filter(|(sent, _)| sent == key).map(|(_, number)| *number);
        let used = turn.used + u8::from(earlier.is_none());
        if used > REPLIES_PER_MESSAGE {
            return Ok(None);
        }
        let number = earlier.unwrap_or_else(|| (uuid::Uuid::new_v4().as_u128() as u16).max(1));
        // Beforehand, since the caller may give up waiting.
        self.turns.set(&chat.id, Turn { used, newest: Some((key.into(), number)), ..turn.clone() });
        (message["msg_id"], message["msg_seq"]) = (turn.message.as_str().into(), number.into());
        let failure = match self.post(chat, "messages", &message).await {
            Ok(answer) => return Ok(Some(receipt(answer))),
            Err(failure) if failure.code == REPEATED && earlier.is_some() => return Ok(Some(sent(None))),
            Err(failure) => failure,
        };
        let is_closed = CLOSED.contains(&failure.code);
        let is_newest = self.turns.get(&chat.id).is_some_and(|newest| newest.message == turn.message);
        if is_newest && failure.error.kind != ErrorKind::Unconfirmed {
            self.turns.set(&chat.id, if is_closed { Turn { until: SystemTime::UNIX_EPOCH, ..turn } } else { turn });
        }
        if is_closed { Ok(None) } else { Err(failure) }
    }
}

/// A quote names a message by its index, and never by its id.
fn receipt(answer: Value) -> Done {
    sent(answer["ext_info"]["ref_idx"].filled().or_else(|| answer["id"].filled()))
}
