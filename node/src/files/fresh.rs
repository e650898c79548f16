//! Resetting paths in a folder that an agent can write, before a child relies on them.

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, DirBuilder, DirBuilderExt, OpenOptions, OpenOptionsExt};
use serde::{Deserialize, Serialize};

const MAX_DEPTH: usize = 100;

/// A path whose content must not be left to an earlier child, which could have rewritten it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FreshFile {
    /// Under the cell's `state` folder: absolute, or relative to it. Missing folders on the way are made.
    pub path: PathBuf,
    pub content: Fresh,
}

/// What a [`FreshFile`] becomes. Whatever was there is replaced, never followed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fresh {
    Absent,
    /// A real folder. One that is already there keeps its content.
    Folder,
    File(#[serde(with = "crate::text::base64")] Vec<u8>),
    /// A file that the child can execute.
    Script(#[serde(with = "crate::text::base64")] Vec<u8>),
    Link(PathBuf),
}

/// Makes `path`, relative to the trusted folder `root`, hold `content`. Blocks.
pub(crate) fn refresh(root: &Path, path: &Path, content: &Fresh) -> io::Result<()> {
    if !path.components().all(|component| matches!(component, Component::Normal(_))) {
        return Err(io::Error::other(format!("it is not under {}", root.display())));
    }
    let Some((parents, name)) = path.parent().zip(path.file_name()) else {
        return if *content == Fresh::Folder { Ok(()) } else { Err(io::ErrorKind::IsADirectory.into()) };
    };
    let mut dir = Dir::open_ambient_dir(root, ambient_authority())?;
    for parent in parents {
        replace(&dir, parent.as_ref(), &Fresh::Folder)?;
        dir = dir.open_dir(parent)?;
    }
    replace(&dir, name.as_ref(), content)
}

/// Removes `name` from the trusted folder `root`, with whatever an agent has left in it. Blocks.
pub fn remove_beneath(root: &Path, name: impl AsRef<Path>) -> io::Result<()> {
    refresh(root, name.as_ref(), &Fresh::Absent)
}

fn replace(dir: &Dir, name: &Path, content: &Fresh) -> io::Result<()> {
    match dir.symlink_metadata(name) {
        Ok(found) if found.is_dir() && *content == Fresh::Folder => return Ok(()),
        Ok(found) if found.is_dir() => remove_folder(dir, name, MAX_DEPTH)?,
        Ok(_) => dir.remove_file(name)?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    let create = |mode| dir.open_with(name, OpenOptions::new().write(true).create_new(true).mode(mode));
    match content {
        Fresh::Absent => Ok(()),
        Fresh::Folder => dir.create_dir_with(name, DirBuilder::new().mode(0o700)),
        Fresh::File(bytes) => create(0o600)?.write_all(bytes),
        Fresh::Script(bytes) => create(0o700)?.write_all(bytes),
        Fresh::Link(target) => dir.symlink_contents(target, name),
    }
}

/// `remove_dir_all` recurses as deep as the agent cared to nest, and our stack is the supervisor's.
fn remove_folder(parent: &Dir, name: &Path, depth: usize) -> io::Result<()> {
    let too_deep =
        || io::Error::other(format!("it holds folders nested more than {MAX_DEPTH} deep; remove it by hand"));
    let (depth, dir) = (depth.checked_sub(1).ok_or_else(too_deep)?, parent.open_dir(name)?);
    for entry in dir.entries()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_folder(&dir, entry.file_name().as_ref(), depth)?;
        } else {
            entry.remove_file()?;
        }
    }
    parent.remove_dir(name)
}
