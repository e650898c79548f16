//! The pinned real programs, and the binaries under test.

use std::io::Write;
use std::path::PathBuf;

pub fn folder() -> PathBuf {
    std::env::var_os("TEST_PEERS").expect("run the suites with tests/run, which isolates them").into()
}

/// A program from the pinned npm packages. Without it a test is skipped by name, or in CI fails.
pub fn program(name: &str) -> Option<PathBuf> {
    installed(name, folder().join("node_modules/.bin").join(name))
}

pub fn installed(name: &str, path: PathBuf) -> Option<PathBuf> {
    if path.exists() {
        return Some(path);
    }
    assert!(std::env::var("CI").unwrap_or_default().is_empty(), "{name} is not installed");
    // Straight to the stream, since the test harness hides what a passing test prints.
    let _ = writeln!(
        std::io::stderr(),
        "SKIPPED {}: {name} is not installed",
        std::thread::current().name().unwrap_or("a test")
    );
    None
}

/// Built beside the running test.
pub fn supervisor() -> PathBuf {
    let path = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("openclaw-supervisor");
    assert!(path.exists(), "build {} first, as tests/run does", path.display());
    path
}

pub fn chromium() -> Option<PathBuf> {
    let usual =
        ["/usr/bin/chromium", "/usr/bin/google-chrome", "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"];
    installed("chromium", usual.map(PathBuf::from).into_iter().find(|path| path.exists()).unwrap_or_default())
}
