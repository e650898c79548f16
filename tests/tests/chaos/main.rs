//! Work under faults, judged by one checker that reads what the outside saw. `docs/faults.md` has the method.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod checker;
mod crash_points;
mod daemon;
mod disk;
mod evidence;
mod link;
mod people;
mod sabotage;
mod storm;
mod work;
mod world;

/// A variable that `tests/isolate` lets through.
fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} cannot be {text:?}")))
}
