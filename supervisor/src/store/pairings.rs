//! Chat senders who have asked to be let in, and those who were.

use anyhow::Result;
use openclaw_channels::Chat;
use rusqlite::{Row, params};
use serde::Serialize;

use super::{Json, Tx, json};
use crate::chats::AccountId;
use crate::clock::Millis;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pairing {
    pub channel: String,
    pub account_id: String,
    pub sender_id: String,
    pub name: String,
    #[serde(skip)]
    pub chat: Chat,
    /// Gone once it is approved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    pub created_at_ms: Millis,
}

fn read(row: &Row) -> rusqlite::Result<Pairing> {
    Ok(Pairing {
        channel: row.get("channel")?,
        account_id: row.get("account")?,
        sender_id: row.get("sender")?,
        name: row.get("name")?,
        chat: json(row, "chat")?,
        code: row.get("code")?,
        created_at_ms: row.get("at")?,
    })
}

pub fn is_paired(tx: &Tx, account: &AccountId, sender: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM chat_pairings WHERE channel = ? AND account = ? AND sender = ? AND code IS NULL";
    Ok(tx.one(sql, [&account.channel, &account.account, sender], |_| Ok(()))?.is_some())
}

pub fn list(tx: &Tx, channel: Option<&str>) -> Result<Vec<Pairing>> {
    tx.all("SELECT * FROM chat_pairings WHERE ?1 IS NULL OR channel = ?1 ORDER BY at", [channel], read)
}

/// False if the sender has asked already, or the account has `most` requests open.
pub fn request(tx: &Tx, pairing: &Pairing, most: u32) -> Result<bool> {
    let Pairing { channel, account_id, sender_id, name, chat, code, created_at_ms } = pairing;
    let sql = "INSERT OR IGNORE INTO chat_pairings SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7
        WHERE (SELECT count(*) FROM chat_pairings WHERE channel = ?1 AND account = ?2 AND code IS NOT NULL) < ?8";
    Ok(tx.change(sql, params![channel, account_id, sender_id, name, Json(chat), code, created_at_ms, most])? > 0)
}

pub fn approve(tx: &Tx, channel: Option<&str>, code: &str) -> Result<Option<Pairing>> {
    let sql = "UPDATE chat_pairings SET code = NULL WHERE code = ?2 AND (?1 IS NULL OR channel = ?1) RETURNING *";
    tx.one(sql, params![channel, code], read)
}

/// Returns how many pairings and requests that was.
pub fn remove(tx: &Tx, channel: &str, sender: &str) -> Result<usize> {
    tx.change("DELETE FROM chat_pairings WHERE channel = ? AND sender = ?", [channel, sender])
}

pub fn expire_requests(tx: &Tx, before: Millis) -> Result<()> {
    tx.change("DELETE FROM chat_pairings WHERE code IS NOT NULL AND at < ?", [before]).map(drop)
}
