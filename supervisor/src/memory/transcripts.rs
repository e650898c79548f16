//! The owner's own conversations with an agent, as documents: what was said, without tool calls.

use std::fmt::Write;

use anyhow::{Context, Result};
use async_trait::async_trait;
use chrono::DateTime;
use openclaw_memory::{Listed, Transcripts};
use openclaw_node::head_and_tail;
use rusqlite::params;
use serde_json::Value;

use crate::inbox::Profile;
use crate::store::sessions::{self, Filter, Session};
use crate::store::{self, Store, Tx};

pub const PREFIX: &str = "sessions/";
/// A session is in parts, each with its entries among so many ids, so that a turn changes only the last.
const SPAN: i64 = 500;
const MAX_SESSIONS: u32 = 5000;
const MAX_MESSAGE_CHARS: usize = 8000;

pub struct OfAgent {
    pub store: Store,
    pub agent: String,
}

#[async_trait]
impl Transcripts for OfAgent {
    async fn list(&self) -> Result<Vec<Listed>, String> {
        let filter = Filter { agent: Some(self.agent.clone()), ..Filter::default() };
        let list = move |tx: &Tx| {
            let mut all = sessions::list(tx, &filter, MAX_SESSIONS, 0)?;
            all.retain(|it| !it.key.is_room() && !crate::sessions::is_unattended(&it.key));
            Ok(all.iter().map(|session| parts(tx, session)).collect::<Result<Vec<_>>>()?.concat())
        };
        self.store.run(list).await.map_err(|error| format!("{error:#}"))
    }

    async fn read(&self, listed: &Listed) -> Result<String, String> {
        let stamp = listed.stamp.clone();
        self.store.run(move |tx| render(tx, &stamp)).await.map_err(|error| format!("{error:#}"))
    }
}

/// A turn that is under way is left out, or a question would find itself.
fn parts(tx: &Tx, session: &Session) -> Result<Vec<Listed>> {
    let open = "SELECT (SELECT min(id) FROM transcript WHERE session = ?1 AND epoch = ?2 AND at >= inbox.received_at
        AND turn = inbox.turn) FROM inbox WHERE session_key = ?3 AND ended_at IS NULL AND turn IS NOT NULL";
    let open =
        tx.one(open, params![session.id, session.epoch, session.key.as_str()], |row| row.get::<_, Option<i64>>(0))?;
    let sql = "SELECT first, last, entries, (SELECT at FROM transcript WHERE id = last) FROM
        (SELECT min(id) AS first, max(id) AS last, count(*) AS entries FROM transcript
         WHERE session = ?1 AND id < ?2 GROUP BY id / ?3)";
    tx.all(sql, params![session.id, open.flatten().unwrap_or(i64::MAX), SPAN], |row| {
        let (first, last, entries, at): (i64, i64, i64, i64) = row.try_into()?;
        Ok(Listed {
            path: format!("{PREFIX}{}/{}", session.key, first / SPAN),
            stamp: format!("{} {first} {last} {entries} {at}", session.id),
            date: DateTime::from_timestamp_millis(at).map(|at| at.date_naive()),
        })
    })
}

fn render(tx: &Tx, stamp: &str) -> Result<String> {
    let numbers: Vec<i64> = stamp.split(' ').map(str::parse).collect::<Result<_, _>>()?;
    let [session, first, last] = numbers.first_chunk().context("no such part")?;
    let sql = "SELECT at, body FROM transcript WHERE id BETWEEN ? AND ? AND +session = ? AND profile = ?
        AND body ->> 'role' IN ('user', 'assistant') ORDER BY id";
    let read = |row: &rusqlite::Row| Ok((row.get::<_, i64>(0)?, store::json::<Value>(row, "body")?));
    let mut text = String::new();
    for (at, message) in tx.all(sql, params![first, last, session, Profile::Owner.name()], read)? {
        let blocks = message["content"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
        let said = message["content"].as_str().into_iter().chain(blocks).collect::<Vec<_>>().join("\n");
        if !said.trim().is_empty() {
            let day = DateTime::from_timestamp_millis(at).unwrap_or_default().date_naive();
            let who = if message["role"] == "user" { "User" } else { "Assistant" };
            write!(text, "{who} ({day}): {}\n\n", head_and_tail(said.trim(), MAX_MESSAGE_CHARS))?;
        }
    }
    Ok(text)
}
