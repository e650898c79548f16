//! Resolves a profile's paths, and refuses those that would expose something protected.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Profile, system};
use crate::error::Error;
use crate::followed::{Followed, Link};
use crate::{keeper, os};

/// Paths with no symbolic link in them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Grants {
    pub read: Vec<PathBuf>,
    /// None lies inside another.
    pub write: Vec<PathBuf>,
    /// System folders that may be listed, though only some of their entries may be read.
    pub list: Vec<PathBuf>,
}

impl Grants {
    pub fn of(profile: &Profile) -> Result<Self, Error> {
        let resolve = |paths: &[PathBuf]| paths.iter().map(|path| Route::to(path)).collect::<Result<Vec<_>, _>>();
        let protected = resolve(&profile.protected)?;
        let binary = resolve(&keeper::binary().into_iter().chain(os::running_binary().ok()).collect::<Vec<_>>())?;
        let write = resolve(&profile.write)?;
        let mut read = resolve(&profile.read)?;
        read.retain(Route::exists);

        for grant in &write {
            grant.real.metadata().map_err(|source| Error::BadPath { path: grant.named.clone(), source })?;
            // Whoever can replace a link on the way to a file can replace the file.
            let rerouted = |target: &Route| target.links.iter().any(|link| link.place.starts_with(&grant.real));
            grant.refuse(protected.iter().chain(&binary).find(|target| grant.covers(target) || rerouted(target)))?;
        }
        for grant in &read {
            grant.refuse(protected.iter().find(|target| grant.covers(target)))?;
        }

        let mut grants = system::grants(&protected.iter().map(|target| target.real.clone()).collect::<Vec<_>>());
        let suspect = |link: &Link| {
            write.iter().any(|grant| link.place.starts_with(&grant.real))
                || profile.shared.iter().any(|folder| link.place.starts_with(folder))
                || protected.iter().any(|area| link.target != area.real && link.target.starts_with(&area.real))
        };
        grants.write = outermost(trusted(&write, &[], suspect)?);
        let granted = [grants.read.as_slice(), &grants.write].concat();
        grants.read.extend(trusted(&read, &granted, suspect)?);
        Ok(grants)
    }
}

/// The real paths of `routes`. One that follows a suspect link passes only if it adds nothing to the others.
fn trusted(routes: &[Route], granted: &[PathBuf], suspect: impl Fn(&Link) -> bool) -> Result<Vec<PathBuf>, Error> {
    let sound = routes.iter().filter(|route| !route.links.iter().any(&suspect));
    let sound: Vec<_> = sound.map(|route| route.real.clone()).collect();
    for route in routes {
        if let Some(link) = route.links.iter().find(|link| suspect(link))
            && !sound.iter().chain(granted).any(|path| route.real.starts_with(path))
        {
            let (grant, link, real) = (route.named.clone(), link.place.clone(), route.real.clone());
            return Err(Error::Redirected { grant, link, real });
        }
    }
    Ok(sound)
}

fn outermost(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}

/// Where a path leads and how. What does not exist yet is taken as written.
struct Route {
    named: PathBuf,
    real: PathBuf,
    links: Vec<Link>,
    /// Device and inode of `real` and of each folder above it, which see through bind mounts and letter case.
    lineage: Vec<Option<(u64, u64)>>,
}

impl Route {
    fn to(path: &Path) -> Result<Self, Error> {
        let bad = |source| Error::BadPath { path: path.into(), source };
        if !path.is_absolute() {
            return Err(bad(io::Error::new(io::ErrorKind::InvalidInput, "it must be an absolute path")));
        }
        // A child cannot search a folder that we cannot.
        let Followed { real, links } =
            Followed::taking_as_written(path, &[io::ErrorKind::PermissionDenied]).map_err(bad)?;
        let lineage = real.ancestors().map(|path| path.metadata().ok().map(|meta| (meta.dev(), meta.ino()))).collect();
        Ok(Self { named: path.into(), real, links, lineage })
    }

    fn exists(&self) -> bool {
        self.lineage[0].is_some()
    }

    fn covers(&self, other: &Self) -> bool {
        other.real.starts_with(&self.real) || (self.exists() && other.lineage.contains(&self.lineage[0]))
    }

    fn refuse(&self, exposed: Option<&Self>) -> Result<(), Error> {
        exposed
            .map_or(Ok(()), |target| Err(Error::Exposes { grant: self.named.clone(), protected: target.named.clone() }))
    }
}
