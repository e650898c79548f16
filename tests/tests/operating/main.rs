//! Logs, metrics, telemetry, backups and services, driven from outside.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod logs;
