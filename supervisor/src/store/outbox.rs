//! Replies that a chat has yet to get.

use anyhow::Result;
use rusqlite::params;

use super::{Json, Tx};
use crate::clock;
use crate::inbox::Route;

pub fn push(tx: &Tx, route: &Route, text: &str) -> Result<()> {
    tx.change("INSERT INTO outbox (route, text, created_at) VALUES (?, ?, ?)", params![Json(route), text, clock::now()])
        .map(drop)
}
