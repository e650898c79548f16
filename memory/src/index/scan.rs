//! What a search needs of every chunk, kept in memory.

use rusqlite::{Connection, OptionalExtension, Result, params};

use super::Vector;

#[derive(Default)]
pub struct Scan {
    /// In order of id.
    pub rows: Vec<Row>,
    pub is_current: bool,
}

pub struct Row {
    pub id: i64,
    pub is_session: bool,
    pub day: Option<i32>,
    pub vector: Option<Vector>,
}

impl Scan {
    /// Reads only the chunks that are new, or had no vector.
    pub fn catch_up(&mut self, db: &Connection, model: Option<&str>) -> Result<()> {
        if self.is_current {
            return Ok(());
        }
        let mut all = db.prepare_cached("SELECT id, is_session, day FROM documents")?;
        let mut chunks = db.prepare_cached("SELECT id, hash FROM chunks WHERE document = ?")?;
        let mut vector = db.prepare_cached("SELECT data FROM vectors WHERE model = ? AND hash = ?")?;
        let (mut documents, mut rows) = (all.query([])?, Vec::with_capacity(self.rows.len()));
        while let Some(document) = documents.next()? {
            let (document, is_session, day): (i64, bool, Option<i32>) = document.try_into()?;
            let mut found = chunks.query([document])?;
            while let Some(chunk) = found.next()? {
                let id = chunk.get(0)?;
                let mut row = Row { id, is_session, day, vector: None };
                row.vector = self.place(id).and_then(|at| self.rows[at].vector.take());
                if row.vector.is_none() && model.is_some() {
                    let read = |stored: &rusqlite::Row| Ok(Vector::from_bytes(stored.get_ref(0)?.as_blob()?));
                    row.vector =
                        vector.query_row(params![model, chunk.get_ref(1)?.as_blob()?], read).optional()?.flatten();
                }
                rows.push(row);
            }
        }
        rows.sort_unstable_by_key(|row| row.id);
        (self.rows, self.is_current) = (rows, true);
        Ok(())
    }

    pub fn place(&self, id: i64) -> Option<usize> {
        self.rows.binary_search_by_key(&id, |row| row.id).ok()
    }
}
