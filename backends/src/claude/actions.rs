//! What each of claude's own tools would do.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::Action;
use crate::json::Fields;

pub(crate) fn action(tool: &str, input: &Value, cwd: &Path) -> Action {
    known(tool, input, cwd).unwrap_or(Action::Unknown)
}

fn known(tool: &str, input: &Value, cwd: &Path) -> Option<Action> {
    let path = |key: &str| absolute(input[key].as_str()?, cwd);
    let folder = || if input.text("path").is_empty() { Some(cwd.to_owned()) } else { path("path") };
    Some(match tool {
        "Bash" => Action::Exec { command: input["command"].as_str()?.to_owned(), cwd: cwd.to_owned() },
        "Read" => Action::Read { paths: vec![path("file_path")?] },
        "Grep" => Action::Read { paths: vec![folder()?] },
        "Glob" => Action::Read { paths: vec![glob_root(input.text("pattern"), &folder()?)?] },
        "Write" => Action::write(vec![path("file_path")?], input.text("content")),
        "NotebookEdit" => Action::write(vec![path("notebook_path")?], input.text("new_source")),
        "Edit" => {
            let marked = |mark, key| input.text(key).lines().map(move |line| format!("{mark}{line}\n"));
            let diff: String = marked('-', "old_string").chain(marked('+', "new_string")).collect();
            Action::write(vec![path("file_path")?], &diff)
        }
        "WebFetch" => Action::Fetch { url: input["url"].as_str()?.to_owned() },
        "WebSearch" => Action::Search,
        // An isolated sub-agent makes a git worktree, or runs on another machine.
        "Agent" | "Task" if input["isolation"].is_null() => Action::Plan,
        "TaskCreate" | "TaskGet" | "TaskList" | "TaskUpdate" => Action::Plan,
        _ => return None,
    })
}

/// claude trims a path and expands `~`, so such a one is not the file that it seems to name.
fn absolute(path: &str, cwd: &Path) -> Option<PathBuf> {
    (!path.starts_with('~') && path.trim() == path).then(|| cwd.join(path))
}

/// The folder that a pattern cannot leave.
fn glob_root(pattern: &str, folder: &Path) -> Option<PathBuf> {
    let wild = pattern.find(['*', '?', '[', '{']).unwrap_or(pattern.len());
    let (fixed, rest) = pattern.split_at(pattern[..wild].rfind('/').map_or(0, |slash| slash + 1));
    if rest.contains("..") {
        return None;
    }
    Some(absolute(fixed, folder)?.components().collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_call_is_known_only_where_its_reach_is() {
        let read = |path: &str| Action::Read { paths: vec![path.into()] };
        let cases = [
            ("Read", json!({"file_path": "a/b"}), read("/w/a/b")),
            ("Read", json!({"file_path": "~/.ssh/id"}), Action::Unknown),
            ("Read", json!({"file_path": " /etc/passwd"}), Action::Unknown),
            ("Grep", json!({"pattern": "x"}), read("/w")),
            ("Grep", json!({"pattern": "x", "path": "/etc"}), read("/etc")),
            ("Glob", json!({"pattern": "**/*.rs"}), read("/w")),
            ("Glob", json!({"pattern": "/etc/ssh*/key"}), read("/etc")),
            ("Glob", json!({"pattern": "../x/*", "path": "a"}), read("/w/a/../x")),
            ("Glob", json!({"pattern": "*/../../*"}), Action::Unknown),
            ("Bash", json!({"command": ["ls"]}), Action::Unknown),
            ("WebFetch", json!({"url": "https://a.test/"}), Action::Fetch { url: "https://a.test/".into() }),
            ("Agent", json!({"prompt": "p"}), Action::Plan),
            ("Agent", json!({"prompt": "p", "isolation": "remote"}), Action::Unknown),
            ("CronCreate", json!({}), Action::Unknown),
        ];
        for (tool, input, expected) in cases {
            assert_eq!(action(tool, &input, Path::new("/w")), expected, "{tool} {input}");
        }
    }
}
