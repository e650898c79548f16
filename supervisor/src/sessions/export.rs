//! A session as OpenClaw's JSONL transcript, a page at a time.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::clock::rfc3339;
use crate::config::Settings;
use crate::store::sessions::Session;
pub use crate::store::transcript::Cursor;
use crate::store::{Tx, editors, transcript};

const FORMAT_VERSION: u32 = 4;
const PAGE_BYTES: usize = 1 << 20;

#[derive(Serialize)]
pub struct Page {
    pub jsonl: String,
    /// `None` at the end.
    pub next: Option<Cursor>,
}

/// `until` is the last entry that is wanted.
pub fn page(
    tx: &Tx,
    settings: &Settings,
    session: &Session,
    after: Option<Cursor>,
    until: Option<Cursor>,
) -> Result<Page> {
    let mut jsonl = String::new();
    if after.is_none() {
        let of_agent = settings.agent(session.key.agent()).ok().map(|agent| &agent.workspace);
        let cwd = session.setup.workspace.as_ref().or(of_agent).map(|folder| folder.to_string_lossy());
        let header = json!({"type": "session", "version": FORMAT_VERSION, "id": session.uuid,
            "timestamp": rfc3339(session.created_at), "cwd": cwd, "sessionKey": session.key});
        jsonl = format!("{header}\n");
    }
    let mut last = after;
    let mut entries = transcript::page(tx, session, after.unwrap_or_default(), PAGE_BYTES)?;
    entries.retain(|entry| until.is_none_or(|until| (entry.epoch, entry.id) <= until));
    editors::add_provenance(tx, session, &mut entries)?;
    for entry in entries {
        let (kind, field) = if entry.is_reset { ("reset", "reason") } else { ("message", "message") };
        let line = json!({"type": kind, "id": entry_id(entry.id), "parentId": last.map(|(_, id)| entry_id(id)),
            "timestamp": rfc3339(entry.at), field: entry.body});
        jsonl.push_str(&format!("{line}\n"));
        last = Some((entry.epoch, entry.id));
    }
    Ok(Page { jsonl, next: last.filter(|_| last != after) })
}

pub fn entry_id(id: i64) -> String {
    format!("{id:08x}")
}
