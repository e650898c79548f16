//! A resolver over the real file system.

use std::path::{Path, PathBuf};

use openclaw_policies::Resolver;

pub struct Disk {
    pub path: Vec<PathBuf>,
    pub writable: PathBuf,
}

impl Resolver for Disk {
    fn find_program(&self, name: &str) -> Option<PathBuf> {
        self.path.iter().map(|folder| folder.join(name)).find(|file| file.is_file())
    }

    fn canonical(&self, path: &Path) -> Option<PathBuf> {
        path.canonicalize().ok().or_else(|| Some(self.canonical(path.parent()?)?.join(path.file_name()?)))
    }

    fn is_agent_writable(&self, path: &Path) -> bool {
        path.starts_with(&self.writable)
    }
}
