//! The values of the metrics, by their labels.

use std::collections::BTreeMap;

use parking_lot::{Mutex, MutexGuard};

use super::catalogue::{BUCKETS, DROPPED, Kind, Metric};
use crate::redact;

/// A model can make up the names of tools.
const MAX_SERIES: usize = 500;
const MAX_LABEL_CHARS: usize = 120;

static COUNTED: Mutex<Readings> = Mutex::new(Readings(BTreeMap::new()));

pub type Labels = Vec<(&'static str, String)>;

#[derive(Clone)]
pub struct Readings(pub BTreeMap<&'static Metric, BTreeMap<Labels, Series>>);

#[derive(Clone, Default)]
pub struct Series {
    pub sum: f64,
    /// Of durations: how many fell into each bucket, and how many beyond the last.
    pub counts: [u64; BUCKETS.len() + 1],
}

/// All that has been counted since the start.
pub fn counted() -> MutexGuard<'static, Readings> {
    COUNTED.lock()
}

pub fn labels(pairs: &[(&'static str, &str)]) -> Labels {
    pairs.iter().map(|(name, value)| (*name, redact::text(value).chars().take(MAX_LABEL_CHARS).collect())).collect()
}

impl Readings {
    pub fn add(&mut self, metric: &'static Metric, labels: &Labels, value: f64) {
        let all = self.0.entry(metric).or_default();
        if metric.kind != Kind::Gauge && all.len() >= MAX_SERIES && !all.contains_key(labels) {
            return self.add(DROPPED, &Labels::new(), 1.0);
        }
        let series = all.entry(labels.clone()).or_default();
        series.sum += value;
        series.counts[BUCKETS.partition_point(|bound| *bound < value)] += 1;
    }
}
