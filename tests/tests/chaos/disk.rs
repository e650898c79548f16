//! A state folder on a file system of its own, which can run out of room.

use std::path::{Path, PathBuf};

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::sys::statvfs::statvfs;

/// A limit, of which only what is written takes memory.
const ROOMY: u64 = 512 << 20;

pub struct Disk(PathBuf);

impl Disk {
    /// Only this thread, and what it starts from now on, sees it.
    pub fn mount(folder: &Path) -> Self {
        unshare(CloneFlags::CLONE_NEWNS).expect("a mount namespace can be made");
        mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>).unwrap();
        let options = format!("size={ROOMY},mode=700");
        mount(Some("tmpfs"), folder, Some("tmpfs"), MsFlags::empty(), Some(options.as_str())).unwrap();
        Self(folder.to_owned())
    }

    /// Shrinks it to what it holds and `spare_pages` more, so that a write can also fail half-way.
    pub fn fill(&self, spare_pages: u64) {
        let shrink = |_| {
            let now = statvfs(&self.0).unwrap();
            self.resize((now.blocks() - now.blocks_free() + spare_pages) * now.fragment_size()).is_ok()
        };
        // It is refused if more was written meanwhile.
        assert!((0..1000).any(shrink), "{} cannot be shrunk", self.0.display());
    }

    pub fn free(&self) {
        self.resize(ROOMY).unwrap();
    }

    fn resize(&self, bytes: u64) -> nix::Result<()> {
        mount(None::<&str>, &self.0, None::<&str>, MsFlags::MS_REMOUNT, Some(format!("size={bytes}").as_str()))
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = umount2(&self.0, MntFlags::MNT_DETACH);
    }
}
