//! Checkpoints: compacted conversations. The transcript itself stays whole.

use anyhow::Result;
use openclaw_backends::Message;
use rusqlite::params;

use super::inbox::InboxId;
use super::sessions::Session;
use super::{Json, Tx, json};
use crate::clock::{self, Millis};
use crate::redact;

pub struct Checkpoint {
    pub messages: Vec<Message>,
    /// The last row of the transcript that they stand for.
    pub upto: i64,
    pub at: Millis,
}

pub fn checkpoint(tx: &Tx, session: &Session, profile: &str) -> Result<Option<Checkpoint>> {
    let sql = "SELECT * FROM checkpoints WHERE session = ? AND epoch = ? AND profile = ? ORDER BY id DESC LIMIT 1";
    tx.one(sql, params![session.id, session.epoch, profile], |row| {
        Ok(Checkpoint { messages: json(row, "messages")?, upto: row.get("upto")?, at: row.get("at")? })
    })
}

/// `messages` stand for all of the transcript so far. The last checkpoint of an earlier turn is kept too, in case this
/// one has to run again.
pub fn save_checkpoint(tx: &Tx, session: &Session, turn: InboxId, profile: &str, messages: &[Message]) -> Result<()> {
    let mut messages = serde_json::to_value(messages)?;
    redact::json(&mut messages);
    let sql = "DELETE FROM checkpoints WHERE session = ?1 AND epoch = ?2 AND profile = ?3 AND id IS NOT
        (SELECT max(id) FROM checkpoints WHERE session = ?1 AND epoch = ?2 AND profile = ?3 AND turn != ?4)";
    tx.change(sql, params![session.id, session.epoch, profile, turn])?;
    let sql = "INSERT INTO checkpoints (session, epoch, profile, turn, upto, at, messages)
        SELECT ?1, ?2, ?3, ?4, ifnull(max(id), 0), ?5, ?6 FROM transcript WHERE session = ?1 AND epoch = ?2";
    tx.change(sql, params![session.id, session.epoch, profile, turn, clock::now(), Json(messages)]).map(drop)
}

/// Those of one turn, or all.
pub(super) fn forget_checkpoints(tx: &Tx, session: &Session, turn: Option<InboxId>) -> Result<()> {
    tx.change("DELETE FROM checkpoints WHERE session = ?1 AND turn = ifnull(?2, turn)", params![session.id, turn])
        .map(drop)
}
