//! A service starts without a login shell, so it is given a `PATH` that finds what the shell finds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::unit::fits;
use crate::paths::{absolute, find_program};
use crate::profile::Installed;

/// Where the agents' installers put them. They may not be there yet.
const USUAL: &[&str] = &[
    "~/.local/bin",
    "~/.claude/local",
    #[cfg(target_os = "macos")]
    "/opt/homebrew/bin",
];

/// The shell's own folders first, in their order.
pub fn gather(home: &Path) -> Vec<PathBuf> {
    let shell = std::env::var_os("PATH").unwrap_or_default();
    let shell: Vec<_> = std::env::split_paths(&shell).filter(|folder| folder.is_absolute()).map(lasting).collect();
    let usual = USUAL.iter().map(|folder| absolute(folder.as_ref(), home, home));
    let toolchains = Installed::discover(home, &shell, &BTreeMap::new()).program_folders;
    let mut folders = Vec::new();
    for folder in shell.into_iter().chain(usual).chain(toolchains) {
        if !folders.contains(&folder) && fits(folder.as_os_str()).is_some_and(|text| !text.contains(':')) {
            folders.push(folder);
        }
    }
    folders
}

/// fnm gives each shell a link of its own, which is gone after a reboot.
fn lasting(folder: PathBuf) -> PathBuf {
    let is_passing = folder.iter().any(|name| name == "fnm_multishells");
    folder.canonicalize().ok().filter(|_| is_passing).unwrap_or(folder)
}

/// By its link on `PATH` if it has one, as that outlasts an upgrade.
pub fn own_program(name: &str, folders: &[PathBuf]) -> Result<PathBuf> {
    let real = std::env::current_exe().and_then(|path| path.canonicalize()).context("cannot find our own program")?;
    Ok(find_program(name, folders).filter(|found| found.canonicalize().is_ok_and(|it| it == real)).unwrap_or(real))
}
