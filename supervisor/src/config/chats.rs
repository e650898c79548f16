//! The `channels` section, which the `channels` crate reads.

use std::path::PathBuf;

use anyhow::Result;
use openclaw_channels::ADAPTERS;
use openclaw_channels::config::{self, DEFAULT_ACCOUNT};
use serde_json::Value;

use super::KeyPath;
use super::document::{Document, read_bounded};
use crate::chats::{AccountId, ChatSettings};
use crate::home::Home;
use crate::redact;

/// An account whose secret could not be had stays off, and the others start.
pub fn load(
    document: &mut Document,
    home: &Home,
    missing: &[(KeyPath, String)],
    warnings: &mut Vec<String>,
) -> Result<ChatSettings> {
    let mut section = document.root.get("channels").cloned().unwrap_or_default();
    resolve_files(&mut section, home);
    let mut unusable = Vec::new();
    for (path, problem) in missing {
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
    document.ignored.retain(|path| *path != KeyPath::dotted("channels"));
    document.ignored.extend(loaded.unknown.into_iter().map(KeyPath));
    warnings.extend(loaded.warnings.into_iter().map(|remark| document.remark(&KeyPath(remark.path), remark.message)));
    Ok(ChatSettings::new(loaded.accounts, unusable))
}

/// Makes `tokenFile` and its like absolute, as any path in the config is.
fn resolve_files(section: &mut Value, home: &Home) {
    for (key, value) in section.as_object_mut().into_iter().flatten() {
        match value {
            Value::String(path) if key.ends_with("File") => *path = home.resolve(path).to_string_lossy().into_owned(),
            _ => resolve_files(value, home),
        }
    }
}

/// Agents must not read these.
pub fn token_files(chats: &ChatSettings) -> Vec<PathBuf> {
    let named = chats.accounts.values().filter_map(|account| account.setup.config["tokenFile"].as_str());
    let files: Vec<_> = named.map(PathBuf::from).collect();
    files.iter().filter_map(|file| read_bounded(file).ok()).for_each(|token| redact::remember(token.trim()));
    files
}
