//! Times whole hybrid searches over generated notes. The embedder answers at once, so its own time is left out.
//!
//! `cargo bench -p openclaw-memory [-- DIMENSIONS...]`

#![allow(clippy::unwrap_used, reason = "a failed step is a failed benchmark")]

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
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
        roots: vec![Root { path: folder.join("memory"), name: "memory".into(), fence: folder.into(), pattern: None }],
        read_file: |folder, name, _| std::fs::read_to_string(folder.join(name)).map(Some),
        transcripts: None,
        embedder: Some(Arc::new(Instantly(dimensions))),
        chunking: settings.chunking(),
        ranking: settings.ranking(),
    })
}

fn cpu_time() -> Duration {
    let ticks = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten().filter_map(|thread| {
        std::fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
    });
    Duration::from_nanos(ticks.sum())
}

#[tokio::main]
async fn main() {
    let mut sizes: Vec<usize> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    if sizes.is_empty() {
        sizes = vec![384, 1536];
    }
    let (folder, random) = (tempfile::tempdir().unwrap(), &mut Rng::with_seed(1));
    std::fs::create_dir(folder.path().join("memory")).unwrap();
    let mut files = 0;
    for wanted in [10_000, 100_000] {
        // Some 20 chunks each.
        while files < wanted / 20 {
            let note: String = (0..100).map(|_| words(random, 1.0, 54) + "\n\n").collect();
            std::fs::write(folder.path().join(format!("memory/{files}.md")), note).unwrap();
            files += 1;
        }
        // A file that has only just been written is read again by each search.
        tokio::time::sleep(Duration::from_secs(3)).await;
        for &dimensions in &sizes {
            let (memory, started) = (memory(folder.path(), dimensions), Instant::now());
            let counts = memory.index(false).await.unwrap().counts;
            assert!(counts.chunks >= wanted && counts.embedded == counts.chunks, "{counts:?}");
            let (indexing, mut times, before) = (started.elapsed(), Vec::new(), cpu_time());
            for _ in 0..QUERIES {
                let query =
                    Query { text: format!("what is the {}?", words(random, STOP_WORDS, 5)), ..Query::default() };
                let started = Instant::now();
                let found = memory.search(query).await.unwrap();
                times.push(started.elapsed());
                assert!(found.is_hybrid && found.hits.len() == 6 && found.warning.is_none(), "{found:?}");
            }
            times.sort();
            println!(
                "{} chunks, {dimensions} dimensions: median {:.2?}, 95th percentile {:.2?}, mean CPU {:.2?} (indexed in {indexing:.1?})",
                counts.chunks,
                times[QUERIES / 2],
                times[QUERIES * 95 / 100],
                cpu_time().saturating_sub(before) / QUERIES as u32,
            );
            memory.close();
        }
    }
}
