//! Paired devices, and those that ask to be.

use std::collections::BTreeMap;

use anyhow::Result;
use openclaw_protocol::handshake::ClientInfo;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Json, Tx, json};
use crate::clock::Millis;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Device {
    pub id: String,
    pub public_key: String,
    pub client: ClientInfo,
    pub approved_at: Millis,
    /// By role.
    pub grants: BTreeMap<String, RoleGrant>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RoleGrant {
    pub scopes: Vec<String>,
    pub token: String,
    pub issued_at: Millis,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PairingRequest {
    pub id: String,
    pub device: String,
    pub public_key: String,
    pub client: ClientInfo,
    pub role: String,
    pub scopes: Vec<String>,
    /// What a node offers.
    #[serde(default)]
    pub commands: Vec<String>,
    #[serde(default)]
    pub has_streams: bool,
    pub address: String,
    pub asked_at: Millis,
}

pub fn get(tx: &Tx, id: &str) -> Result<Option<Device>> {
    tx.one("SELECT record FROM devices WHERE id = ?", [id], |row| json(row, "record"))
}

pub fn list(tx: &Tx) -> Result<Vec<Device>> {
    tx.all("SELECT record FROM devices ORDER BY rowid", [], |row| json(row, "record"))
}

pub fn has_client(tx: &Tx, id: &str) -> Result<bool> {
    Ok(tx.one("SELECT 1 FROM devices WHERE record ->> '$.client.id' = ?", [id], |_| Ok(()))?.is_some())
}

pub fn save(tx: &Tx, device: &Device) -> Result<()> {
    tx.change("REPLACE INTO devices VALUES (?, ?)", params![device.id, Json(device)]).map(drop)
}

pub fn remove(tx: &Tx, id: &str) -> Result<bool> {
    Ok(tx.change("DELETE FROM devices WHERE id = ?", [id])? > 0)
}

/// Those made before `since` have lapsed, and are dropped.
pub fn requests(tx: &Tx, since: Millis) -> Result<Vec<PairingRequest>> {
    tx.change("DELETE FROM device_requests WHERE asked_at < ?", [since])?;
    tx.all("SELECT record FROM device_requests ORDER BY asked_at", [], |row| json(row, "record"))
}

/// Replaces the device's earlier request.
pub fn save_request(tx: &Tx, request: &PairingRequest) -> Result<()> {
    let sql = "REPLACE INTO device_requests VALUES (?, ?, ?, ?)";
    tx.change(sql, params![request.id, request.device, request.asked_at, Json(request)]).map(drop)
}

pub fn remove_request(tx: &Tx, device: &str) -> Result<()> {
    tx.change("DELETE FROM device_requests WHERE device = ?", [device]).map(drop)
}
