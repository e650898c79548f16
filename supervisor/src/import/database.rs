//! One of OpenClaw's databases, read from a copy: SQLite writes beside a database even to read it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use heck::ToLowerCamelCase;
use openclaw_backends::parse_json;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row};
use serde_json::{Map, Value};

use super::source::Damage;
use crate::random;

const COPY_ATTEMPTS: usize = 5;
const MAX_EVENT_BYTES: u64 = 64 << 20;

pub struct Database {
    pub file: PathBuf,
    /// Its format, if that is later than the one that we know.
    pub newer_format: Option<u32>,
    connection: Connection,
}

impl Database {
    pub fn open(file: PathBuf, known_format: u32, scratch: &Path) -> Result<Option<Self>, Damage> {
        let open = || {
            let copy = scratch.join(random::short_id());
            copy_at_rest(&file, &copy)?;
            let connection = Connection::open(copy)?;
            let finding: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            ensure!(finding == "ok", "the database is corrupt: {finding}");
            let tables: u32 = connection.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
            ensure!(tables > 0, "the database is empty; it may have been copied without its -wal file");
            let format: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
            Ok(Self { file: file.clone(), newer_format: (format > known_format).then_some(format), connection })
        };
        file.exists().then(open).transpose().map_err(|error: anyhow::Error| Damage::new(&file, error))
    }

    /// Each row in the shape of the older files: `node_surface_json` becomes `nodeSurface`, and is parsed.
    pub fn rows(&self, table: &str) -> Result<Option<Vec<Value>>, Damage> {
        self.reading(table, || {
            if !self.connection.table_exists(None, table)? {
                return Ok(None);
            }
            let mut statement = self.connection.prepare(&format!("SELECT * FROM {table}"))?;
            let columns: Vec<_> = statement.column_names().map(str::to_owned).collect();
            statement.query_and_then([], |row| object(&columns, row))?.collect::<Result<_>>().map(Some)
        })
    }

    pub fn has_transcripts(&self) -> bool {
        self.connection.table_exists(None, "session_nodes").unwrap_or(false)
    }

    /// A transcript's events as text, in the order of writing, and whether that is its live branch alone.
    pub fn events(&self, session: &str) -> Result<(Vec<Vec<u8>>, bool), Damage> {
        let select = |sql| -> Result<Vec<Vec<u8>>> {
            self.connection.prepare_cached(sql)?.query_and_then([session], event)?.collect()
        };
        self.reading("transcript_events", || {
            if self.connection.table_exists(None, "session_transcript_active_events")? {
                // The list of live events is made after the fact, and may lag.
                let live = select(
                    "SELECT e.* FROM session_transcript_active_events a JOIN transcript_events e
                        ON e.session_id = a.session_id AND e.seq = a.event_seq
                     WHERE a.session_id = ?1 AND EXISTS (SELECT 1 FROM session_transcript_index_state
                        WHERE session_id = ?1 AND NOT needs_rebuild
                        AND indexed_seq = (SELECT max(seq) FROM transcript_events WHERE session_id = ?1))
                     ORDER BY a.active_position",
                )?;
                if !live.is_empty() {
                    return Ok((live, true));
                }
            }
            Ok((select("SELECT * FROM transcript_events WHERE session_id = ? ORDER BY seq")?, false))
        })
    }

    fn reading<T>(&self, table: &str, read: impl FnOnce() -> Result<T>) -> Result<T, Damage> {
        let hint = if self.newer_format.is_some() { ", as a later OpenClaw than 2026.9.6 has laid it out" } else { "" };
        read().with_context(|| format!("cannot read {table}{hint}")).map_err(|error| Damage::new(&self.file, error))
    }
}

/// The latest commits are in the log. The two files fit together only if neither changed while they were copied.
fn copy_at_rest(file: &Path, copy: &Path) -> Result<()> {
    let with_log = |path: &Path| [path.to_owned(), PathBuf::from(format!("{}-wal", path.display()))];
    let (originals, copies) = (with_log(&file.canonicalize()?), with_log(copy));
    let stamps = || originals.each_ref().map(|it| fs::metadata(it).ok().map(|it| (it.len(), it.modified().ok())));
    ensure!(file.is_file(), "expected a plain file");
    for _ in 0..COPY_ATTEMPTS {
        let before = stamps();
        for (original, copy) in originals.iter().zip(&copies) {
            let mut copy = File::create(copy)?;
            if original.is_file() {
                io::copy(&mut File::open(original)?, &mut copy).context("cannot copy it to the temporary folder")?;
            }
        }
        if stamps() == before {
            return Ok(());
        }
    }
    bail!("it keeps changing; stop OpenClaw first")
}

fn object(columns: &[String], row: &Row) -> Result<Value> {
    let mut object = Map::new();
    for (at, column) in columns.iter().enumerate() {
        let json = column.strip_suffix("_json");
        let value = match row.get_ref(at)? {
            ValueRef::Text(text) if json.is_some() => {
                parse_json(String::from_utf8_lossy(text).as_bytes()).with_context(|| format!("{column} is not JSON"))?
            }
            ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
            ValueRef::Integer(number) => number.into(),
            ValueRef::Null | ValueRef::Real(_) | ValueRef::Blob(_) => continue,
        };
        object.insert(json.unwrap_or(column).to_lower_camel_case(), value);
    }
    Ok(object.into())
}

/// One that cannot be unpacked comes out as no JSON, and counts as an unreadable entry.
fn event(row: &Row) -> Result<Vec<u8>> {
    if let Some(text) = row.get_ref("event_json")?.as_bytes_or_null()? {
        return Ok(text.to_vec());
    }
    let mut text = Vec::new();
    let unpacked = ruzstd::decoding::StreamingDecoder::new(row.get_ref("event_zstd")?.as_bytes()?)
        .is_ok_and(|frame| frame.take(MAX_EVENT_BYTES).read_to_end(&mut text).is_ok());
    Ok(if unpacked { text } else { Vec::new() })
}
