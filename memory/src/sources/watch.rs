//! Hears from the kernel that something under the roots has changed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

use super::Root;

#[derive(Default)]
pub struct Changes {
    unseen: AtomicBool,
    pub signal: Notify,
}

impl Changes {
    pub fn take(&self) -> bool {
        self.unseen.swap(false, Ordering::AcqRel)
    }
}

#[derive(Default)]
pub struct Watch {
    watcher: Option<RecommendedWatcher>,
    /// For each root, what was there when the watcher started.
    places: Vec<Option<Place>>,
}

#[derive(PartialEq)]
struct Place {
    /// In its real parent, where its coming and going shows.
    entry: PathBuf,
    real: Option<PathBuf>,
    /// Of a folder, since a watch does not pass to one that replaces it.
    inode: Option<u64>,
}

impl Place {
    fn of(root: &Root) -> Option<Self> {
        let entry = root.path.parent()?.canonicalize().ok()?.join(root.path.file_name()?);
        let real = root.real().ok();
        let folder = real.as_ref().and_then(|real| real.metadata().ok()).filter(|found| found.is_dir());
        Some(Self { entry, real, inode: folder.map(|found| found.ino()) })
    }

    fn paths(&self) -> impl Iterator<Item = &Path> {
        [&self.entry].into_iter().chain(&self.real).map(PathBuf::as_path)
    }
}

impl Watch {
    /// Whether every change is heard of.
    pub fn is_complete(&self) -> bool {
        self.watcher.is_some() && self.places.iter().all(Option::is_some)
    }

    /// Starts again if a root has come, gone or been replaced.
    pub fn renew(&mut self, roots: &[Root], changes: &Arc<Changes>) {
        let places: Vec<_> = roots.iter().map(Place::of).collect();
        if places != self.places {
            let warn = |error: &_| tracing::warn!("cannot watch the memory files, so each search lists them: {error}");
            self.watcher = start(&places, changes.clone()).inspect_err(warn).ok();
            self.places = places;
        }
    }
}

fn start(places: &[Option<Place>], changes: Arc<Changes>) -> notify::Result<RecommendedWatcher> {
    let paths = || places.iter().flatten().flat_map(Place::paths);
    let ours: Vec<_> = paths().map(Path::to_owned).collect();
    let on_event = move |event: notify::Result<Event>| {
        let is_ours = |path: &PathBuf| ours.iter().any(|root| path.starts_with(root) || root.starts_with(path));
        if event.map_or(true, |event| event.need_rescan() || event.paths.iter().any(is_ours)) {
            changes.unseen.store(true, Ordering::Release);
            changes.signal.notify_one();
        }
    };
    let config = Config::default().with_follow_symlinks(false).with_event_kinds(EventKindMask::CORE);
    let mut watcher = RecommendedWatcher::new(on_event, config)?;
    let folders = places.iter().flatten().filter(|place| place.inode.is_some());
    let folders: Vec<_> = folders.filter_map(|place| place.real.as_deref()).collect();
    let mut parents: Vec<_> = paths().filter_map(Path::parent).collect();
    parents.retain(|parent| !folders.iter().any(|folder| parent.starts_with(folder)));
    parents.sort();
    parents.dedup();
    parents.iter().try_for_each(|parent| watcher.watch(parent, RecursiveMode::NonRecursive))?;
    folders.iter().try_for_each(|folder| watcher.watch(folder, RecursiveMode::Recursive))?;
    Ok(watcher)
}
