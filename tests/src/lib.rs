//! What the black-box suites share: a scratch machine, the supervisor on it, a scripted model and a client.
//!
//! Nothing here knows the supervisor's insides. Run the suites with `tests/run`.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod client;
mod macros;
mod model;
pub mod nodes;
pub mod openclaw;
pub mod peers;
pub mod platforms;
pub mod processes;
pub mod raw;
mod scene;
pub mod stage;

use std::time::Duration;

pub use client::{Operator, TOKEN, connect_request};
pub use model::Model;
pub use scene::{Backend, Ran, Scene, Supervisor, merge};

/// Longer than anything should take on a badly overloaded machine. It only turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `probe` has a value.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let polling = async {
        loop {
            if let Some(value) = probe().await {
                return value;
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    };
    in_time(what, polling).await
}

pub async fn in_time<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("timed out waiting for {what}"))
}

/// Asserts that the text of `whole` holds `part`, and shows `whole` if it does not.
#[track_caller]
pub fn assert_has(whole: impl ToString, part: &str) {
    let whole = whole.to_string();
    assert!(whole.contains(part), "expected {part:?} in:\n{whole}");
}

#[track_caller]
pub fn assert_lacks(whole: impl ToString, part: &str) {
    let whole = whole.to_string();
    assert!(!whole.contains(part), "did not expect {part:?} in:\n{whole}");
}
