//! `file.write`: a file appears whole or not at all, whether it came in one piece or in many.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use cap_std::fs::{Metadata, MetadataExt, OpenOptions, Permissions, PermissionsExt};
use openclaw_protocol::node::NodeError;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::roots::{Place, Target, binding};
use super::{MAX_PIECE_BYTES, MAX_UPLOAD_BYTES, Roots, failure, sha256};

const MAX_UPLOADS: usize = 16;
pub(super) const UPLOAD_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Writing {
    #[serde(flatten)]
    target: Target,
    content_base64: String,
    #[serde(default)]
    overwrite: bool,
    #[serde(default)]
    create_parents: bool,
    /// Of the whole file. The last of several pieces must have it.
    expected_sha256: Option<String>,
    /// The sender's name for a file that comes in pieces.
    upload: Option<String>,
    #[serde(default)]
    offset: u64,
    #[serde(default)]
    more: bool,
}

/// Files that are still arriving. They have no name, so nothing can tamper with them and a crash leaves none behind.
pub struct Uploads {
    folder: PathBuf,
    open: Mutex<HashMap<(PathBuf, String), (File, Instant)>>,
}

impl Uploads {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, open: Mutex::default() }
    }

    /// Drops those that were given up. Returns whether any is left.
    pub(super) fn sweep(&self) -> bool {
        let mut open = self.open.lock();
        open.retain(|_, (_, touched)| touched.elapsed() < UPLOAD_PATIENCE);
        !open.is_empty()
    }

    /// Returns the whole file with its last piece. A piece may be sent again.
    fn add(
        &self,
        place: &Place,
        upload: String,
        offset: u64,
        piece: &[u8],
        more: bool,
    ) -> Result<Option<File>, NodeError> {
        let (failed, key) = (failure(&self.folder), (place.real.clone(), upload));
        self.sweep();
        let mut open = self.open.lock();
        let mut file = match open.remove(&key) {
            Some((file, _)) => file,
            None if open.len() >= MAX_UPLOADS => {
                return Err(NodeError::unavailable(format!("{MAX_UPLOADS} files are arriving already")));
            }
            None => tempfile::tempfile_in(&self.folder).map_err(&failed)?,
        };
        if offset > file.metadata().map_err(&failed)?.len() {
            return Err(place.refusal("UPLOAD_LOST", "lacks the pieces before this one; send it again from offset 0"));
        }
        if offset + piece.len() as u64 > MAX_UPLOAD_BYTES {
            return Err(place.refusal("FILE_TOO_LARGE", "is over the limit of 4 GiB"));
        }
        file.set_len(offset).and_then(|()| file.seek(io::SeekFrom::End(0))).map_err(&failed)?;
        file.write_all(piece).map_err(&failed)?;
        if !more {
            return Ok(Some(file));
        }
        open.insert(key, (file, Instant::now()));
        Ok(None)
    }
}

pub fn file(roots: &Roots, uploads: &Uploads, params: Writing) -> Result<Value, NodeError> {
    let Writing { target, content_base64, overwrite, create_parents, expected_sha256, upload, offset, more } = params;
    let place = roots.find(&target)?;
    let piece = BASE64.decode(content_base64);
    let piece = piece.map_err(|_| NodeError::new("INVALID_BASE64", "contentBase64 is not standard base64"))?;
    if piece.len() as u64 > MAX_PIECE_BYTES {
        return Err(place.refusal("FILE_TOO_LARGE", "is over 16 MiB; send it in pieces, with upload, offset and more"));
    }
    let existing = inspect(&place, overwrite, create_parents)?;
    let mut answer = json!({"ok": true, "path": place.shown(), "overwritten": existing.is_some()});
    let mut finish = |source: &mut dyn Source| {
        let failed = failure(&place.real);
        let checksum = source.rewind().and_then(|()| sha256(&mut *source)).map_err(&failed)?;
        if expected_sha256.as_ref().is_some_and(|expected| !expected.eq_ignore_ascii_case(&checksum)) {
            return Err(place.refusal("INTEGRITY_FAILURE", "was not written, as what arrived has another checksum"));
        }
        (answer["sha256"], answer["size"]) = (checksum.into(), source.stream_position().map_err(&failed)?.into());
        if target.preflight_only {
            answer["preflightOnly"] = true.into();
        } else {
            source.rewind().map_err(&failed)?;
            answer["binding"] = binding(&install(&place, source, existing.as_ref()).map_err(&failed)?);
        }
        Ok(())
    };
    match upload {
        None if offset > 0 || more => return Err(NodeError::invalid("offset and more need an upload name")),
        None => finish(&mut io::Cursor::new(piece))?,
        Some(name) if name.len() > 128 => return Err(NodeError::invalid("an upload name has at most 128 bytes")),
        Some(_) if !more && expected_sha256.is_none() => {
            return Err(NodeError::invalid("the last piece needs expectedSha256, of the whole file"));
        }
        Some(name) => match uploads.add(&place, name, offset, &piece, more)? {
            Some(mut whole) => finish(&mut whole)?,
            None => return Ok(json!({"ok": true, "path": place.shown(), "received": offset + piece.len() as u64})),
        },
    }
    Ok(answer)
}

trait Source: Read + Seek {}
impl<T: Read + Seek> Source for T {}

/// The file that would be replaced.
fn inspect(place: &Place, overwrite: bool, create_parents: bool) -> Result<Option<Metadata>, NodeError> {
    match place.root.symlink_metadata(&place.inside) {
        Ok(metadata) => {
            place.check_plain(&metadata)?;
            let refusal = || place.refusal("EXISTS_NO_OVERWRITE", "exists; set overwrite to replace it");
            overwrite.then_some(Some(metadata)).ok_or_else(refusal)
        }
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(failure(&place.real)(error)),
        Err(_) if create_parents || place.inside.parent().is_some_and(|parent| place.root.is_dir(parent)) => Ok(None),
        Err(_) => Err(place.refusal("PARENT_NOT_FOUND", "is in a folder that does not exist; set createParents")),
    }
}

/// Writes beside the file and renames, so nothing is ever written through a link.
fn install(place: &Place, source: &mut dyn Source, replaced: Option<&Metadata>) -> io::Result<Metadata> {
    let (parent, name) = place.inside.parent().zip(place.inside.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    place.root.create_dir_all(parent)?;
    let folder = place.root.open_dir(parent)?;
    let draft = format!(".{}.part", uuid::Uuid::new_v4().simple());
    let mut file = folder.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
    let mut fill = || {
        if let Some(replaced) = replaced {
            file.set_permissions(Permissions::from_mode(replaced.mode() & 0o777))?;
        }
        io::copy(source, &mut file)?;
        file.sync_all()?;
        folder.rename(&draft, &folder, name)?;
        folder.open(Path::new("."))?.sync_all()?;
        file.metadata()
    };
    fill().inspect_err(|_| drop(folder.remove_file(&draft)))
}
