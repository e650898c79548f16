//! Our own databases, in a backup.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags};

use crate::store;

const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// The database as of one commit. Its writer goes on meanwhile.
pub fn snapshot(source: &Path, copy: &Path) -> Result<()> {
    let take = || -> Result<()> {
        let connection = Connection::open_with_flags(source, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.execute("VACUUM INTO ?", [copy.to_str().context("its path is not UTF-8")?])?;
        Ok(())
    };
    take().with_context(|| format!("cannot copy the database {}", source.display()))
}

/// Brings an unpacked database to this release's format, as a start would.
pub fn check(path: &Path) -> Result<()> {
    let connection = store::connect(path).context("its database cannot be used")?;
    let finding: String = connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    ensure!(finding == "ok", "its database is damaged: {finding}");
    Ok(())
}

/// What was unfinished then has probably been finished since, and must not happen again. Returns how many messages.
pub fn stop_open_work(path: &Path) -> Result<usize> {
    let connection = store::connect(path)?;
    Ok(connection.execute("UPDATE inbox SET stopping = 1 WHERE ended_at IS NULL", [])?)
}
