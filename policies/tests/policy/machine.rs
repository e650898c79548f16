//! A Debian-like machine on which the agent can write `/work` and `/tmp`.

use std::path::{Component, Path, PathBuf};

use openclaw_policies::{ApprovalsFile, CommandPolicy, Resolver, Verdict};
use serde_json::{Value, json};

pub const CWD: &str = "/work/app";
pub const HOME: &str = "/home/user";

const LINKS: &[(&str, &str)] = &[
    ("/bin", "/usr/bin"),
    ("/usr/bin/awk", "/usr/bin/mawk"),
    ("/usr/bin/sh", "/usr/bin/dash"),
    ("/usr/bin/python3", "/usr/bin/python3.11"),
    ("/usr/local/bin/planted", "/work/app/tool"),
    ("/work/app/cat", "/usr/bin/bash"),
    ("/work/app/list", "/usr/bin/ls"),
    ("/work/app/g", "/usr/bin/git"),
    ("/work/app/system", "/usr/bin"),
    ("/work/app/keys", "/home/user/.ssh"),
    ("/work/app/hooks", "/work/app/.git/hooks"),
    ("/work/app/deep", "/work/app/a/b/c"),
    ("/work/app/loop", "/work/app/loop"),
    ("/work/app/.claude", "/work/app/shared-settings"),
    ("/srv/current", "/work/app"),
];

pub struct Machine;

impl Resolver for Machine {
    fn find_program(&self, name: &str) -> Option<PathBuf> {
        let folder = match name {
            "missing" | "fd" => return None,
            "tac" | "pytest" => "/work/app/.venv/bin",
            "planted" | "rev" => "/usr/local/bin",
            "mine" => "/home/user/bin",
            _ => "/usr/bin",
        };
        Some(Path::new(folder).join(name))
    }

    fn canonical(&self, path: &Path) -> Option<PathBuf> {
        assert!(path.is_absolute(), "{path:?} is relative");
        let mut real = PathBuf::new();
        for component in path.components() {
            if component == Component::ParentDir {
                real.pop();
                continue;
            }
            real.push(component);
            match LINKS.iter().find(|(link, _)| real.as_os_str() == *link) {
                Some((link, target)) if link == target => return None,
                Some((_, target)) => real = target.into(),
                None => {}
            }
        }
        Some(real)
    }

    fn is_agent_writable(&self, path: &Path) -> bool {
        path.starts_with("/work") || path.starts_with("/tmp")
    }
}

pub fn approvals(allowlist: Value) -> ApprovalsFile {
    serde_json::from_value(json!({ "version": 1, "agents": { "main": { "allowlist": allowlist } } })).unwrap()
}

pub fn policy(exec: Value, approvals: &ApprovalsFile) -> CommandPolicy {
    CommandPolicy::new(&serde_json::from_value(exec).unwrap(), None, approvals, "main", Path::new(HOME))
}

pub fn check(policy: &CommandPolicy, command: &str) -> Verdict {
    policy.check(command, Path::new(CWD), &Machine)
}
