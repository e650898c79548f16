//! Following a path as the kernel would, whether or not its end exists.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Where an absolute path leads, and by way of which links.
#[derive(Debug)]
pub struct Followed {
    pub real: PathBuf,
    pub(crate) links: Vec<Link>,
}

#[derive(Debug)]
pub(crate) struct Link {
    pub place: PathBuf,
    pub target: PathBuf,
}

/// A missing tail is appended, and a dangling link leads to where a write would land.
pub fn follow(path: &Path) -> io::Result<Followed> {
    Followed::taking_as_written(path, &[])
}

impl Followed {
    /// Like [`follow`], but a name that cannot be examined for one of these reasons is taken to be no link.
    pub(crate) fn taking_as_written(path: &Path, unseen: &[io::ErrorKind]) -> io::Result<Self> {
        let mut followed = Self { real: PathBuf::from("/"), links: Vec::new() };
        followed.walk(path, unseen)?;
        Ok(followed)
    }

    /// Whether someone who can write under `roots` decides what the path holds or where it leads.
    pub fn depends_on(&self, roots: &[PathBuf]) -> bool {
        let mut steps = self.links.iter().map(|link| &link.place).chain([&self.real]);
        steps.any(|step| roots.iter().any(|root| step.starts_with(root)))
    }

    fn walk(&mut self, path: &Path, unseen: &[io::ErrorKind]) -> io::Result<()> {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = self.real.pop(),
                Component::Prefix(_) | Component::RootDir => self.real = PathBuf::from("/"),
                Component::Normal(name) => self.enter(name, unseen)?,
            }
        }
        Ok(())
    }

    fn enter(&mut self, name: &OsStr, unseen: &[io::ErrorKind]) -> io::Result<()> {
        use io::ErrorKind::{InvalidInput, NotADirectory, NotFound};
        let next = self.real.join(name);
        match fs::read_link(&next) {
            Ok(_) if self.links.len() == MAX_LINKS => return Err(io::Error::from_raw_os_error(libc::ELOOP)),
            Ok(text) => {
                let index = self.links.len();
                self.links.push(Link { place: next, target: PathBuf::new() });
                self.walk(&text, unseen)?;
                self.links[index].target.clone_from(&self.real);
            }
            // These file systems ignore case, and only the stored spelling can be compared with other paths.
            Err(error) if cfg!(target_os = "macos") && error.kind() == InvalidInput => {
                self.real = next.canonicalize()?
            }
            Err(error) if matches!(error.kind(), InvalidInput | NotFound | NotADirectory) => self.real = next,
            Err(error) if unseen.contains(&error.kind()) => self.real = next,
            Err(error) => return Err(error),
        }
        Ok(())
    }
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
        let links = follow(&root.join("dangling")).unwrap().links;
        let links: Vec<_> = links.into_iter().map(|link| [link.place, link.target]).collect();
        assert_eq!(links, [["dangling", "a/b/new"], ["deep", "a/b"]].map(|ends| ends.map(|end| root.join(end))));
        assert!(follow(&root.join("loop")).is_err());
    }
}
