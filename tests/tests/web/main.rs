//! `web_fetch` against pages that the tests serve, and `web_search` against a fake of each provider.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod fetch;
mod providers;
mod search;
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "a test for Linux alone reads the port"))]
#[path = "../browser/site.rs"]
mod site;
