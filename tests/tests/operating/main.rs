//! Logs, metrics, telemetry, backups and services, driven from outside.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod backups;
mod logs;
mod metrics;
mod services;
mod telemetry;
mod units;

use std::path::PathBuf;

fn server(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("servers").join(name)
}
