//! Paired nodes, and the invitations that let more join.

use anyhow::Result;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Json, Tx, json};
use crate::clock::{self, Millis};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub id: String,
    pub name: String,
    pub platform: String,
    pub version: String,
    /// Only operators give these, never the node.
    pub labels: Vec<String>,
    /// The commands that it offered when it last connected.
    pub declared: Vec<String>,
    pub approved: Vec<String>,
    /// It is `openclaw-node`.
    pub is_ours: bool,
    /// The invitation that it joined with.
    pub invite: Option<String>,
    /// It is forgotten once it has been gone for a while.
    pub ephemeral: bool,
    pub paired_at: Millis,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Invite {
    pub id: String,
    pub token_hash: String,
    pub name: Option<String>,
    pub labels: Vec<String>,
    pub reusable: bool,
    pub ephemeral: bool,
    pub created_at: Millis,
    pub expires_at: Option<Millis>,
    /// The one device that may present a single-use token, again too, in case it crashed.
    pub used_by: Option<String>,
    /// Nodes that joined with it and were revoked.
    pub barred: Vec<String>,
}

pub fn get(tx: &Tx, id: &str) -> Result<Option<Record>> {
    tx.one("SELECT record FROM nodes WHERE id = ?", [id], |row| json(row, "record"))
}

pub fn list(tx: &Tx) -> Result<Vec<Record>> {
    tx.all("SELECT record FROM nodes ORDER BY name", [], |row| json(row, "record"))
}

pub fn named(tx: &Tx, name: &str) -> Result<Option<String>> {
    tx.one("SELECT id FROM nodes WHERE name = ?", [name], |row| row.get(0))
}

pub fn save(tx: &Tx, record: &Record) -> Result<()> {
    let sql = "INSERT INTO nodes VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET name = ?2, record = ?3";
    tx.change(sql, params![record.id, record.name, Json(record)]).map(drop)
}

pub fn remove(tx: &Tx, id: &str) -> Result<()> {
    tx.change("DELETE FROM nodes WHERE id = ?", [id]).map(drop)
}

/// Those that have not expired.
pub fn invites(tx: &Tx) -> Result<Vec<Invite>> {
    tx.change("DELETE FROM node_invites WHERE expires_at <= ?", [clock::now()])?;
    tx.all("SELECT record FROM node_invites ORDER BY record ->> 'createdAt'", [], |row| json(row, "record"))
}

pub fn invite(tx: &Tx, token_hash: &str) -> Result<Option<Invite>> {
    let sql = "SELECT record FROM node_invites WHERE token_hash = ? AND (expires_at IS NULL OR expires_at > ?)";
    tx.one(sql, params![token_hash, clock::now()], |row| json(row, "record"))
}

pub fn save_invite(tx: &Tx, invite: &Invite) -> Result<()> {
    let sql = "REPLACE INTO node_invites VALUES (?, ?, ?)";
    tx.change(sql, params![invite.token_hash, invite.expires_at, Json(invite)]).map(drop)
}

pub fn remove_invite(tx: &Tx, invite: &Invite) -> Result<()> {
    tx.change("DELETE FROM node_invites WHERE token_hash = ?", [&invite.token_hash]).map(drop)
}
