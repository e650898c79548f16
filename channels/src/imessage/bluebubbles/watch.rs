//! Reads new messages from the server's database.
//!
//! The webhook only says when to look. BlueBubbles posts each message once, in any order, and without the handle that it
//! was sent to, which is what tells an echo of the bot's own words.

use std::convert::Infallible;

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{BlueBubbles, answer};
use crate::{
    Error, Inbox,
    web::{Fields, patiently},
};

const PAGE: usize = 200;
/// The largest whole number that the server's JavaScript holds.
const LAST_ROW: i64 = (1 << 53) - 1;
/// How much older than the newest message a new row may be. Beyond that it is history that iCloud has brought back.
const LATEST_MS: i64 = 24 * 3600 * 1000;
/// Messages fills a row in steps, so one that has not been announced is left for this long.
const SETTLING_MS: i64 = 5000;

/// Rows are numbered as they arrive, and dated as they were sent.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Cursor {
    row: i64,
    /// Nothing older is asked for.
    since: i64,
}

impl BlueBubbles {
    pub(super) async fn watch(&self, saved: Option<String>, inbox: &dyn Inbox) -> Result<Infallible, Error> {
        let fresh = Cursor { row: 0, since: now() };
        let mut cursor = saved.and_then(|saved| serde_json::from_str(&saved).ok()).unwrap_or(fresh);
        // A database that was made anew counts from 1 again.
        if cursor.row > 0 && self.rows(Cursor { row: cursor.row - 1, since: 0 }, LAST_ROW).await?.is_empty() {
            cursor = fresh;
        }
        inbox.advance(json!(cursor).to_string()).await?;
        let mut is_announced = true;
        loop {
            let (rows, has_more) = self.next_rows(cursor).await?;
            // A webhook may be about another row than one that is still being filled.
            let is_whole = |row: &Value| is_announced && (row["isFromMe"] == true || self.event(row).is_some());
            let has_settled =
                |row: &&Value| is_whole(row) || now().saturating_sub(date(row)).saturating_abs() >= SETTLING_MS;
            let ready: Vec<_> = rows.iter().take_while(has_settled).collect();
            for row in &ready {
                cursor = Cursor {
                    row: number(row),
                    since: cursor.since.max(date(row).min(now()).saturating_sub(LATEST_MS)),
                };
                match self.event(row) {
                    Some(event) => drop(inbox.deliver(event, Some(json!(cursor).to_string())).await?),
                    None => inbox.advance(json!(cursor).to_string()).await?,
                }
            }
            inbox.alive();
            if !has_more || ready.is_empty() {
                let wait = if ready.len() < rows.len() { std::time::Duration::from_secs(1) } else { self.ping };
                is_announced = tokio::time::timeout(wait, self.posted.notified()).await.is_ok();
            }
        }
    }

    /// The rows that follow `cursor` with none left out, and whether more follow them.
    async fn next_rows(&self, cursor: Cursor) -> Result<(Vec<Value>, bool), Error> {
        let mut last = LAST_ROW;
        loop {
            // The server picks a page by date, so only one that is not full is sure to have the lowest numbers.
            let rows = self.rows(cursor, last).await?;
            if rows.len() < PAGE {
                return Ok((rows, last < LAST_ROW));
            }
            last = number(&rows[PAGE / 2]);
        }
    }

    /// In the order of their numbers, each once, and none that is out of range.
    async fn rows(&self, Cursor { row, since }: Cursor, last: i64) -> Result<Vec<Value>, Error> {
        let statement = "message.ROWID > :rowAfter AND message.ROWID <= :rowUpTo";
        let query = json!({
            "after": since, "sort": "ASC", "limit": PAGE, "with": ["chat", "attachment", "handle"],
            "where": [{ "statement": statement, "args": { "rowAfter": row, "rowUpTo": last } }],
        });
        let request = self.request(Method::POST, &["message", "query"]).await?.json(&query);
        let mut rows = patiently(answer(request)).await?.items().to_vec();
        rows.sort_by_key(number);
        let is_in_range = rows.iter().all(|it| row < number(it) && number(it) <= last);
        if !is_in_range || !rows.is_sorted_by(|one, next| number(one) < number(next)) {
            return Err(Error::permanent("the server does not number or filter its messages; update BlueBubbles"));
        }
        Ok(rows)
    }
}

fn number(row: &Value) -> i64 {
    row["originalROWID"].as_i64().unwrap_or_default()
}

fn date(row: &Value) -> i64 {
    row["dateCreated"].as_i64().unwrap_or_default()
}

fn now() -> i64 {
    chrono::Utc::now().timestamp_millis()
}
