//! The variables that a confined child starts with. Nothing else of the user's environment gets in.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use nix::unistd::geteuid;
use openclaw_sandbox::{Confinement, Launch};
use sha2::{Digest, Sha256};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::clues;
use crate::files::refresh;
use crate::paths::children;
use crate::state::private_dirs;
use crate::{Cell, Error, Fresh, Machine, read_beneath};

const INHERITED: [&str; 8] = ["LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME", "DEVELOPER_DIR"];
/// A socket's path has 104 bytes at most, and programs add up to 50 to `TMPDIR`.
const MAX_TEMP_BYTES: usize = 50;
const GIT_IDENTITY_FILE: &str = ".gitconfig-identity";
const GIT_DEADLINE: Duration = Duration::from_secs(10);
const MAX_GIT_BYTES: usize = 4096;

pub(crate) async fn environment(cell: &Cell) -> Result<Vec<(OsString, OsString)>, Error> {
    let (machine, layout) = (&cell.0.machine, &cell.0.layout);
    let temp = short(&cell.0.spec.temp);
    let own: [(&str, OsString); 11] = [
        ("HOME", layout.home.clone().into()),
        ("PATH", search_path(&layout.path).into()),
        ("SHELL", cell.shell()?.into()),
        ("TMPDIR", temp.into()),
        ("LANG", if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" }.into()),
        ("TERM", "dumb".into()),
        ("GIT_TERMINAL_PROMPT", "0".into()),
        // As root, GNU tar restores owners and fails when it cannot; a child has no capability for that.
        ("TAR_OPTIONS", "--no-same-owner".into()),
        // A look for updates would ask a person about a host that the work does not need.
        ("NPM_CONFIG_UPDATE_NOTIFIER", "false".into()),
        ("PIP_DISABLE_PIP_VERSION_CHECK", "1".into()),
        // In place of the system's, which may hold credentials. A repository's own name and email still win.
        ("GIT_CONFIG_SYSTEM", git_config(cell).await.unwrap_or_else(|| "/dev/null".into()).into()),
    ];
    let inherited = machine.0.environment.iter().filter(|(name, _)| INHERITED.contains(&name.as_str()));
    let found = inherited.chain(&machine.0.installed().variables).map(|(name, value)| (name.into(), value.into()));
    Ok(own.into_iter().map(|(name, value)| (name.into(), value)).chain(found).collect())
}

pub(crate) fn search_path(folders: &[PathBuf]) -> String {
    folders.iter().filter_map(|folder| folder.to_str()).collect::<Vec<_>>().join(":")
}

/// `temp`, or a link to it that is short enough and the same every time.
fn short(temp: &Path) -> PathBuf {
    let make_link = || {
        let folder = PathBuf::from(format!("/tmp/claw-{}", geteuid()));
        let link = folder.join(hex::encode(&Sha256::digest(temp.as_os_str().as_encoded_bytes())[..8]));
        private_dirs(&folder)?;
        let found = folder.symlink_metadata()?;
        if !found.is_dir() || found.uid() != geteuid().as_raw() || found.mode() & 0o077 != 0 {
            return Err(io::Error::other(format!("{} is not ours alone", folder.display())));
        }
        match symlink(temp, &link) {
            Ok(()) => children(&folder).filter(|old| !old.exists()).for_each(|old| drop(fs::remove_file(old))),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
        Ok(link)
    };
    if temp.as_os_str().len() <= MAX_TEMP_BYTES {
        return temp.to_owned();
    }
    make_link().unwrap_or_else(|error| {
        tracing::warn!("TMPDIR may be too long for sockets, as no short link to it could be made: {error}");
        temp.to_owned()
    })
}

/// A file with the user's name and email. Without them only a commit fails, so no trouble here stops a child.
async fn git_config(cell: &Cell) -> Option<PathBuf> {
    // The cells of one agent share the file.
    static WRITING: Mutex<()> = Mutex::new(());
    let (machine, home) = (&cell.0.machine, &cell.0.layout.home);
    if cell.is_guest() {
        return None;
    }
    let warn = |error: &io::Error| tracing::warn!("git in the sandbox will not have the user's name: {error}");
    let identity = machine.0.git_identity.get_or_try_init(|| git_identity(machine)).await;
    let identity = identity.inspect_err(warn).ok().filter(|identity| !identity.is_empty())?;
    let _writing = WRITING.lock();
    if read_beneath(home, GIT_IDENTITY_FILE, identity.len() + 1).ok().flatten().as_ref() != Some(identity) {
        refresh(home, GIT_IDENTITY_FILE.as_ref(), &Fresh::File(identity.clone().into())).inspect_err(warn).ok()?;
    }
    Some(home.join(GIT_IDENTITY_FILE))
}

/// Asks git itself, which knows about includes and where the files are.
async fn git_identity(machine: &Machine) -> io::Result<String> {
    let (home, environment) = (&machine.0.user_home, machine.0.user_environment());
    // On a Mac without the developer tools, running git opens a dialog.
    let configured = [".gitconfig", ".config/git/config"].iter().any(|name| home.join(name).exists())
        || ["GIT_CONFIG_GLOBAL", "XDG_CONFIG_HOME"].iter().any(|name| environment.contains_key(*name));
    let Some(git) = machine.find_program("git").filter(|_| configured) else { return Ok(String::new()) };

    let mut launch = Launch::new(git, "/", Confinement::Unconfined);
    let keys = r"^(user\.name|user\.email|init\.defaultbranch)$";
    launch.args = ["config", "--includes", "--null", "--get-regexp", keys].map(OsString::from).into();
    launch.env = environment.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    launch.env.push(("HOME".into(), home.into()));
    let mut child = openclaw_sandbox::spawn(launch).await.map_err(io::Error::other)?;
    let mut stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?.take(MAX_GIT_BYTES as u64);
    let mut listing = String::new();
    timeout(GIT_DEADLINE, stdout.read_to_string(&mut listing)).await??;
    Ok(clues::git_config(&listing))
}
