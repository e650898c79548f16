//! Files that go with replies, those saved for agents, and the jobs that make new ones.

use anyhow::Result;
use rusqlite::params;

use super::outbox::OutboxId;
use super::sessions::Session;
use super::transcript::Entry;
use super::{Json, Tx, json};
use crate::clock::{self, Millis};
use crate::media::{Enclosure, Job};

pub fn keep(tx: &Tx, file: &Enclosure, bytes: &[u8]) -> Result<()> {
    tx.change("INSERT INTO media VALUES (?, ?, ?, ?)", params![file.id, clock::now(), Json(file), bytes]).map(drop)
}

pub fn get(tx: &Tx, id: &str) -> Result<Option<(Enclosure, Vec<u8>)>> {
    tx.one("SELECT record, bytes FROM media WHERE id = ?", [id], |row| Ok((json(row, "record")?, row.get(1)?)))
}

/// Gives the last message of each turn the `media` of its reply, while the inbox has that.
pub fn add_enclosures(tx: &Tx, session: &Session, entries: &mut [Entry]) -> Result<()> {
    let Some(first) = entries.first() else { return Ok(()) };
    let sql = "SELECT last, outcome -> 'media' AS media FROM inbox JOIN
        (SELECT turn AS own, max(id) AS last FROM transcript WHERE session = ? AND epoch = ? AND id >= ? GROUP BY turn)
        ON id = own WHERE media IS NOT NULL";
    let found =
        tx.all(sql, params![session.id, session.epoch, first.id], |row| Ok((row.get(0)?, json(row, "media")?)))?;
    for (last, media) in found {
        if let Ok(at) = entries.binary_search_by_key(&last, |entry| entry.id) {
            entries[at].body["media"] = media;
        }
    }
    Ok(())
}

/// Gives an outbox row a copy of its own, which does not expire.
pub fn attach(tx: &Tx, row: OutboxId, id: &str) -> Result<()> {
    tx.change("INSERT INTO outbox_files SELECT ?, bytes FROM media WHERE id = ?", params![row, id]).map(drop)
}

pub fn note_saved(tx: &Tx, folder: &str, path: &str) -> Result<()> {
    tx.change("INSERT INTO saved_media VALUES (?, ?, ?)", params![folder, path, clock::now()]).map(drop)
}

/// Each as its folder and the path from there.
pub fn saved_before(tx: &Tx, time: Millis) -> Result<Vec<(String, String)>> {
    tx.all("SELECT folder, path FROM saved_media WHERE created_at < ?", [time], |row| Ok((row.get(0)?, row.get(1)?)))
}

pub fn prune(tx: &Tx, before: Millis) -> Result<()> {
    tx.change("DELETE FROM saved_media WHERE created_at < ?", [before])?;
    tx.change("DELETE FROM media WHERE created_at < ?", [before]).map(drop)
}

pub fn add_job(tx: &Tx, job: &Job, picture: Option<&[u8]>) -> Result<()> {
    tx.change("INSERT INTO media_jobs VALUES (?, ?, ?)", params![job.task, Json(job), picture]).map(drop)
}

pub fn save_job(tx: &Tx, job: &Job) -> Result<()> {
    tx.change("UPDATE media_jobs SET record = ? WHERE task = ?", params![Json(job), job.task]).map(drop)
}

pub fn jobs(tx: &Tx) -> Result<Vec<Job>> {
    tx.all("SELECT record FROM media_jobs ORDER BY rowid", [], |row| json(row, "record"))
}

pub fn picture_of(tx: &Tx, task: &str) -> Result<Option<Vec<u8>>> {
    Ok(tx.one("SELECT picture FROM media_jobs WHERE task = ?", [task], |row| row.get(0))?.flatten())
}

pub fn remove_job(tx: &Tx, task: &str) -> Result<()> {
    tx.change("DELETE FROM media_jobs WHERE task = ?", [task]).map(drop)
}
