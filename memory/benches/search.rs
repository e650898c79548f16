//! Times whole hybrid searches over generated notes. The embedder answers at once, so its own time is left out.
//! Fails if the median is 10 ms or more over 10,000 chunks, or more than ten times as much over 100,000.
//!
//! `cargo bench -p openclaw-memory [-- DIMENSIONS...]`

#![allow(clippy::unwrap_used, reason = "a failed step is a failed benchmark")]

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use fastrand::Rng;
use openclaw_memory::embed::{Embedder, Failure, Purpose};
use openclaw_memory::{Memory, Query, Root, SearchSettings, Setup};

const VOCABULARY: f64 = 50_000.0;
/// The most common words stand for those that a question's parser drops.
const STOP_WORDS: f64 = 100.0;
const QUERIES: usize = 201;
const TARGET: Duration = Duration::from_millis(10);

/// Random vectors with a common part, so that as with a real model many chunks pass the threshold.
struct Instantly(usize);

#[async_trait]
impl Embedder for Instantly {
    fn identity(&self) -> String {
        self.0.to_string()
    }

    async fn embed(&self, texts: &[&str], _: Purpose) -> Result<Vec<Vec<f32>>, Failure> {
        let vector = |text: &&str| {
            let mut hasher = DefaultHasher::new();
            text.hash(&mut hasher);
            let mut random = Rng::with_seed(hasher.finish());
            (0..self.0).map(|_| random.f32() - 0.3).collect()
        };
        Ok(texts.iter().map(vector).collect())
    }
}

/// By Zipf's law, from the rank `first` on.
fn words(random: &mut Rng, first: f64, count: usize) -> String {
    let word = |_| format!("w{} ", (first * (VOCABULARY / first).powf(random.f64())) as u32);
    (0..count).map(word).collect()
}

fn memory(folder: &Path, dimensions: usize) -> Arc<Memory> {
    let settings = SearchSettings::default();
    Memory::new(Setup {
        index: folder.join("index/index.db"),
        roots: vec![Root {
            path: folder.join("memory"),
            name: "memory".into(),
            fence: folder.into(),
            pattern: None,
            is_expected: true,
        }],
        read_file: |folder, name, _| std::fs::read_to_string(folder.join(name)).map(Some),
        transcripts: None,
        embedder: Some(Arc::new(Instantly(dimensions))),
        chunking: settings.chunking(),
        ranking: settings.ranking(),
    })
}

async fn time_search(memory: &Arc<Memory>, random: &mut Rng) -> Duration {
    let query = Query { text: format!("what is the {}?", words(random, STOP_WORDS, 5)), ..Query::default() };
    let started = Instant::now();
    let found = memory.search(query).await.unwrap();
    let time = started.elapsed();
    assert!(found.is_hybrid && found.hits.len() == 6 && found.warning.is_none(), "{found:?}");
    time
}

#[tokio::main]
async fn main() -> ExitCode {
    let mut sizes: Vec<usize> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    if sizes.is_empty() {
        // Those of the local model, and of OpenAI's and Gemini's default ones.
        sizes = vec![384, 1536, 3072];
    }
    let (folder, random) = (tempfile::tempdir().unwrap(), &mut Rng::with_seed(1));
    std::fs::create_dir(folder.path().join("memory")).unwrap();
    let (mut files, mut smaller, mut outcome) = (0, HashMap::<usize, Duration>::new(), ExitCode::SUCCESS);
    for wanted in [10_000, 100_000] {
        // Some 20 chunks each.
        while files < wanted / 20 {
            let note: String = (0..100).map(|_| words(random, 1.0, 54) + "\n\n").collect();
            std::fs::write(folder.path().join(format!("memory/{files}.md")), note).unwrap();
            files += 1;
        }
        // A file that has only just been written is read again at the next listing.
        tokio::time::sleep(Duration::from_secs(3)).await;
        for &dimensions in &sizes {
            let builder = memory(folder.path(), dimensions);
            let counts = builder.index(false).await.unwrap().counts;
            assert!(counts.chunks >= wanted && counts.embedded == counts.chunks, "{counts:?}");
            builder.close();
            drop(builder);

            let (memory, mut times) = (memory(folder.path(), dimensions), Vec::new());
            let first = time_search(&memory, random).await;
            for _ in 0..QUERIES {
                times.push(time_search(&memory, random).await);
            }
            memory.close();
            times.sort();
            let (median, slow) = (times[QUERIES / 2], times[QUERIES * 95 / 100]);
            let limit = smaller.insert(dimensions, median).map_or(TARGET, |smaller| smaller * 10);
            println!(
                "{} chunks, {dimensions} dimensions: median {median:.2?} ({} {limit:.2?}), 95th percentile {slow:.2?}, \
                 first after opening {first:.2?}",
                counts.chunks,
                if median < limit { "within" } else { "OVER" },
            );
            if median >= limit {
                outcome = ExitCode::FAILURE;
            }
        }
    }
    outcome
}
