//! Where each approval's card is, or is on its way to.

use anyhow::Result;
use rusqlite::{Row, params};

use super::{Json, Tx, json};
use crate::clock::{self, Millis};
use crate::inbox::Route;

pub struct Copy {
    pub approval: String,
    pub route: Route,
    /// The message that holds the buttons, once the platform has named it.
    pub message: Option<String>,
    /// The earliest that anyone can have read it.
    pub shown_at: Option<Millis>,
}

impl Copy {
    /// Threads are not compared, since a reply to a card can open one.
    pub fn is_in(&self, route: &Route) -> bool {
        self.route.account() == route.account() && self.route.chat.id == route.chat.id
    }
}

fn read(row: &Row) -> rusqlite::Result<Copy> {
    Ok(Copy {
        approval: row.get("approval")?,
        route: json(row, "route")?,
        message: row.get("message")?,
        shown_at: row.get("shown_at")?,
    })
}

/// False if that chat gets a copy already.
pub fn add(tx: &Tx, approval: &str, route: &Route) -> Result<bool> {
    let sql = "INSERT OR IGNORE INTO chat_cards (approval, route) SELECT id, ? FROM approvals WHERE id = ?";
    Ok(tx.change(sql, params![Json(route), approval])? > 0)
}

pub fn set_shown(tx: &Tx, approval: &str, route: &Route, may_be_shown: bool) -> Result<()> {
    let sql = "UPDATE chat_cards SET shown_at = CASE WHEN ? THEN coalesce(shown_at, ?) END
        WHERE approval = ? AND route = ?";
    tx.change(sql, params![may_be_shown, clock::now(), approval, Json(route)]).map(drop)
}

pub fn set_message(tx: &Tx, approval: &str, route: &Route, message: &str) -> Result<()> {
    let sql = "UPDATE chat_cards SET message = ? WHERE approval = ? AND route = ?";
    tx.change(sql, params![message, approval, Json(route)]).map(drop)
}

pub fn remove(tx: &Tx, approval: &str, route: &Route) -> Result<()> {
    tx.change("DELETE FROM chat_cards WHERE approval = ? AND route = ?", params![approval, Json(route)]).map(drop)
}

pub fn of(tx: &Tx, approval: &str) -> Result<Vec<Copy>> {
    tx.all("SELECT * FROM chat_cards WHERE approval = ?", [approval], read)
}

/// The cards in this very chat or thread that await an answer.
pub fn pending_in(tx: &Tx, route: &Route) -> Result<Vec<Copy>> {
    let sql = "SELECT chat_cards.* FROM approvals CROSS JOIN chat_cards ON approval = id
        WHERE ruling IS NULL AND route = ? AND shown_at IS NOT NULL ORDER BY created_at";
    tx.all(sql, [Json(route)], read)
}

pub fn by_message(tx: &Tx, route: &Route, message: &str) -> Result<Option<Copy>> {
    let copies = tx.all("SELECT * FROM chat_cards WHERE message = ?", [message], read)?;
    Ok(copies.into_iter().find(|copy| copy.is_in(route)))
}
