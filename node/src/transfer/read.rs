//! `file.read`, `file.stat` and `dir.list`.

use std::collections::BTreeSet;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use cap_std::fs::{Metadata, MetadataExt};
use openclaw_protocol::node::NodeError;
use serde::Deserialize;
use serde_json::{Value, json};

use super::roots::{Target, binding};
use super::{MAX_PIECE_BYTES, Roots, failure, sha256};

const DEFAULT_ENTRIES: usize = 200;
const MAX_ENTRIES: usize = 5000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reading {
    #[serde(flatten)]
    target: Target,
    max_bytes: Option<u64>,
    /// With this, one piece of the file is read.
    offset: Option<u64>,
    length: Option<u64>,
}

#[derive(Deserialize)]
pub struct Stat {
    #[serde(flatten)]
    target: Target,
    /// Adds the whole file's checksum.
    #[serde(default)]
    sha256: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listing {
    #[serde(flatten)]
    target: Target,
    max_entries: Option<usize>,
    page_token: Option<String>,
}

/// `size` is the file's, and `sha256` covers the bytes that are returned.
pub fn file(roots: &Roots, Reading { target, max_bytes, offset, length }: Reading) -> Result<Value, NodeError> {
    let place = roots.find(&target)?;
    let (mut file, metadata) = place.open()?;
    let limit = max_bytes.unwrap_or(MAX_PIECE_BYTES).min(MAX_PIECE_BYTES);
    let is_piece = offset.is_some() || length.is_some();
    if !is_piece && metadata.len() > limit {
        let problem = format!("has {} bytes, over {limit}; read it in pieces, with offset and length", metadata.len());
        return Err(place.refusal("FILE_TOO_LARGE", &problem));
    }
    let (offset, mut bytes) = (offset.unwrap_or_default(), Vec::new());
    if !target.preflight_only {
        file.seek(SeekFrom::Start(offset)).map_err(failure(&place.real))?;
        file.take(length.unwrap_or(limit).min(limit)).read_to_end(&mut bytes).map_err(failure(&place.real))?;
    }
    let mut answer = json!({"ok": true, "path": place.shown(), "size": metadata.len(), "mimeType": mime_type(&place.real),
        "sha256": sha256(&bytes[..]).map_err(failure(&place.real))?, "binding": binding(&metadata)});
    answer["base64"] = BASE64.encode(&bytes).into();
    if target.preflight_only {
        answer["preflightOnly"] = true.into();
    }
    if is_piece {
        let is_last = offset.saturating_add(bytes.len() as u64) >= metadata.len();
        (answer["offset"], answer["eof"]) = (offset.into(), is_last.into());
    }
    Ok(answer)
}

pub fn stat(roots: &Roots, params: Stat) -> Result<Value, NodeError> {
    let place = roots.find(&params.target)?;
    let metadata = place.root.metadata(&place.inside).map_err(failure(&place.real))?;
    if !metadata.is_dir() {
        place.check_plain(&metadata)?;
    }
    let mut answer = json!({"ok": true, "path": place.shown(), "type": if metadata.is_dir() { "directory" } else { "file" },
        "size": metadata.len(), "mtimeMs": modified_ms(&metadata), "binding": binding(&metadata)});
    if params.target.preflight_only {
        answer["preflightOnly"] = true.into();
    } else if params.sha256 {
        answer["sha256"] = sha256(place.open()?.0).map_err(failure(&place.real))?.into();
    }
    Ok(answer)
}

/// By name. Links are listed and not followed.
pub fn folder(roots: &Roots, Listing { target, max_entries, page_token }: Listing) -> Result<Value, NodeError> {
    let place = roots.find(&target)?;
    let failed = failure(&place.real);
    let folder = place.root.open_dir(&place.inside).map_err(&failed)?;
    let mut answer = json!({"ok": true, "path": place.shown(), "entries": [], "truncated": false,
        "binding": binding(&folder.dir_metadata().map_err(&failed)?)});
    if target.preflight_only {
        answer["preflight"] = true.into();
        return Ok(answer);
    }
    let wanted = max_entries.unwrap_or(DEFAULT_ENTRIES).clamp(1, MAX_ENTRIES);
    let after = page_token.map(hex::decode).transpose();
    let after = after.map_err(|_| NodeError::invalid("pageToken is not a nextPageToken of ours"))?.unwrap_or_default();
    // Only one page is ever held, however large the folder.
    let mut names = BTreeSet::new();
    for entry in folder.entries().map_err(&failed)? {
        let name = entry.map_err(&failed)?.file_name();
        if name.as_encoded_bytes() > &after[..] && names.insert(name) && names.len() > wanted {
            names.pop_last();
            answer["truncated"] = true.into();
        }
    }
    if let Some(last) = names.last().filter(|_| answer["truncated"] == true) {
        answer["nextPageToken"] = hex::encode(last.as_encoded_bytes()).into();
    }
    let entries = names.iter().filter_map(|name| {
        let (metadata, path) = (folder.symlink_metadata(name).ok()?, place.real.join(name));
        let mime = if metadata.is_dir() { "inode/directory" } else { mime_type(&path) };
        Some(json!({"name": name.to_string_lossy(), "path": path.to_string_lossy(), "size": metadata.len(), "mimeType": mime,
            "isDir": metadata.is_dir(), "isLink": metadata.is_symlink(), "mtime": modified_ms(&metadata)}))
    });
    answer["entries"] = entries.collect();
    Ok(answer)
}

fn mime_type(path: &Path) -> &'static str {
    mime_guess::from_path(path).first_raw().unwrap_or("application/octet-stream")
}

fn modified_ms(metadata: &Metadata) -> i64 {
    metadata.mtime().saturating_mul(1000).saturating_add(metadata.mtime_nsec() / 1_000_000)
}
