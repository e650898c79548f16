//! What a cell's children may read and write, and the environment that makes their tools work there.
//!
//! The system's own files are the sandbox's business. This adds the cell's folders, the settings, and what is installed.

mod clues;
mod environment;
mod installed;
mod program;
mod toolchains;

use std::path::{Path, PathBuf};

use openclaw_sandbox::Profile;

use crate::paths::{absolute, follow, within};
use crate::state::private_dirs;
use crate::{CellSpec, Error, Machine, WorkspaceAccess};
pub(crate) use environment::{environment, search_path};
pub(crate) use installed::{Installed, is_system};
pub(crate) use program::needs_of;

const WORKSPACE: &str = "the agent's `workspace`";
const PRIVATE_FOLDERS: &str = "the agent's private folders";

/// One path that a child may use.
#[derive(Clone, Debug)]
pub(crate) struct Grant {
    path: PathBuf,
    write: bool,
    /// What to tell the person to change.
    source: &'static str,
    /// Chosen by our own code, so it may lie inside the state folder.
    ours: bool,
}

impl Grant {
    pub fn ours(path: PathBuf, write: bool, source: &'static str) -> Self {
        Self { path, write, source, ours: true }
    }

    pub fn asked(path: PathBuf, write: bool, source: &'static str) -> Self {
        Self { path, write, source, ours: false }
    }
}

/// The part of a cell's profile that all its children share.
pub(crate) struct Layout {
    /// Real paths, like `home` and `state`.
    pub workspace: PathBuf,
    pub home: PathBuf,
    pub state: PathBuf,
    pub access: WorkspaceAccess,
    /// Each both as it was named and as it really is.
    pub writable: Vec<PathBuf>,
    /// Those, and the folders that other cells can write. Nothing in them is taken at its word.
    pub untrusted: Vec<PathBuf>,
    /// The children's `PATH`.
    pub path: Vec<PathBuf>,
    grants: Vec<Grant>,
    /// Real paths of the parts of toolchains that are granted.
    toolchains: Vec<PathBuf>,
    /// Real paths of the workspaces that this cell may not see.
    hidden: Vec<PathBuf>,
}

impl Layout {
    pub fn new(machine: &Machine, spec: &CellSpec, shared: &[PathBuf]) -> Result<Self, Error> {
        let of_user = |path: &PathBuf| absolute(path, &machine.0.user_home, &spec.workspace);
        let access = spec.settings.workspace_access(spec.main_session);
        let (workspace, withheld) = match access {
            WorkspaceAccess::None => (spec.home.with_added_extension("scratch"), Some(&spec.workspace)),
            WorkspaceAccess::Ro | WorkspaceAccess::Rw => (spec.workspace.clone(), None),
        };
        let mut grants = vec![Grant::ours(workspace.clone(), access != WorkspaceAccess::Ro, WORKSPACE)];
        grants
            .extend([&spec.home, &spec.state, &spec.temp].map(|path| Grant::ours(path.clone(), true, PRIVATE_FOLDERS)));
        // In a shared folder, a link could appear on the way and have this make one elsewhere.
        let own_folders = grants.iter().map(|grant| grant.path.as_path()).filter(|folder| !within(folder, shared));
        for folder in own_folders.chain(spec.lane_lock.as_deref().and_then(Path::parent)) {
            private_dirs(folder).map_err(Error::at("make", folder))?;
        }
        let prepended: Vec<_> = spec.path_prepend.iter().map(of_user).collect();
        grants.extend(spec.read.iter().map(|path| Grant::ours(path.clone(), false, "the agent's skills")));
        grants.extend(prepended.iter().map(|path| Grant::asked(path.clone(), false, "`tools.exec.pathPrepend`")));
        grants.extend(spec.settings.read.iter().map(|path| Grant::asked(of_user(path), false, "`sandbox.read`")));
        grants.extend(spec.settings.write.iter().map(|path| Grant::asked(of_user(path), true, "`sandbox.write`")));

        let workspace = real(&workspace)?;
        let hidden = spec.other_workspaces.iter().chain(withheld).map(|path| real(path));
        let mut layout = Self {
            hidden: hidden
                .filter(|other| !other.as_ref().is_ok_and(|other| *other == workspace))
                .collect::<Result<_, _>>()?,
            home: real(&spec.home)?,
            state: real(&spec.state)?,
            workspace,
            access,
            writable: Vec::new(),
            untrusted: Vec::new(),
            path: Vec::new(),
            toolchains: Vec::new(),
            grants,
        };
        for grant in layout.grants.iter().filter(|grant| grant.write) {
            layout.writable.extend([grant.path.clone(), real(&grant.path)?]);
        }
        layout.untrusted = [&layout.writable[..], shared].concat();
        if access == WorkspaceAccess::Ro && within(&layout.workspace, &layout.writable) {
            let problem = "it opens the workspace for writing, though `sandbox.workspaceAccess` is \"ro\"".to_owned();
            return Err(Error::Setting { setting: "`sandbox.write`", problem });
        }

        let installed = machine.0.installed();
        layout.toolchains = layout.harmless(machine, &installed.read);
        let readable = layout.readable();
        for folder in prepended.iter().chain(&machine.0.user_path).chain(&installed.program_folders) {
            // A program that is found and cannot be run would hide one that can.
            let usable = real(folder).is_ok_and(|real| is_system(&real) || within(&real, &readable));
            if usable && !layout.path.contains(folder) && !folder.to_string_lossy().contains(':') {
                layout.path.push(folder.clone());
            }
        }
        Ok(layout)
    }

    /// The real paths that every child can read, besides the system's.
    pub fn readable(&self) -> Vec<PathBuf> {
        let granted = self.grants.iter().filter_map(|grant| real(&grant.path).ok());
        granted.chain(self.toolchains.iter().cloned()).collect()
    }

    /// The real paths that nothing asked for may overlap.
    pub fn forbidden(&self, machine: &Machine) -> Vec<PathBuf> {
        machine.0.protected().iter().filter_map(|path| real(path).ok()).chain(self.hidden.iter().cloned()).collect()
    }

    /// As much of `paths` as can be granted unasked. Nobody named them, so what is unsafe is left out, not refused.
    pub fn harmless(&self, machine: &Machine, paths: &[PathBuf]) -> Vec<PathBuf> {
        let forbidden = self.forbidden(machine);
        let holes = [&forbidden[..], &machine.0.installed().left_out].concat();
        let home = real(&machine.0.user_home).ok();
        let mut granted = Vec::new();
        for followed in paths.iter().filter_map(|path| follow(path).ok()) {
            let too_wide = home.as_ref().is_some_and(|home| home.starts_with(&followed.real));
            if !followed.depends_on(&self.untrusted) && !too_wide && !within(&followed.real, &forbidden) {
                installed::carve(followed.real, &holes, &mut granted);
            }
        }
        granted
    }

    /// The sandbox itself refuses a grant at or above something protected. This refuses one inside it.
    pub fn profile(&self, machine: &Machine, extra: &[Grant]) -> Result<Profile, Error> {
        let forbidden = self.forbidden(machine);
        let user_keys = machine.0.user_keys().iter().map(|path| real(path)).collect::<Result<Vec<_>, _>>()?;
        let credentials = &machine.0.installed().left_out;
        let protected = [&machine.0.protected()[..], &self.hidden].concat();
        let mut profile = Profile { protected, ..Profile::default() };
        // A secret may have been named since the toolchains were looked at.
        self.toolchains.iter().for_each(|tree| installed::carve(tree.clone(), &forbidden, &mut profile.read));
        let mut named = Vec::new();
        for grant in self.grants.iter().chain(extra) {
            let path = real(&grant.path)?;
            let is_own = [&self.workspace, &self.home].iter().any(|own| path.starts_with(own));
            let closed = if grant.ours || is_own { &user_keys } else { &forbidden };
            if let Some(area) = closed.iter().find(|area| path.starts_with(area)) {
                return Err(Error::exposes(grant.source, grant.path.clone(), area.clone()));
            }
            named.push(path);
            if grant.write { &mut profile.write } else { &mut profile.read }.push(grant.path.clone());
        }
        // This takes them out of the system's folders. A person who names such a folder gets all of it.
        profile.protected.extend(credentials.iter().filter(|path| !within(path, &named)).cloned());
        Ok(profile)
    }

    /// Names the setting behind a path that the sandbox would not take.
    pub fn blame(&self, error: openclaw_sandbox::Error, extra: &[Grant]) -> Error {
        use openclaw_sandbox::Error::{BadPath, Exposes, Redirected};
        let (Exposes { grant: path, .. } | Redirected { grant: path, .. } | BadPath { path, .. }) = &error else {
            return error.into();
        };
        let culprit =
            self.grants.iter().chain(extra).filter(|grant| grant.path == *path).max_by_key(|grant| grant.write);
        match (culprit, error) {
            (Some(Grant { source, .. }), Exposes { grant, protected }) => Error::exposes(source, grant, protected),
            (Some(Grant { source, .. }), error) => Error::Setting { setting: source, problem: error.to_string() },
            (None, error) => error.into(),
        }
    }
}

fn real(path: &Path) -> Result<PathBuf, Error> {
    follow(path).map(|followed| followed.real).map_err(Error::at("resolve", path))
}
