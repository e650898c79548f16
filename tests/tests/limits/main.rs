//! Each limit at its default: the last size that passes, the first that does not, and one far beyond.
//!
//! Every wait ends after `PATIENCE`, and every test ends by checking the supervisor's peak memory.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod children;
mod clients;
mod messages;
mod offline;

use openclaw_tests::Supervisor;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// For a debug build. The floods in these tests are larger, so a supervisor that kept one would fail.
const MEMORY_CAP: usize = 400 * MIB;

/// It takes a new client and runs a turn, and it has never been over the cap.
async fn assert_unharmed(supervisor: &Supervisor) {
    assert_eq!(supervisor.operator().await.ask_in("afterwards", "still here").await, "ECHO: still here");
    let peak = peak_memory(supervisor.id);
    assert!(peak < MEMORY_CAP, "the supervisor has held {} MiB", peak / MIB);
}

/// In bytes. A Mac tells only what is resident now.
fn peak_memory(process: u32) -> usize {
    let kib = if cfg!(target_os = "linux") {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
        status.split_once("VmHWM:").unwrap().1.to_owned()
    } else {
        let ps = std::process::Command::new("ps").args(["-o", "rss=", "-p", &process.to_string()]).output();
        String::from_utf8(ps.unwrap().stdout).unwrap()
    };
    kib.split_whitespace().next().unwrap().parse::<usize>().unwrap() * KIB
}

/// `text`, with spaces after it up to `bytes`.
fn padded(text: impl ToString, bytes: usize) -> String {
    let text = text.to_string();
    let spaces = " ".repeat(bytes - text.len());
    text + &spaces
}
