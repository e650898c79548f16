//! The `channels` section, which the `channels` crate reads.

use std::path::PathBuf;

use anyhow::Result;
use openclaw_channels::ADAPTERS;
use openclaw_channels::config::{self, DEFAULT_ACCOUNT};
use openclaw_policies::tools::ToolLayer;
use serde_json::Value;

use super::KeyPath;
use super::document::{Document, read_bounded};
use crate::chats::{AccountId, ChatSettings};
use crate::home::Home;
use crate::redact;

/// An account whose secret or plugin could not be had stays off, and the others start.
pub fn load(
    document: &mut Document,
    mut section: Value,
    home: &Home,
    missing: &[(KeyPath, String)],
    warnings: &mut Vec<String>,
) -> Result<ChatSettings> {
    let mut unusable = Vec::new();
    for (path, problem) in missing.iter().chain(&document.broken) {
        let keys: Vec<&str> = path.0.iter().map(String::as_str).collect();
        let (channel, account, depth) = match keys[..] {
            ["channels", channel, "accounts", account, ..] => (channel, account, 4),
            ["channels", channel, ..] => (channel, DEFAULT_ACCOUNT, 2),
            _ => continue,
        };
        if let Some(Value::Object(part)) = KeyPath(path.0[1..depth].to_vec()).find(&mut section)
            && part.insert("enabled".into(), false.into()) != Some(false.into())
        {
            unusable
                .push((AccountId { channel: channel.into(), account: account.into() }, document.remark(path, problem)));
        }
    }
    let loaded = config::load(&section, ADAPTERS, &home.state.join("channels"));
    let loaded = loaded.map_err(|wrong| document.error(&KeyPath(wrong.path), wrong.message))?;
    for path in loaded.tool_layers {
        document.section::<ToolLayer>(&KeyPath(path))?;
    }
    document.ignored.extend(loaded.unknown.into_iter().map(KeyPath));
    warnings.extend(loaded.warnings.into_iter().map(|remark| document.remark(&KeyPath(remark.path), remark.message)));
    Ok(ChatSettings::new(loaded.accounts, unusable))
}

/// The section with `tokenFile` and its like made absolute. Those that hold a secret join `secret_files`.
pub fn section(document: &mut Document, home: &Home, secret_files: &mut Vec<PathBuf>) -> Value {
    document.ignored.retain(|path| *path != KeyPath::dotted("channels"));
    let mut section = document.root.get("channels").cloned().unwrap_or_default();
    resolve_files(&mut section, home, secret_files);
    section
}

fn resolve_files(section: &mut Value, home: &Home, secret_files: &mut Vec<PathBuf>) {
    for (key, value) in section.as_object_mut().into_iter().flatten() {
        match value {
            Value::String(path) if key.ends_with("File") => {
                let file = home.resolve(path);
                *path = file.to_string_lossy().into_owned();
                if ["token", "password", "secret", "serviceaccount"]
                    .iter()
                    .any(|word| key.to_ascii_lowercase().contains(word))
                {
                    read_bounded(&file).iter().for_each(|secret| redact::remember(secret.trim()));
                    secret_files.push(file);
                }
            }
            _ => resolve_files(value, home, secret_files),
        }
    }
}
