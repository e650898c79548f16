//! Everything that a chat has yet to get.

use anyhow::{Context, Result};
use rusqlite::params;

use super::{Json, Tx, json};
use crate::clock::{self, Millis};
use crate::delivery::Parcel;
use crate::inbox::Route;
use crate::random;

pub type OutboxId = i64;

#[derive(Clone)]
pub struct Queued {
    pub id: OutboxId,
    pub key: String,
    pub parcel: Parcel,
    pub part: u32,
    pub unconfirmed: u32,
    pub replaces: Option<String>,
    pub created_at: Millis,
}

pub fn push(tx: &Tx, route: &Route, parcel: &Parcel) -> Result<OutboxId> {
    let key = random::short_id() + &random::short_id();
    let sql = "INSERT INTO outbox (route, key, parcel, created_at) VALUES (?, ?, ?, ?)";
    tx.change(sql, params![Json(route), key, Json(parcel), clock::now()])?;
    Ok(tx.last_insert_rowid())
}

pub fn attach(tx: &Tx, id: OutboxId, bytes: &[u8]) -> Result<()> {
    tx.change("INSERT INTO outbox_files VALUES (?, ?)", params![id, bytes]).map(drop)
}

pub fn file(tx: &Tx, id: OutboxId) -> Result<Vec<u8>> {
    tx.one("SELECT bytes FROM outbox_files WHERE outbox = ?", [id], |row| row.get(0))?.context("the file is gone")
}

pub fn next(tx: &Tx, route: &Route) -> Result<Option<Queued>> {
    tx.one("SELECT * FROM outbox WHERE route = ? ORDER BY id LIMIT 1", [Json(route)], |row| {
        Ok(Queued {
            id: row.get("id")?,
            key: row.get("key")?,
            parcel: json(row, "parcel")?,
            part: row.get("part")?,
            unconfirmed: row.get("unconfirmed")?,
            replaces: row.get("replaces")?,
            created_at: row.get("created_at")?,
        })
    })
}

/// Each chat that is owed something, and how much.
pub fn routes(tx: &Tx) -> Result<Vec<(Route, u32)>> {
    tx.all("SELECT route, count(*) FROM outbox GROUP BY route", [], |row| Ok((json(row, "route")?, row.get(1)?)))
}

pub fn count(tx: &Tx, route: &Route) -> Result<u32> {
    Ok(tx.one("SELECT count(*) FROM outbox WHERE route = ?", [Json(route)], |row| row.get(0))?.unwrap_or_default())
}

pub fn save_progress(tx: &Tx, id: OutboxId, part: u32, unconfirmed: u32, replaces: Option<&str>) -> Result<()> {
    let sql = "UPDATE outbox SET part = ?, unconfirmed = ?, replaces = ? WHERE id = ?";
    tx.change(sql, params![part, unconfirmed, replaces, id]).map(drop)
}

pub fn remove(tx: &Tx, id: OutboxId) -> Result<()> {
    tx.change("DELETE FROM outbox WHERE id = ?", [id]).map(drop)
}
