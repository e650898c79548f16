//! Gives `--version` the commit, as `OPENCLAW_BUILD`.

use std::env;
use std::path::Path;
use std::process::Command;

pub fn announce() {
    println!("cargo::rerun-if-env-changed=OPENCLAW_COMMIT");
    // A debug build looks again only when its own source changes, or every commit would rebuild it.
    let mut watched = vec!["src".to_owned(), "page".to_owned()];
    if env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        let branch = git(&["symbolic-ref", "--quiet", "HEAD"]).unwrap_or_else(|| "HEAD".to_owned());
        let files = ["HEAD", "logs/HEAD", "packed-refs", "reftable", &branch];
        watched.extend(files.iter().filter_map(|file| git(&["rev-parse", "--git-path", file])));
    }
    // Cargo takes a missing path for a changed one.
    for path in watched.iter().filter(|path| Path::new(path).exists()) {
        println!("cargo::rerun-if-changed={path}");
    }

    let given = env::var("OPENCLAW_COMMIT").ok().filter(|commit| !commit.is_empty());
    let commit = given.or_else(|| git(&["rev-parse", "HEAD"])).or_else(cargo_checkout);
    let commit: String = commit.as_deref().unwrap_or("unknown").chars().take(12).collect();
    println!("cargo::rustc-env=OPENCLAW_BUILD={} ({commit})", env!("CARGO_PKG_VERSION"));
}

/// A copy of the source that lies inside some other repository has no commit.
fn git(arguments: &[&str]) -> Option<String> {
    Path::new("../.git").exists().then_some(())?;
    let output = Command::new("git").args(arguments).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
}

/// `cargo install --git` needs no git program, and names its checkout after the commit.
fn cargo_checkout() -> Option<String> {
    let root = Path::new("..").canonicalize().ok().filter(|root| root.join(".cargo-ok").exists())?;
    Some(root.file_name()?.to_str()?.to_owned())
}
