//! A command that runs by itself, and can be watched and ended by whoever holds its handle.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::run::{MAX_OUTPUT_BYTES, Watcher};
use super::{Plan, RunOutput};
use crate::Cell;
use crate::text::Ends;

/// What is known of a run. An `offset` counts the bytes of output so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "camelCase")]
pub enum RunState {
    /// With the output after the offset that was asked for.
    Running {
        output: String,
        offset: u64,
    },
    Ended {
        result: RunOutput,
        offset: u64,
    },
    /// It did not start.
    Failed {
        message: String,
    },
    /// It may have started, and nothing more is known.
    Unknown,
    /// It was never begun.
    Absent,
}

#[derive(Clone)]
pub struct Job {
    seen: Arc<watch::Sender<Seen>>,
    stop: CancellationToken,
}

struct Seen {
    output: Ends,
    end: Option<RunState>,
}

impl Default for Job {
    fn default() -> Self {
        let seen = Seen { output: Ends::new(MAX_OUTPUT_BYTES), end: None };
        Self { seen: Arc::new(watch::Sender::new(seen)), stop: CancellationToken::new() }
    }
}

impl Job {
    /// Runs `plan` as this job. If the future is dropped, the tree ends.
    pub async fn run(&self, cell: &Cell, plan: &Plan) -> RunState {
        let output = |bytes: &[u8]| self.seen.send_modify(|seen| seen.output.push(bytes));
        let result = cell.run_watched(plan, &Watcher { output: &output, stop: &self.stop }).await;
        let offset = self.seen.borrow().output.total();
        self.end(match result {
            Ok(result) => RunState::Ended { result, offset },
            Err(error) => RunState::Failed { message: error.to_string() },
        })
    }

    pub(crate) fn end(&self, state: RunState) -> RunState {
        self.seen.send_modify(|seen| seen.end = Some(state.clone()));
        state
    }

    /// Ends the tree, SIGTERM first.
    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// Waits at most `patience` for the end. Gives the output after `offset`, or none without one.
    pub async fn state(&self, offset: Option<u64>, patience: Duration) -> RunState {
        let _ = tokio::time::timeout(patience, self.until(|seen| seen.end.is_some())).await;
        let seen = self.seen.borrow();
        seen.end.clone().unwrap_or_else(|| {
            let (output, offset) = seen.output.since(offset.unwrap_or(u64::MAX));
            RunState::Running { output, offset }
        })
    }

    /// Waits for output after `offset`, and returns it with the next offset. `None` once there will be no more.
    pub(crate) async fn output_after(&self, offset: u64) -> Option<(String, u64)> {
        self.until(|seen| seen.end.is_some() || !seen.output.since(offset).0.is_empty()).await;
        Some(self.seen.borrow().output.since(offset)).filter(|(text, _)| !text.is_empty())
    }

    async fn until(&self, holds: impl FnMut(&Seen) -> bool) {
        // This fails only without a sender, and we are one.
        let _ = self.seen.subscribe().wait_for(holds).await;
    }
}
