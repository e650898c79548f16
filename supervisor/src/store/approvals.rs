//! Questions put to a person, and their rulings.

use anyhow::Result;
use rusqlite::{Row, params};

use super::inbox::InboxId;
use super::{Json, Tx, json, named};
use crate::approvals::{Approval, Ruling};
use crate::clock;
use crate::gate::Claim;

const COLUMNS: &str = "id, turn, created_at, expires_at, ruling, ruled_by, ruled_at, card";

fn read(row: &Row) -> rusqlite::Result<Approval> {
    Ok(Approval {
        id: row.get("id")?,
        turn: row.get("turn")?,
        created_at: row.get("created_at")?,
        expires_at: row.get("expires_at")?,
        ruling: named(row, "ruling")?,
        ruled_by: row.get("ruled_by")?,
        ruled_at: row.get("ruled_at")?,
        card: json(row, "card")?,
    })
}

pub fn insert(tx: &Tx, approval: &Approval, claim: Option<&Claim>) -> Result<()> {
    let Approval { id, turn, created_at, expires_at, card, .. } = approval;
    let sql = "INSERT INTO approvals (id, turn, created_at, expires_at, card, claim) VALUES (?, ?, ?, ?, ?, ?)";
    tx.change(sql, params![id, turn, created_at, expires_at, Json(card), claim.map(Json)]).map(drop)
}

pub fn get(tx: &Tx, id: &str) -> Result<Option<Approval>> {
    tx.one(&format!("SELECT {COLUMNS} FROM approvals WHERE id = ?"), [id], read)
}

/// Oldest first.
pub fn pending(tx: &Tx) -> Result<Vec<Approval>> {
    tx.all(&format!("SELECT {COLUMNS} FROM approvals WHERE ruling IS NULL ORDER BY created_at"), [], read)
}

pub fn count_pending(tx: &Tx) -> Result<u32> {
    Ok(tx.one("SELECT count(*) FROM approvals WHERE ruling IS NULL", [], |row| row.get(0))?.unwrap_or_default())
}

/// Those of a turn that are pending, or ruled on but not yet acted on.
pub fn unredeemed(tx: &Tx, turn: InboxId) -> Result<Vec<Approval>> {
    tx.all(
        &format!("SELECT {COLUMNS} FROM approvals WHERE turn = ? AND NOT redeemed ORDER BY created_at"),
        [turn],
        read,
    )
}

/// `None` if there is a ruling already: the first one stands.
pub fn rule(tx: &Tx, id: &str, ruling: Ruling, by: &str) -> Result<Option<Approval>> {
    let sql = format!(
        "UPDATE approvals SET ruling = ?, ruled_by = ?, ruled_at = ? WHERE id = ? AND ruling IS NULL RETURNING {COLUMNS}"
    );
    tx.one(&sql, params![ruling.name(), by, clock::now(), id], read)
}

/// `None` once it has been redeemed, and for an approval that the gate did not ask for.
pub fn claim(tx: &Tx, id: &str) -> Result<Option<Claim>> {
    Ok(tx.one("SELECT claim FROM approvals WHERE id = ?", [id], |row| json(row, "claim"))?.flatten())
}

/// True exactly once.
pub fn redeem(tx: &Tx, id: &str) -> Result<bool> {
    Ok(tx.change("UPDATE approvals SET redeemed = 1, claim = NULL WHERE id = ? AND NOT redeemed", [id])? > 0)
}
