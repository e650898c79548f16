//! Keeps our own binary runnable after an upgrade has replaced or removed it.
//!
//! macOS can only execute a path. We hold the file open, and copy it out if its path comes to mean something else.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use crate::keeper;

static HELD: Mutex<Option<(PathBuf, File)>> = Mutex::new(None);

pub(crate) fn hold_binary() {
    let held = keeper::binary().and_then(|path| File::open(&path).ok().map(|file| (path, file)));
    *HELD.lock().unwrap_or_else(PoisonError::into_inner) = held;
}

pub(crate) fn running_binary() -> io::Result<PathBuf> {
    let mut held = HELD.lock().unwrap_or_else(PoisonError::into_inner);
    let (path, file) = held.as_mut().ok_or_else(|| io::Error::other("our own binary could not be opened"))?;
    let identity = |meta: fs::Metadata| (meta.dev(), meta.ino());
    if fs::metadata(&path).map(identity).ok() != Some(identity(file.metadata()?)) {
        let name = format!("{}-{:x}", keeper::NAME, getrandom::u64().map_err(io::Error::other)?);
        let copy = std::env::temp_dir().join(name);
        file.rewind()?;
        io::copy(file, &mut File::options().write(true).create_new(true).mode(0o500).open(&copy)?)?;
        (*file, *path) = (File::open(&copy)?, copy);
    }
    Ok(path.clone())
}
