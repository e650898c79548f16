//! Finished spans, until they are sent. A turn is a trace, and its tool calls are its children.

use std::ops::Range;
use std::sync::LazyLock;

use openclaw_backends::Usage;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::Notify;

use super::registry::Labels;
use crate::clock::Millis;
use crate::store::inbox::InboxId;

const MAX_KEPT: usize = 2048;
const BATCH: usize = 512;

/// The share of traces that is kept, and their spans.
static WAITING: Mutex<(f64, Vec<Span>)> = Mutex::new((0.0, Vec::new()));
/// Rings when a batch is worth sending ahead of its time.
pub static BATCH_IS_FULL: Notify = Notify::const_new();
/// Tells this process's ids from those of other supervisors, which count their rows alike.
pub static INSTANCE: LazyLock<String> = LazyLock::new(|| uuid::Uuid::new_v4().to_string());

pub struct Span {
    pub name: &'static str,
    pub trace: [u8; 16],
    pub id: [u8; 8],
    pub parent: Option<[u8; 8]>,
    pub time: Range<Millis>,
    pub attributes: Labels,
    pub usage: Option<Usage>,
    pub failed: bool,
}

impl Span {
    pub fn of_turn(turn: InboxId, time: Range<Millis>, attributes: Labels) -> Self {
        let (trace, id) = (id("trace", turn), id("turn", turn));
        Self { name: "openclaw.run", trace, id, parent: None, time, attributes, usage: None, failed: false }
    }

    /// A call outside any turn is a trace of its own.
    pub fn of_call(turn: Option<InboxId>, call: i64, time: Range<Millis>, attributes: Labels) -> Self {
        let within = Self::of_turn(turn.unwrap_or(-call), time, attributes);
        Self { name: "openclaw.tool.execution", id: id("call", call), parent: turn.map(|_| within.id), ..within }
    }
}

fn id<const N: usize>(kind: &str, row: i64) -> [u8; N] {
    let digest = Sha256::digest(format!("{} {kind} {row}", *INSTANCE));
    std::array::from_fn(|at| digest[at])
}

pub fn sample(rate: f64) {
    let mut waiting = WAITING.lock();
    waiting.0 = rate;
    if rate == 0.0 {
        waiting.1 = Vec::new();
    }
}

/// The trace's id decides, so a trace is kept whole or not at all.
pub fn keep(span: Span) {
    let lot = f64::from(u32::from_be_bytes(std::array::from_fn(|at| span.trace[at]))) / 2f64.powi(32);
    let (rate, spans) = &mut *WAITING.lock();
    if lot < *rate && spans.len() < MAX_KEPT {
        spans.push(span);
        if spans.len() == BATCH {
            BATCH_IS_FULL.notify_one();
        }
    }
}

pub fn take() -> Vec<Span> {
    std::mem::take(&mut WAITING.lock().1)
}

/// For the next attempt.
pub fn put_back(older: Vec<Span>) {
    let spans = &mut WAITING.lock().1;
    spans.splice(..0, older);
    spans.truncate(MAX_KEPT);
}
