//! Reads the end of the log. A cursor counts bytes over all of its files, so it holds across a rotation.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use openclaw_policies::display::escape;
use serde::{Deserialize, Serialize};

use super::file::{ARCHIVES, numbered};
use super::{Milestone, Record};

const MAX_LINES: usize = 5000;
const MAX_BYTES: u64 = 1_000_000;
const MAX_OPENING_BYTES: u64 = 512;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Query {
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<u64>,
    limit: Option<usize>,
    max_bytes: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Tail {
    pub file: String,
    pub cursor: u64,
    /// Of the file that is being written.
    pub size: u64,
    pub lines: Vec<String>,
    /// Lines before these were passed over.
    pub truncated: bool,
    /// The cursor was of a log that is gone.
    pub reset: bool,
}

/// One file, and its place among all the bytes that were ever logged.
pub(super) struct Part {
    file: File,
    start: u64,
    pub end: u64,
}

impl Query {
    /// As much as one answer can hold.
    pub fn since(cursor: Option<u64>) -> Self {
        Self { cursor, limit: Some(MAX_LINES), max_bytes: Some(MAX_BYTES) }
    }
}

impl Part {
    /// `None` if it is not there, or is only just being begun.
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        let (size, mut opening) = (file.metadata()?.len(), Vec::new());
        BufReader::new((&file).take(MAX_OPENING_BYTES)).read_until(b'\n', &mut opening)?;
        let start = Record::parse(&String::from_utf8_lossy(&opening)).and_then(|record| record.offset).unwrap_or(0);
        Ok((size > 0).then_some(Self { file, start, end: start.saturating_add(size) }))
    }
}

/// The newest whole lines after the query's cursor.
pub fn tail(path: &Path, query: Query) -> io::Result<Tail> {
    let parts = parts(path)?;
    let (first, end) = (parts.last().map_or(0, |part| part.start), parts.first().map_or(0, |part| part.end));
    let cursor = query.cursor.filter(|cursor| *cursor <= end);
    let max_bytes = query.max_bytes.unwrap_or(250_000).clamp(1, MAX_BYTES);
    let start = cursor.unwrap_or(0).max(first).max(end.saturating_sub(max_bytes));

    // One byte more tells whether a line begins there.
    let from = if start > first { start - 1 } else { start };
    let bytes = read(&parts, from)?;
    let after = |at: Option<usize>| at.map_or(0, |at| at + 1);
    let whole = &bytes[..after(bytes.iter().rposition(|byte| *byte == b'\n'))];
    let skipped = if from < start { after(whole.iter().position(|byte| *byte == b'\n')) } else { 0 };
    let text = String::from_utf8_lossy(&whole[skipped..]);
    let mut lines: Vec<_> = text.lines().filter(|line| Record::parse(line).is_some()).collect();
    let excess = lines.len().saturating_sub(query.limit.unwrap_or(500).clamp(1, MAX_LINES));
    Ok(Tail {
        file: path.to_string_lossy().into_owned(),
        cursor: start.max(from + whole.len() as u64),
        size: parts.first().map_or(0, |part| part.end - part.start),
        lines: lines.drain(excess..).map(str::to_owned).collect(),
        truncated: excess > 0 || start > cursor.unwrap_or(first),
        reset: query.cursor != cursor,
    })
}

/// Blocks until the log says, after `cursor`, that its program has started or why it has not.
pub fn await_start(path: &Path, mut cursor: u64, limit: Duration) -> anyhow::Result<()> {
    let start = Instant::now();
    loop {
        let tail = tail(path, Query::since(Some(cursor)))?;
        for record in tail.lines.iter().filter_map(|line| Record::parse(line)) {
            match record.milestone {
                Some(Milestone::Started) => return Ok(()),
                Some(Milestone::Failed) => bail!("{}", escape(&record.message)),
                None => {}
            }
        }
        ensure!(start.elapsed() < limit, "it was not up after {} seconds; see {}", limit.as_secs(), path.display());
        cursor = tail.cursor;
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// Newest first, and without a gap.
fn parts(path: &Path) -> io::Result<Vec<Part>> {
    let mut parts: Vec<Part> = Vec::new();
    for age in 0..=ARCHIVES {
        // A rotation meanwhile shows one file under two names.
        let precedes = |part: &Part| parts.last().is_none_or(|later| part.end == later.start);
        let part = Part::open(&numbered(path, age))?.filter(precedes);
        parts.extend(part);
    }
    Ok(parts)
}

fn read(parts: &[Part], from: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for part in parts.iter().rev().filter(|part| part.end > from) {
        let (start, filled) = (from.max(part.start), bytes.len());
        bytes.resize(filled + (part.end - start) as usize, 0);
        part.file.read_exact_at(&mut bytes[filled..], start - part.start)?;
    }
    Ok(bytes)
}
