//! Files in places that an agent controls. Whatever it has planted there, we reach no further than it could itself.

mod beneath;
mod edit;
mod fresh;
mod helper;
mod lines;
mod parcels;
mod patch;
mod patch_text;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use openclaw_sandbox::Stdio;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::cell::Start;
use crate::profile::Grant;
use crate::{Cell, Error};
pub use beneath::{read_beneath, read_bytes_beneath};
pub use edit::Edit;
pub(crate) use fresh::refresh;
pub use fresh::{Fresh, FreshFile, remove_beneath};
pub(crate) use helper::enter;
pub use patch::Patch;

/// Of text to write, and of a file to edit.
const MAX_FILE_BYTES: usize = 32 * 1024 * 1024;
const MAX_REPLY_BYTES: u64 = 1024 * 1024;
const DEADLINE: Duration = Duration::from_secs(60);

/// A path is taken as [`Cell::absolute`] takes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FileOp {
    /// From line `offset`, counted from 1, at most `limit` lines (2,000 by default) and 96,000 bytes. If more follows,
    /// a last line says how to go on.
    Read { path: PathBuf, offset: Option<usize>, limit: Option<usize> },
    /// Makes missing folders. The file is replaced in one step and keeps its mode.
    Write { path: PathBuf, content: String },
    /// Makes all of the replacements or none, and writes in the same way.
    Edit { path: PathBuf, edits: Vec<Edit> },
    /// Changes all of its files or none.
    Patch(Patch),
}

impl FileOp {
    /// Every file that it touches.
    pub fn paths(&self) -> &[PathBuf] {
        match self {
            Self::Read { path, .. } | Self::Write { path, .. } | Self::Edit { path, .. } => std::slice::from_ref(path),
            Self::Patch(patch) => patch.paths(),
        }
    }
}

impl Cell {
    /// Does `op` in a confined child. Both the result and [`Error::File`] are text for a model.
    pub async fn file(&self, mut op: FileOp) -> Result<String, Error> {
        let (verb, mut paths, size) = match &mut op {
            FileOp::Read { path, .. } => ("read", vec![path], 0),
            FileOp::Write { path, content } => ("write", vec![path], content.len()),
            FileOp::Edit { path, edits } => {
                ("edit", vec![path], edits.iter().map(|e| e.old_text.len() + e.new_text.len()).sum())
            }
            FileOp::Patch(patch) => {
                let size = patch.text().len();
                ("patch", patch.paths_mut().iter_mut().collect(), size)
            }
        };
        paths.iter_mut().for_each(|path| **path = self.absolute(&**path));
        let path = if let [only] = &paths[..] { only.to_path_buf() } else { self.workspace().to_owned() };
        let failure = |cause: String| Error::File(format!("Could not {verb} {}: {cause}.", path.display()));
        if size > MAX_FILE_BYTES {
            return Err(failure(format!("the text is over the limit of {} MiB", MAX_FILE_BYTES >> 20)));
        }

        let binary =
            helper::BINARY.get().cloned().flatten().ok_or_else(|| failure("our own binary is unknown".into()))?;
        let start = Start {
            grants: vec![Grant::ours(binary.clone(), false, "our own binary")],
            program: binary,
            args: vec![helper::ARGUMENT.into()],
            env: &BTreeMap::new(),
            cwd: self.workspace(),
            link: None,
            stdio: Stdio::Sockets,
            lane_lock: None,
        };
        let child = self.start(start).await?;
        match timeout(DEADLINE, exchange(child, &op)).await {
            Ok(Ok(Ok(text))) => Ok(text),
            Ok(Ok(Err(cause))) => {
                let hint = self.hint_for_failure(&cause, &path, verb != "read");
                Err(Error::File(format!(
                    "{}{}",
                    failure(cause),
                    hint.map(|hint| format!(" {hint}")).unwrap_or_default()
                )))
            }
            Ok(Err(error)) => Err(failure(format!("the process that was doing it ended early ({error})"))),
            Err(_) => Err(failure(format!("it took more than {} s", DEADLINE.as_secs()))),
        }
    }
}

async fn exchange(mut child: openclaw_sandbox::Child, op: &FileOp) -> io::Result<Result<String, String>> {
    let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    stdin.write_all(&serde_json::to_vec(op)?).await?;
    drop(stdin);
    let mut reply = Vec::new();
    stdout.take(MAX_REPLY_BYTES).read_to_end(&mut reply).await?;
    Ok(serde_json::from_slice(&reply)?)
}
