//! What has been imported from OpenClaw, and the writes that only an import makes.

use std::path::Path;

use anyhow::{Context, Result};
use openclaw_backends::Message;
use openclaw_channels::{Chat, ChatKind};
use openclaw_protocol::session_key::SessionKey;
use rusqlite::{Connection, params};

use super::inbox::InboxId;
use super::sessions::Session;
use super::{Json, Tx, transcript};
use crate::chats::AccountId;
use crate::clock::{self, Millis};
use crate::inbox::Profile;

/// Stands in for the turn of an imported message. No row of the inbox has it.
pub const TURN: InboxId = 0;

/// A copy to rehearse on, which a running supervisor does not disturb.
pub fn copy(database: &Path, to: &Path) -> Result<()> {
    let copied = Connection::open(database).and_then(|it| it.execute("VACUUM INTO ?", [to.to_string_lossy()]));
    copied.map(drop).with_context(|| format!("cannot copy {} to {}", database.display(), to.display()))
}

pub fn mark(tx: &Tx, kind: &str, id: &str) -> Result<Option<String>> {
    tx.one("SELECT mark FROM imports WHERE kind = ? AND id = ?", [kind, id], |row| row.get(0))
}

pub fn set_mark(tx: &Tx, kind: &str, id: &str, mark: &str) -> Result<()> {
    tx.change("REPLACE INTO imports VALUES (?, ?, ?)", [kind, id, mark]).map(drop)
}

pub fn append(tx: &Tx, session: &Session, profile: &str, message: &Message, at: Millis) -> Result<()> {
    transcript::append(tx, session, TURN, profile, message)?;
    tx.change("UPDATE transcript SET at = ? WHERE id = last_insert_rowid()", [at]).map(drop)
}

pub fn last_row(tx: &Tx, session: &Session) -> Result<Option<i64>> {
    Ok(tx.one("SELECT max(id) FROM transcript WHERE session = ?", [session.id], |row| row.get(0))?.flatten())
}

pub fn set_times(tx: &Tx, session: &Session, last_turn_at: Millis, updated_at: Millis) -> Result<()> {
    let sql = "UPDATE sessions SET created_at = min(created_at, ?1), last_turn_at = ?1, updated_at = ?2 WHERE id = ?3";
    tx.change(sql, [last_turn_at, updated_at, session.id]).map(drop)
}

/// For someone who has been made an owner since their conversation came. False if it was an owner's already.
pub fn give_to_owner(tx: &Tx, key: &SessionKey) -> Result<bool> {
    let mut changed = 0;
    for table in ["transcript", "checkpoints"] {
        let sql = format!(
            "UPDATE {table} SET profile = ?1
             WHERE session = (SELECT id FROM sessions WHERE key = ?2) AND turn = ?3 AND profile != ?1"
        );
        changed += tx.change(&sql, params![Profile::Owner.name(), key.as_str(), TURN])?;
    }
    Ok(changed > 0)
}

pub fn pair(tx: &Tx, account: &AccountId, sender: &str) -> Result<()> {
    let chat = Json(Chat { kind: ChatKind::Direct, id: sender.into(), thread: None });
    let sql = "REPLACE INTO chat_pairings (channel, account, sender, name, chat, at) VALUES (?, ?, ?, '', ?, ?)";
    tx.change(sql, params![account.channel, account.account, sender, chat, clock::now()]).map(drop)
}
