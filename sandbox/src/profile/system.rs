//! The system files that every child may read.
//!
//! Grants only add. To keep something back from a system folder, we grant its other entries one by one.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use nix::unistd::{AccessFlags, access};

use super::Grants;
use crate::os;

/// Searching `/etc` costs more than starting a child, so the result is kept for a while.
const FRESH_FOR: Duration = Duration::from_secs(60);

/// The system's folders, less anything `protected` that lies in them.
pub(super) fn grants(protected: &[PathBuf]) -> Grants {
    let public = public();
    let mut grants = Grants { list: public.list, ..Grants::default() };
    for path in public.read {
        grant_around(path, protected, &mut grants);
    }
    grants
}

fn public() -> Grants {
    static CACHE: Mutex<Option<(Instant, Grants)>> = Mutex::new(None);
    let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    cache.take_if(|(made, _)| made.elapsed() > FRESH_FOR);
    cache.get_or_insert_with(|| (Instant::now(), survey())).1.clone()
}

fn survey() -> Grants {
    let mut secrets = vec![];
    if let Ok(settings) = fs::canonicalize("/etc") {
        find_secrets(&settings, &mut secrets);
    }
    let mut roots: Vec<_> = os::SYSTEM_PATHS.iter().filter_map(|path| fs::canonicalize(path).ok()).collect();
    roots.sort();
    roots.dedup_by(|inner, outer| inner.starts_with(outer));
    let mut grants = Grants::default();
    for root in roots {
        grant_around(root, &secrets, &mut grants);
    }
    grants
}

/// Finds what we can read and the public cannot. For root that is password hashes, host keys and the like.
fn find_secrets(folder: &Path, secrets: &mut Vec<PathBuf>) {
    for entry in entries(folder) {
        let (path, Ok(meta)) = (entry.path(), entry.metadata()) else { continue };
        let public = if meta.is_dir() { 0o001 } else { 0o004 };
        if meta.mode() & public == 0 {
            if access(&path, AccessFlags::R_OK).is_ok() {
                secrets.push(path);
            }
        } else if meta.is_dir() {
            find_secrets(&path, secrets);
        }
    }
}

fn grant_around(path: PathBuf, holes: &[PathBuf], grants: &mut Grants) {
    if !holes.iter().any(|hole| hole.starts_with(&path)) {
        grants.read.push(path);
    } else if !holes.contains(&path) {
        for entry in entries(&path) {
            grant_around(entry.path(), holes, grants);
        }
        grants.list.push(path);
    }
}

/// Links are left out, since what counts is where they lead; so are names that JSON cannot carry.
fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> {
    let plain = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|kind| !kind.is_symlink());
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter(plain)
        .filter(|entry| entry.file_name().to_str().is_some())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn what_the_public_cannot_read_is_kept_back() {
        let scratch = tempfile::tempdir().unwrap();
        let at = |name: &str| scratch.path().join(name);
        for (name, mode) in [("open/", 0o755), ("ssl/", 0o755), ("ssl/private/", 0o710), ("ssl/certs/", 0o755)] {
            fs::create_dir(at(name)).unwrap();
            fs::set_permissions(at(name), PermissionsExt::from_mode(mode)).unwrap();
        }
        for (name, mode) in [("passwd", 0o644), ("shadow", 0o640), ("ssl/private/key", 0o644), ("ours.json", 0o644)] {
            fs::write(at(name), "").unwrap();
            fs::set_permissions(at(name), PermissionsExt::from_mode(mode)).unwrap();
        }
        symlink("shadow", at("alias")).unwrap();

        let (mut holes, mut grants) = (vec![at("ours.json")], Grants::default());
        find_secrets(scratch.path(), &mut holes);
        grant_around(scratch.path().into(), &holes, &mut grants);
        grants.read.sort();
        assert_eq!(grants.read, ["open", "passwd", "ssl/certs"].map(at));
        assert_eq!(grants.list, ["ssl", ""].map(at));
    }
}
