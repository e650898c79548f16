//! Keeps the index true to the documents, and replaces it when it is damaged.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};

use super::Memory;
use crate::embed::Supply;
use crate::index::Index;
use crate::sources::{Walk, Watch};
use crate::{Error, Kind};

/// An editor saves in several steps, and an agent writes several notes.
const SETTLE: Duration = Duration::from_millis(1500);
/// So few are listed before each search, which then sees a note that the watcher has yet to report.
const FEW_ENTRIES: usize = 200;
const BYTES_PER_COMMIT: usize = 4 << 20;
/// Within the limits of every API.
const CHUNKS_PER_REQUEST: u32 = 16;
/// For so long after embedding has begun, a search waits for it. It goes on afterwards.
const PATIENCE: Duration = Duration::from_secs(10);
const NO_ROOM: &str = "the index is full";

/// How closely a refresh looks at the documents.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Look {
    /// Trusts the watcher about a large collection.
    Quick,
    Thorough,
    /// Reads every document again.
    Afresh,
}

#[derive(Default)]
pub(super) struct Slot {
    index: Option<Index>,
    is_closed: bool,
    /// Counts the indexes that were thrown away.
    generation: u32,
}

#[derive(Default)]
pub(super) struct Files {
    watch: Watch,
    /// The generation that was last brought up to date, and how many entries that took.
    listed: Option<(u32, usize)>,
    pub skipped: BTreeMap<String, String>,
}

impl Memory {
    /// Indexes each change as it comes, for as long as it is polled.
    pub async fn follow(self: &Arc<Self>) {
        loop {
            self.changes.signal.notified().await;
            tokio::time::sleep(SETTLE).await;
            let update = || async {
                self.refresh(Look::Quick).await?;
                self.embed_for_a_while().await
            };
            if let Err(error) = self.healing(update).await {
                tracing::warn!("{error}");
            }
        }
    }

    /// Lets go of the file, so that another `Memory` may take it. Blocks for work that is under way.
    pub fn close(&self) {
        let mut slot = self.slot.lock();
        (slot.index, slot.is_closed) = (None, true);
    }

    /// A damaged index has been removed by the time that `work` fails, so a second run builds a new one.
    pub(super) async fn healing<T, F>(&self, work: impl Fn() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        match work().await {
            Err(error) if error.is_corruption() => {}
            done => return done,
        }
        work().await
    }

    pub(super) async fn with_index<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Index) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let memory = self.clone();
        spawn_blocking(move || memory.use_index(work)).await?
    }

    fn use_index<T>(&self, work: impl FnOnce(&mut Index) -> rusqlite::Result<T>) -> Result<T, Error> {
        let (mut slot, path) = (self.slot.lock(), &self.setup.index);
        if slot.is_closed {
            return Err(Error::Closed);
        }
        let model = || self.supply.as_ref().map(|supply| supply.embedder.identity());
        let opened = slot.index.take().map_or_else(|| Index::open(path, self.setup.chunking, model()), Ok);
        let result = opened.and_then(|index| Ok(work(slot.index.insert(index))?));
        if let Some(error) = result.as_ref().err().filter(|error| error.is_corruption()) {
            tracing::warn!("{} is damaged or of another version, so it is rebuilt ({error})", path.display());
            slot.index = None;
            slot.generation += 1;
            Index::remove(path)?;
        }
        result
    }

    /// Indexes the words of what has changed.
    pub(super) async fn refresh(self: &Arc<Self>, look: Look) -> Result<(), Error> {
        let _one_at_a_time = self.refreshing.lock().await;
        let memory = self.clone();
        spawn_blocking(move || memory.refresh_files(look)).await??;

        let Some(transcripts) = &self.setup.transcripts else { return Ok(()) };
        let listed = Arc::new(transcripts.list().await.map_err(Error::Transcripts)?);
        let all = listed.clone();
        for at in self.with_index(move |index| index.compare(Kind::Sessions, all.iter())).await? {
            let document = (listed[at].clone(), transcripts.read(&listed[at]).await.map_err(Error::Transcripts)?);
            self.with_index(move |index| index.put(Kind::Sessions, &[document])).await?;
        }
        Ok(())
    }

    fn refresh_files(&self, look: Look) -> Result<(), Error> {
        let mut files = self.files.lock();
        let (has_changed, generation) = (self.changes.take(), self.slot.lock().generation);
        let is_large = files.listed.is_some_and(|(known, entries)| known == generation && entries > FEW_ENTRIES);
        if is_large && files.watch.is_complete() && !has_changed && look == Look::Quick {
            return Ok(());
        }
        if files.listed.take().is_none() && self.setup.transcripts.is_none() {
            self.use_index(|index| index.compare(Kind::Sessions, [].iter()))?;
        }
        if look == Look::Afresh {
            self.use_index(Index::clear)?;
        }
        files.watch.renew(&self.setup.roots, &self.changes);
        let mut walk = Walk::of(&self.setup.roots);
        let changed =
            self.use_index(|index| index.compare(Kind::Memory, walk.files.iter().map(|file| &file.listed)))?;

        let (mut batch, mut bytes) = (Vec::new(), 0);
        for (done, &at) in (1..).zip(&changed) {
            let file = &walk.files[at];
            match file.read(self.setup.read_file) {
                Ok(text) => {
                    bytes += text.len();
                    batch.push((file.listed.clone(), text));
                }
                Err(error) => {
                    self.use_index(|index| index.forget(Kind::Memory, [&file.listed.path].into_iter()))?;
                    walk.skipped.insert(file.listed.path.clone(), error.to_string());
                }
            }
            if bytes > BYTES_PER_COMMIT || done == changed.len() {
                let left_out = self.use_index(|index| index.put(Kind::Memory, &batch))?;
                walk.skipped.extend(left_out.into_iter().map(|path| (path, NO_ROOM.to_owned())));
                (batch, bytes) = (Vec::new(), 0);
            }
        }
        (files.listed, files.skipped) = (Some((generation, walk.entries)), walk.skipped);
        Ok(())
    }

    /// Has new chunks embedded, unless the embedder has just failed. A long backlog holds up nobody.
    pub(super) async fn embed_for_a_while(self: &Arc<Self>) -> Result<(), Error> {
        let Some(supply) = &self.supply else { return Ok(()) };
        let deadline = self.embedding_since.lock().unwrap_or_else(Instant::now) + PATIENCE;
        let turn = timeout_at(deadline, self.embedding.clone().lock_owned()).await;
        let Some(turn) = turn.ok().filter(|_| supply.resting().is_none()) else { return Ok(()) };
        let memory = self.clone();
        match timeout_at(deadline, tokio::spawn(async move { memory.embed(turn).await })).await {
            Ok(done) => done?,
            Err(_) => Ok(()),
        }
    }

    /// Gets a vector for each chunk that lacks one, until the embedder fails. That is no error: it shows in `supply`.
    pub(super) async fn embed(self: &Arc<Self>, _turn: OwnedMutexGuard<()>) -> Result<(), Error> {
        let Some(supply) = &self.supply else { return Ok(()) };
        *self.embedding_since.lock() = Some(Instant::now());
        let done = self.embed_waiting(supply).await;
        *self.embedding_since.lock() = None;
        done
    }

    async fn embed_waiting(self: &Arc<Self>, supply: &Supply) -> Result<(), Error> {
        let mut has_added = false;
        loop {
            let mut waiting = self.with_index(|index| index.waiting(CHUNKS_PER_REQUEST)).await?;
            if waiting.is_empty() {
                return if has_added { self.with_index(Index::prune_vectors).await } else { Ok(()) };
            }
            let mut seen = std::collections::HashSet::new();
            waiting.retain(|chunk| seen.insert(chunk.hash));
            let texts: Vec<_> = waiting.iter().map(|chunk| chunk.text.as_str()).collect();
            let Ok(vectors) = supply.documents(&texts).await else { return Ok(()) };
            let answers: Vec<_> = waiting.into_iter().zip(vectors).collect();
            self.with_index(move |index| index.put_vectors(&answers)).await?;
            has_added = true;
        }
    }
}
