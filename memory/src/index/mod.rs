//! The SQLite file: documents, their chunks, the words of those, and vectors. Everything here blocks.

mod rank;
mod scan;
mod snippet;
mod vector;

use std::collections::HashMap;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

pub use rank::{Hit, Question};
use rusqlite::{Connection, Result, params};
use scan::Scan;
use serde::Serialize;
use sha2::{Digest, Sha256};
pub use vector::Vector;

use crate::{Chunking, Error, Kind, Listed, chunks, words};

/// A file of any other version is rebuilt. Raise it with the schema, the chunker or the words.
const VERSION: u32 = 1;
const MAX_CHUNKS: u32 = 250_000;
/// Vectors that no chunk uses are kept for an edit that is undone, or a model that is switched back.
const SPARE_VECTORS: u32 = 10_000;

type Hash = [u8; 32];

pub struct Index {
    db: Connection,
    chunking: Chunking,
    /// Whose vectors count.
    model: Option<String>,
    scan: Scan,
    /// No chunk up to this one waits for a vector.
    embedded_to: i64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Counts {
    pub files: u32,
    pub chunks: u32,
    /// Chunks that have a vector.
    pub embedded: u32,
}

/// A chunk that has no vector.
pub struct Waiting {
    pub id: i64,
    pub hash: Hash,
    pub text: String,
}

impl Index {
    pub fn open(path: &Path, chunking: Chunking, model: Option<String>) -> Result<Self, Error> {
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
        let db = Connection::open(path)?;
        // It can be rebuilt, so it need not wait for the disk.
        db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -16384")?;
        match db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? {
            VERSION => {}
            0 => {
                let schema = include_str!("schema.sql");
                db.execute_batch(&format!("BEGIN; {schema} PRAGMA user_version = {VERSION}; COMMIT"))?;
            }
            _ => return Err(rusqlite::Error::InvalidQuery.into()),
        }
        db.set_prepared_statement_cache_capacity(32);
        Ok(Self { db, chunking, model, scan: Scan::default(), embedded_to: 0 })
    }

    pub fn remove(path: &Path) -> io::Result<()> {
        ["-wal", "-shm", ""].into_iter().try_for_each(|ending| {
            let mut name = path.as_os_str().to_owned();
            name.push(ending);
            fs::remove_file(name).or_else(|error| (error.kind() == io::ErrorKind::NotFound).then_some(()).ok_or(error))
        })
    }

    /// Reads every page, and fails as any use of a damaged one would.
    pub fn check(&self) -> Result<()> {
        self.db.query_row("SELECT 1 FROM pragma_integrity_check(1) WHERE integrity_check = 'ok'", [], |_| Ok(()))
    }

    /// Forgets all but the vectors.
    pub fn clear(&mut self) -> Result<()> {
        self.scan.is_current = false;
        let tx = self.db.transaction()?;
        tx.execute_batch("DELETE FROM chunks; DELETE FROM documents; INSERT INTO words (words) VALUES ('delete-all')")?;
        tx.commit()
    }

    /// Forgets the documents of `kind` that are not listed, and returns the places in `listed` of those to be read.
    pub fn compare<'a>(&mut self, kind: Kind, listed: impl Iterator<Item = &'a Listed>) -> Result<Vec<usize>> {
        let sql = "SELECT path, iif(chunking = ?, stamp, '') FROM documents WHERE is_session = ?";
        let mut known: HashMap<String, String> = self
            .db
            .prepare_cached(sql)?
            .query_map(params![self.chunking_name(), kind == Kind::Sessions], |row| row.try_into())?
            .collect::<Result<_>>()?;
        let changed = listed
            .enumerate()
            .filter(|(_, new)| known.remove(&new.path).is_none_or(|stamp| stamp.is_empty() || stamp != new.stamp));
        let changed = changed.map(|(at, _)| at).collect();
        self.forget(kind, known.keys())?;
        Ok(changed)
    }

    pub fn forget<'a>(&mut self, kind: Kind, paths: impl Iterator<Item = &'a String>) -> Result<()> {
        let tx = self.db.transaction()?;
        for path in paths {
            let key = params![kind == Kind::Sessions, path];
            let sql =
                "DELETE FROM chunks WHERE document = (SELECT id FROM documents WHERE is_session = ? AND path = ?)";
            self.scan.is_current &= tx.prepare_cached(sql)?.execute(key)? == 0;
            tx.prepare_cached("DELETE FROM documents WHERE is_session = ? AND path = ?")?.execute(key)?;
        }
        tx.commit()
    }

    /// Stores these texts, touching only the chunks that differ. Returns the new paths that there is no room for.
    pub fn put(&mut self, kind: Kind, documents: &[(Listed, String)]) -> Result<Vec<String>> {
        let (chunking, mut left_out) = (self.chunking_name(), Vec::new());
        let tx = self.db.transaction()?;
        let is_full = tx.query_row("SELECT count(*) >= ? FROM chunks", [MAX_CHUNKS], |row| row.get(0))?;
        for (Listed { path, stamp, date }, text) in documents {
            let is_session = kind == Kind::Sessions;
            let known = "SELECT 1 FROM documents WHERE is_session = ? AND path = ?";
            if is_full && !tx.prepare_cached(known)?.exists(params![is_session, path])? {
                left_out.push(path.clone());
                continue;
            }
            let sql = "INSERT INTO documents (path, is_session, stamp, chunking, day) VALUES (?1, ?2, ?3, ?4, ?5)
                ON CONFLICT DO UPDATE SET stamp = ?3, chunking = ?4, day = ?5 RETURNING id";
            let row = params![path, is_session, stamp, chunking, date.map(rank::day)];
            let document = tx.prepare_cached(sql)?.query_row(row, |row| row.get(0))?;
            self.scan.is_current &= !replace_chunks(&tx, document, chunks::split(text, self.chunking))?;
        }
        tx.commit().map(|()| left_out)
    }

    fn chunking_name(&self) -> String {
        format!("{} {}", self.chunking.tokens, self.chunking.overlap)
    }

    pub fn waiting(&mut self, limit: u32) -> Result<Vec<Waiting>> {
        let sql = "SELECT id, hash, text FROM chunks WHERE id > ?
            AND NOT EXISTS (SELECT 1 FROM vectors WHERE model = ? AND hash = chunks.hash) ORDER BY id LIMIT ?";
        let read = |row: &rusqlite::Row| Ok(Waiting { id: row.get(0)?, hash: row.get(1)?, text: row.get(2)? });
        let waiting: Vec<_> = (self.db.prepare_cached(sql)?)
            .query_map(params![self.embedded_to, self.model, limit], read)?
            .collect::<Result<_>>()?;
        if waiting.is_empty() {
            self.embedded_to = self.db.query_row("SELECT ifnull(max(id), 0) FROM chunks", [], |row| row.get(0))?;
        }
        Ok(waiting)
    }

    /// Has the chunks that got no vector offered again.
    pub fn retry_waiting(&mut self) {
        self.embedded_to = 0;
    }

    /// A chunk that comes without a vector is not offered again.
    pub fn put_vectors(&mut self, answers: &[(Waiting, Option<Vector>)]) -> Result<()> {
        self.scan.is_current = false;
        let tx = self.db.transaction()?;
        for (chunk, vector) in answers {
            let Some(vector) = vector else { continue };
            let sql = "INSERT OR REPLACE INTO vectors (model, hash, data) VALUES (?, ?, ?)";
            tx.prepare_cached(sql)?.execute(params![self.model, chunk.hash, vector.to_bytes()])?;
        }
        tx.commit()?;
        self.embedded_to = answers.last().map_or(self.embedded_to, |(chunk, _)| chunk.id);
        Ok(())
    }

    /// Drops the vectors of another size, which a server that swapped its model has left.
    pub fn expect_dimensions(&mut self, dimensions: usize) -> Result<()> {
        self.scan.catch_up(&self.db, self.model.as_deref())?;
        if self.scan.rows.iter().flat_map(|row| &row.vector).any(|vector| vector.dimensions() != dimensions) {
            let sql = "DELETE FROM vectors WHERE model = ? AND length(data) != ?";
            self.db.execute(sql, params![self.model, dimensions as u32])?;
            (self.scan, self.embedded_to) = (Scan::default(), 0);
        }
        Ok(())
    }

    pub fn prune_vectors(&mut self) -> Result<()> {
        let sql = "SELECT (SELECT count(*) FROM vectors) > (SELECT count(*) FROM chunks) + 2 * ?";
        if self.db.query_row(sql, [SPARE_VECTORS], |row| row.get(0))? {
            let sql = "DELETE FROM vectors WHERE id IN (SELECT id FROM vectors
                WHERE model IS NOT ? OR hash NOT IN (SELECT hash FROM chunks) ORDER BY id DESC LIMIT -1 OFFSET ?)";
            self.db.execute(sql, params![self.model, SPARE_VECTORS])?;
        }
        Ok(())
    }

    pub fn counts(&mut self) -> Result<Counts> {
        self.scan.catch_up(&self.db, self.model.as_deref())?;
        Ok(Counts {
            files: self.db.query_row("SELECT count(*) FROM documents", [], |row| row.get(0))?,
            chunks: self.scan.rows.len() as u32,
            embedded: self.scan.rows.iter().filter(|row| row.vector.is_some()).count() as u32,
        })
    }
}

/// Returns whether any came or went.
fn replace_chunks(db: &Connection, document: i64, chunks: Vec<chunks::Chunk>) -> Result<bool> {
    let mut old = HashMap::<Hash, Vec<i64>>::new();
    let mut known = db.prepare_cached("SELECT hash, id FROM chunks WHERE document = ?")?;
    for row in known.query_map([document], |row| row.try_into())? {
        let (hash, id): (Hash, i64) = row?;
        old.entry(hash).or_default().push(id);
    }
    let mut changed = false;
    for chunk in chunks {
        let hash: Hash = Sha256::digest(&chunk.text).into();
        if let Some(id) = old.get_mut(&hash).and_then(Vec::pop) {
            let sql = "UPDATE chunks SET first_line = ?1, last_line = ?2 WHERE id = ?3 AND first_line != ?1";
            db.prepare_cached(sql)?.execute(params![chunk.first_line, chunk.last_line, id])?;
            continue;
        }
        let sql = "INSERT INTO chunks (document, first_line, last_line, hash, text) VALUES (?, ?, ?, ?, ?)";
        let id =
            db.prepare_cached(sql)?.insert(params![document, chunk.first_line, chunk.last_line, hash, chunk.text])?;
        let sql = "INSERT INTO words (rowid, text) VALUES (?, ?)";
        db.prepare_cached(sql)?.execute(params![id, words::spaced(&chunk.text)])?;
        changed = true;
    }
    for id in old.into_values().flatten() {
        db.prepare_cached("DELETE FROM chunks WHERE id = ?")?.execute([id])?;
        changed = true;
    }
    Ok(changed)
}
