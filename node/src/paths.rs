//! Following a path as the kernel would, whether or not its end exists.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};

const MAX_LINKS: usize = 40;

/// Where an absolute path leads, and by way of which links.
#[derive(Debug)]
pub(crate) struct Followed {
    pub real: PathBuf,
    links: Vec<PathBuf>,
}

/// A missing tail is appended, and a dangling link leads to where a write would land.
pub(crate) fn follow(path: &Path) -> io::Result<Followed> {
    let mut followed = Followed { real: PathBuf::from("/"), links: Vec::new() };
    followed.walk(path)?;
    Ok(followed)
}

impl Followed {
    /// Whether someone who can write under `roots` decides what the path holds or where it leads.
    pub(crate) fn depends_on(&self, roots: &[PathBuf]) -> bool {
        self.links.iter().chain([&self.real]).any(|path| within(path, roots))
    }

    fn walk(&mut self, path: &Path) -> io::Result<()> {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = self.real.pop(),
                Component::Prefix(_) | Component::RootDir => self.real = PathBuf::from("/"),
                Component::Normal(name) => self.enter(name)?,
            }
        }
        Ok(())
    }

    fn enter(&mut self, name: &OsStr) -> io::Result<()> {
        use io::ErrorKind::{InvalidInput, NotADirectory, NotFound};
        let next = self.real.join(name);
        match fs::read_link(&next) {
            Ok(_) if self.links.len() == MAX_LINKS => return Err(Errno::ELOOP.into()),
            Ok(target) => {
                self.links.push(next);
                return self.walk(&target);
            }
            // These file systems ignore case, and only the stored spelling can be compared with other paths.
            Err(error) if cfg!(target_os = "macos") && error.kind() == InvalidInput => {
                self.real = next.canonicalize()?
            }
            Err(error) if matches!(error.kind(), InvalidInput | NotFound | NotADirectory) => self.real = next,
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// Takes `~` to mean `home`, and a relative path to start at `base`.
pub(crate) fn absolute(path: &Path, home: &Path, base: &Path) -> PathBuf {
    path.strip_prefix("~").map_or_else(|_| base.join(path), |rest| home.join(rest)).components().collect()
}

pub(crate) fn within(path: &Path, roots: &[PathBuf]) -> bool {
    roots.iter().any(|root| path.starts_with(root))
}

pub(crate) fn is_program(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}

pub(crate) fn find_program(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    folders.iter().map(|folder| folder.join(name)).find(|candidate| is_program(candidate))
}

/// The entries of a folder; none if it cannot be listed.
pub(crate) fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_dots_and_missing_tails() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("a/b")).unwrap();
        for (link, target) in [("deep", "a/b"), ("dangling", "deep/new"), ("loop", "loop")] {
            symlink(target, root.join(link)).unwrap();
        }
        for (path, real) in [("deep/../x/y", "a/x/y"), ("dangling", "a/b/new"), ("missing/../deep/.", "a/b")] {
            assert_eq!(follow(&root.join(path)).unwrap().real, root.join(real), "{path}");
        }
        assert_eq!(follow(&root.join("dangling")).unwrap().links, [root.join("dangling"), root.join("deep")]);
        assert!(follow(&root.join("loop")).is_err());
    }
}
