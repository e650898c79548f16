//! Secret commands and channel plugins act with more rights than an agent, so no agent may be able to replace them.
//!
//! This reads the raw document, since it must come before any secret command runs.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::KeyPath;
use super::document::Document;
use crate::home::Home;

/// How the folders of the state folder that children write to begin.
const OPEN_TO_CHILDREN: [&str; 4] = ["workspace", "agents", "sessions", "logins"];

pub fn check(document: &Document, home: &Home) -> Result<()> {
    let root = &document.root;
    let named = members(&root["agents"], &KeyPath::default()).into_iter().filter_map(|(path, value)| {
        let keys: Vec<_> = path.0.iter().map(String::as_str).collect();
        value.as_str().filter(|_| matches!(keys[..], [.., "workspace"] | [.., "sandbox", "write", _]))
    });
    let writable: Vec<_> =
        named.filter(|path| !path.trim().is_empty()).flat_map(|path| spellings(&home.resolve(path.trim()))).collect();
    let is_writable = |file: &Path| {
        let in_state =
            spellings(&home.state).into_iter().filter_map(|state| Some(file.strip_prefix(state).ok()?.to_owned()));
        { in_state }.any(|rest| {
            rest.parent() != Some(Path::new(""))
                && OPEN_TO_CHILDREN.iter().any(|start| rest.to_string_lossy().starts_with(start))
        }) || writable.iter().any(|folder| file.starts_with(folder))
    };

    for (path, value) in
        ["secrets", "channels"].into_iter().flat_map(|section| members(&root[section], &KeyPath::dotted(section)))
    {
        let keys: Vec<_> = path.0.iter().map(String::as_str).collect();
        let is_program = matches!(
            keys[..],
            ["secrets", "providers", _, "command"]
                | ["secrets", "providers", _, "args", _]
                | [.., "plugin", "command"]
                | [.., "plugin", "args", _]
        );
        let file = value.as_str().filter(|word| is_program && word.contains('/')).map(|word| home.resolve(word));
        if let Some(file) = file.filter(|file| spellings(file).iter().any(|file| is_writable(file))) {
            let problem =
                format!("an agent can write to {}; move it out of every workspace and sandbox.write", file.display());
            return Err(document.error(&path, problem));
        }
    }
    Ok(())
}

/// Every plain value under `value`, with its place.
fn members<'a>(value: &'a Value, path: &KeyPath) -> Vec<(KeyPath, &'a Value)> {
    match value {
        Value::Object(object) => object.iter().flat_map(|(key, member)| members(member, &path.child(key))).collect(),
        Value::Array(items) => items.iter().enumerate().flat_map(|(at, item)| members(item, &path.child(at))).collect(),
        plain => vec![(path.clone(), plain)],
    }
}

/// As written, and with links followed.
fn spellings(path: &Path) -> Vec<PathBuf> {
    [path.to_owned()].into_iter().chain(path.canonicalize()).collect()
}
