//! An embedder with deadlines, retries, a rest after a failure, and a memory for recent questions.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::{Embedder, Failure, Purpose};
use crate::index::Vector;

const QUERY_DEADLINE: Duration = Duration::from_secs(45);
/// The first batch of a local model may have to fetch it.
const BATCH_DEADLINE: Duration = Duration::from_secs(30 * 60);
const RETRIES: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// After a failure, searches do without the embedder for this long.
const REST: Duration = Duration::from_secs(30);
/// A refused text that is longer may just be too long for the model.
const SHORT_BYTES: usize = 600;
const KEPT_QUERIES: usize = 128;

pub struct Supply {
    pub embedder: Arc<dyn Embedder>,
    failure: Mutex<Option<(Instant, Failure)>>,
    queries: Mutex<VecDeque<(String, Vector)>>,
}

impl Supply {
    pub fn new(embedder: Arc<dyn Embedder>) -> Self {
        Self { embedder, failure: Mutex::default(), queries: Mutex::default() }
    }

    /// Why the latest call failed, if it did.
    pub fn failure(&self) -> Option<Failure> {
        self.failure.lock().clone().map(|(_, failure)| failure)
    }

    pub fn forget_failure(&self) {
        *self.failure.lock() = None;
    }

    pub fn resting(&self) -> Option<Failure> {
        self.failure.lock().clone().filter(|(at, _)| at.elapsed() < REST).map(|(_, failure)| failure)
    }

    pub async fn query(&self, text: &str) -> Result<Vector, Failure> {
        if let Some((_, vector)) = self.queries.lock().iter().find(|(known, _)| known == text) {
            return Ok(vector.clone());
        }
        self.resting().map_or(Ok(()), Err)?;
        let vector = self.probe(text).await?;
        let mut queries = self.queries.lock();
        queries.push_front((text.to_owned(), vector.clone()));
        queries.truncate(KEPT_QUERIES);
        Ok(vector)
    }

    /// Asks even an embedder that has just failed.
    pub async fn probe(&self, text: &str) -> Result<Vector, Failure> {
        let vectors = self.call(&[text], Purpose::Query, QUERY_DEADLINE).await;
        self.note(vectors.map(|mut vectors| vectors.remove(0)))
    }

    /// `None` for a text that the embedder will not take, so that one such does not hold up all others.
    pub async fn documents(&self, texts: &[&str]) -> Result<Vec<Option<Vector>>, Failure> {
        let each = async {
            match self.persist(texts).await {
                Err(Failure::Rejected(_)) => self.persist(&["hello"]).await?,
                whole => return Ok(whole?.into_iter().map(Some).collect()),
            };
            let mut vectors = Vec::new();
            for text in texts {
                vectors.push(self.alone(text).await?);
            }
            Ok(vectors)
        };
        self.note(each.await)
    }

    /// The vector of `text`, or of as much of its start as the embedder takes.
    async fn alone(&self, mut text: &str) -> Result<Option<Vector>, Failure> {
        loop {
            match self.persist(&[text]).await {
                Err(Failure::Rejected(_)) if text.len() > SHORT_BYTES => {
                    text = &text[..text.floor_char_boundary(text.len() * 2 / 3)];
                }
                Err(Failure::Rejected(_)) => return Ok(None),
                one => return Ok(one?.pop()),
            }
        }
    }

    async fn persist(&self, texts: &[&str]) -> Result<Vec<Vector>, Failure> {
        let mut attempt = 0;
        loop {
            match self.call(texts, Purpose::Document, BATCH_DEADLINE).await {
                Err(Failure::Busy(_, wait)) if attempt < RETRIES && wait.is_none_or(|wait| wait <= LONGEST_WAIT) => {
                    sleep(wait.unwrap_or(Duration::from_millis(500 << attempt))).await;
                    attempt += 1;
                }
                done => return done,
            }
        }
    }

    async fn call(&self, texts: &[&str], purpose: Purpose, deadline: Duration) -> Result<Vec<Vector>, Failure> {
        let late = |_| Failure::Other(format!("the embedder gave no answer in {} s", deadline.as_secs()));
        let answer = timeout(deadline, self.embedder.embed(texts, purpose)).await.map_err(late)??;
        let vectors: Option<Vec<_>> = answer.iter().map(|values| Vector::new(values)).collect();
        vectors
            .filter(|vectors| vectors.len() == texts.len())
            .ok_or_else(|| Failure::Rejected("the embedder did not give one usable vector for each text".into()))
    }

    fn note<T>(&self, result: Result<T, Failure>) -> Result<T, Failure> {
        let now = result.as_ref().err().map(|failure| (Instant::now(), failure.clone()));
        let before = std::mem::replace(&mut *self.failure.lock(), now);
        if let (None, Err(failure)) = (before, &result) {
            tracing::warn!("memory search uses keywords alone for now: {failure}");
        }
        result
    }
}
