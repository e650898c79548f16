//! One collection of documents with its index: searching it, and reading from it.

mod upkeep;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::task::spawn_blocking;
use tokio::time::Instant;
use upkeep::{Files, Look, Slot};

use crate::embed::{Embedder, Supply};
use crate::index::{Index, Question, Vector};
use crate::sources::{Changes, Walk};
use crate::{Chunking, Counts, Error, Hit, Kind, Ranking, ReadFile, Root, Transcripts};

const MAX_RESULTS: usize = 50;
const MAX_QUERY_CHARS: usize = 2000;

pub struct Setup {
    /// The SQLite file. Nothing else may write to it.
    pub index: PathBuf,
    pub roots: Vec<Root>,
    pub read_file: ReadFile,
    pub transcripts: Option<Arc<dyn Transcripts>>,
    pub embedder: Option<Arc<dyn Embedder>>,
    pub chunking: Chunking,
    pub ranking: Ranking,
}

pub struct Memory {
    setup: Setup,
    supply: Option<Supply>,
    slot: Mutex<Slot>,
    files: Mutex<Files>,
    changes: Arc<Changes>,
    /// Held while documents are read, and while chunks are embedded.
    refreshing: tokio::sync::Mutex<()>,
    embedding: Arc<tokio::sync::Mutex<()>>,
    embedding_since: Mutex<Option<Instant>>,
}

#[derive(Clone, Debug, Default)]
pub struct Query {
    pub text: String,
    pub max_results: Option<usize>,
    pub min_score: Option<f32>,
    pub kind: Option<Kind>,
}

#[derive(Debug)]
pub struct Found {
    pub hits: Vec<Hit>,
    /// Whether vectors had a part in it.
    pub is_hybrid: bool,
    /// Why the search saw less than it should.
    pub warning: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Status {
    #[serde(flatten)]
    pub counts: Counts,
    /// Paths that are left out, each with the reason.
    pub skipped: BTreeMap<String, String>,
    /// How the embedder failed last time.
    pub warning: Option<String>,
}

impl Memory {
    /// Touches nothing until it is used.
    pub fn new(setup: Setup) -> Arc<Self> {
        Arc::new(Self {
            supply: setup.embedder.clone().map(Supply::new),
            setup,
            slot: Mutex::default(),
            files: Mutex::default(),
            changes: Arc::default(),
            refreshing: Default::default(),
            embedding: Arc::default(),
            embedding_since: Mutex::default(),
        })
    }

    pub async fn search(self: &Arc<Self>, query: Query) -> Result<Found, Error> {
        self.healing(|| self.search_once(query.clone())).await
    }

    async fn search_once(self: &Arc<Self>, query: Query) -> Result<Found, Error> {
        self.refresh(Look::Quick).await?;
        let text: String = query.text.trim().chars().take(MAX_QUERY_CHARS).collect();
        let (mut vector, mut warning) = (None, None);
        if let Some(supply) = self.supply.as_ref().filter(|_| !text.is_empty()) {
            self.embed_for_a_while().await?;
            match self.embed_query(supply, &text).await? {
                Ok(embedded) => vector = Some(embedded),
                Err(why) => warning = Some(format!("Only keywords were searched: {why}")),
            }
        }
        let mut ranking = self.setup.ranking;
        ranking.max_results = query.max_results.unwrap_or(ranking.max_results).clamp(1, MAX_RESULTS);
        ranking.min_score = query.min_score.or(ranking.min_score);
        let question = Question { text, vector, kind: query.kind, ranking, today: chrono::Local::now().date_naive() };
        let is_hybrid = question.vector.is_some();
        let (hits, Counts { chunks, embedded, .. }) = self
            .with_index(move |index| {
                question.vector.iter().try_for_each(|vector| index.expect_dimensions(vector.dimensions()))?;
                Ok((index.search(&question)?, index.counts()?))
            })
            .await?;
        if is_hybrid && embedded < chunks {
            warning = Some(format!(
                "{} of {chunks} chunks have no vector yet, and match by keywords only",
                chunks - embedded
            ));
        }
        Ok(Found { hits, is_hybrid, warning })
    }

    /// Or why there is no vector for it.
    async fn embed_query(self: &Arc<Self>, supply: &Supply, text: &str) -> Result<Result<Vector, String>, Error> {
        // The embedder is fetching its model, or hangs, and there is nothing to compare its answer with.
        let is_busy = self.embedding_since.lock().is_some();
        if is_busy && self.with_index(Index::counts).await?.embedded == 0 {
            return Ok(Err("the embedder has yet to give its first vectors".to_owned()));
        }
        Ok(supply.query(text).await.map_err(|failure| failure.to_string()))
    }

    /// The text of a document that a search could return.
    pub async fn read(self: &Arc<Self>, path: &str) -> Result<String, Error> {
        let (memory, name) = (self.clone(), path.to_owned());
        let file = spawn_blocking(move || {
            let mut walk = Walk::of(&memory.setup.roots);
            let file = walk.files.iter().find(|file| file.listed.path == name);
            let skipped = walk.skipped.remove(&name).map(|why| Err(std::io::Error::other(why)));
            file.map(|file| file.read(memory.setup.read_file)).or(skipped)
        });
        if let Some(text) = file.await? {
            return text.map_err(|error| Error::Unreadable(path.to_owned(), error));
        }
        if let Some(transcripts) = &self.setup.transcripts
            && let Some(listed) =
                transcripts.list().await.map_err(Error::Transcripts)?.iter().find(|it| it.path == path)
        {
            return transcripts.read(listed).await.map_err(Error::Transcripts);
        }
        Err(Error::Unknown(path.to_owned()))
    }

    /// Brings the keyword index up to date, and calls the embedder only to `probe` it.
    pub async fn status(self: &Arc<Self>, probe: bool) -> Result<Status, Error> {
        if let Some(supply) = self.supply.as_ref().filter(|_| probe) {
            let _ = supply.probe("hello").await;
        }
        let counts = self.healing(|| async {
            self.refresh(Look::Thorough).await?;
            self.with_index(Index::counts).await
        });
        let counts = counts.await?;
        let memory = self.clone();
        Ok(Status {
            counts,
            skipped: spawn_blocking(move || memory.files.lock().skipped.clone()).await?,
            warning: self.supply.as_ref().and_then(Supply::failure).map(|failure| failure.to_string()),
        })
    }

    /// Checks the index and completes it, vectors and all. `afresh` reads every document again.
    pub async fn index(self: &Arc<Self>, afresh: bool) -> Result<Status, Error> {
        let complete = || async {
            self.with_index(|index| index.check()).await?;
            self.refresh(if afresh { Look::Afresh } else { Look::Thorough }).await?;
            let turn = self.embedding.clone().lock_owned().await;
            self.supply.iter().for_each(Supply::forget_failure);
            self.with_index(|index| {
                index.retry_waiting();
                Ok(())
            })
            .await?;
            self.embed(turn).await
        };
        self.healing(complete).await?;
        self.status(false).await
    }
}
