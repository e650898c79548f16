//! Memory, through the command line, the gateway and the agents' tools.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

#[macro_use]
extern crate openclaw_tests;

mod agents;
mod embedders;
mod index;
mod local;
mod server;

use openclaw_tests::{Operator, Scene};
use serde_json::{Value, json};

fn note(scene: &Scene, name: &str, text: impl AsRef<[u8]>) {
    scene.write(scene.workspace.join(name), text);
}

async fn search(operator: &mut Operator, query: &str) -> Value {
    operator.call("memory.search", json!({"query": query})).await
}

/// Of the results, best first.
async fn paths(operator: &mut Operator, query: &str) -> Vec<String> {
    let found = search(operator, query).await;
    found["results"].as_array().unwrap().iter().map(|hit| hit["path"].as_str().unwrap().to_owned()).collect()
}

/// Lines of made-up words, the same for each seed.
fn filler(seed: u64, lines: usize) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut word = || (0..6).map(|_| random.lowercase()).collect::<String>();
    (0..lines).map(|_| (0..10).map(|_| word()).collect::<Vec<_>>().join(" ")).collect()
}
