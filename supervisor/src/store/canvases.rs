//! What each session's canvas shows.

use anyhow::Result;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::sessions::Session;
use super::{Json, Tx, json};

#[derive(Serialize, Deserialize)]
pub struct Canvas {
    /// New with each change, so that a click on what has been replaced can be refused.
    pub id: String,
    pub title: String,
    pub html: Option<String>,
    /// A2UI, if there is no `html`.
    pub messages: Vec<Value>,
}

pub fn get(tx: &Tx, session: &Session) -> Result<Option<Canvas>> {
    tx.one("SELECT canvas FROM canvases WHERE session = ?", [session.id], |row| json(row, "canvas"))
}

pub fn set(tx: &Tx, session: &Session, canvas: Option<&Canvas>) -> Result<()> {
    match canvas {
        Some(canvas) => tx.change("REPLACE INTO canvases VALUES (?, ?)", params![session.id, Json(canvas)]),
        None => tx.change("DELETE FROM canvases WHERE session = ?", [session.id]),
    }
    .map(drop)
}
