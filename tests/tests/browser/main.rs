//! The `browser` tool on real Chromium, against pages that the tests serve.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod driver;
mod faults;
mod form;
#[cfg(target_os = "linux")]
mod node;
mod pages;
mod site;
#[cfg(target_os = "linux")]
mod traffic;
