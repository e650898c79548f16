//! What a search needs of every chunk, kept in memory.

use rusqlite::{Connection, OptionalExtension, Result, params};

use super::Vector;

/// A smaller scan is not worth a thread.
const ROWS_A_THREAD: usize = 16_384;
const MAX_THREADS: usize = 4;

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

    /// Each row's cosine with `question`, and the result of `meanwhile`. Other threads scan a large index while that runs.
    pub fn cosines_while<T>(&self, question: Option<&Vector>, meanwhile: impl FnOnce() -> T) -> (Vec<Option<f32>>, T) {
        let mut cosines = vec![None; self.rows.len()];
        let Some(cosine) = question.map(Vector::cosine) else { return (cosines, meanwhile()) };
        let fill = |rows: &[Row], cosines: &mut [Option<f32>]| {
            rows.iter().zip(cosines).for_each(|(row, slot)| *slot = row.vector.as_ref().map(&cosine));
        };
        let result = std::thread::scope(|scope| {
            match (self.rows.len() / ROWS_A_THREAD).min(MAX_THREADS) {
                0 => fill(&self.rows, &mut cosines),
                threads => {
                    let share = self.rows.len().div_ceil(threads);
                    for (rows, cosines) in self.rows.chunks(share).zip(cosines.chunks_mut(share)) {
                        scope.spawn(move || fill(rows, cosines));
                    }
                }
            }
            meanwhile()
        });
        (cosines, result)
    }

    pub fn place(&self, id: i64) -> Option<usize> {
        self.rows.binary_search_by_key(&id, |row| row.id).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_give_each_row_its_own_cosine() {
        let vector = |id: i64| Vector::new(&[(id % 7) as f32, (id % 5) as f32]);
        let row = |id| Row { id, is_session: false, day: None, vector: vector(id) };
        let scan = Scan { rows: (0..3 * ROWS_A_THREAD as i64 + 1).map(row).collect(), is_current: true };
        let question = vector(3).unwrap();
        let expected: Vec<_> = scan.rows.iter().map(|row| row.vector.as_ref().map(question.cosine())).collect();
        assert_eq!(scan.cosines_while(Some(&question), || "ran"), (expected, "ran"));
    }
}
