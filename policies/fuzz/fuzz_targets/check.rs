//! Any text gets a verdict without a panic or a hang, and the verdict keeps its promises. Nothing is run.

#![no_main]

use std::path::{Path, PathBuf};

use libfuzzer_sys::fuzz_target;
use openclaw_policies::{ApprovalsFile, CommandPolicy, Decision, Resolver};
use serde_json::{from_value, json};

/// Every program is in `/usr/bin`, and there are no links.
struct Flat;

impl Resolver for Flat {
    fn find_program(&self, name: &str) -> Option<PathBuf> {
        Some(Path::new("/usr/bin").join(name))
    }

    fn canonical(&self, path: &Path) -> Option<PathBuf> {
        Some(path.components().collect())
    }

    fn is_agent_writable(&self, path: &Path) -> bool {
        path.starts_with("/work")
    }
}

fuzz_target!(|command: &str| {
    let check = |command: &str, file: &ApprovalsFile| {
        let exec = from_value(json!({ "deny": ["git push --force"] })).unwrap();
        CommandPolicy::new(&exec, None, file, "main", Path::new("/home")).check(command, Path::new("/work"), &Flat)
    };
    let mut file = ApprovalsFile::default();
    let verdict = check(command, &file);
    if verdict.decision == Decision::Allow {
        assert_ne!(check(&format!("{command}\nunlisted"), &file).decision, Decision::Allow, "the next line was lost");
    }
    if !verdict.grants.is_empty() {
        verdict.grants.iter().for_each(|grant| _ = file.add("main", grant, "id", 0));
        assert_eq!(check(command, &file).decision, Decision::Allow, "the grants do not cover the command");
    }
});
