//! Runs the managers' own programs, and writes where only root may.

use std::fs::{self, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::unistd::geteuid;

/// Long enough for a password to be typed, or for work to drain.
const TIMEOUT: Duration = Duration::from_secs(600);
const PAUSE: Duration = Duration::from_millis(25);

/// With whose rights something is done.
#[derive(Clone, Copy, PartialEq)]
pub enum Rights {
    User,
    Root,
}

pub struct Finished {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Rights {
    /// Returns what it printed, having succeeded.
    pub fn run(self, words: &[&str]) -> Result<String> {
        let through = (self == Self::Root && !geteuid().is_root()).then_some("sudo");
        let words: Vec<_> = through.into_iter().chain(words.iter().copied()).collect();
        let finished = finish(Command::new(words[0]).args(&words[1..]))?;
        if !finished.succeeded {
            bail!("`{}` failed: {}", words.join(" "), finished.stderr.trim());
        }
        Ok(finished.stdout)
    }

    /// Neither manager takes a file that others could change.
    pub fn write(self, path: &Path, text: &str) -> Result<()> {
        let write = || {
            let folder = path.parent().context("it has no folder")?;
            let mut draft = match self {
                Self::User => fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder))?,
                Self::Root => tempfile::NamedTempFile::new()?,
            };
            draft.write_all(text.as_bytes())?;
            draft.as_file().set_permissions(Permissions::from_mode(0o644))?;
            draft.as_file().sync_all()?;
            match self {
                Self::User => Ok(draft.persist(path).map(drop)?),
                Self::Root => self
                    .run(&["install", "-m", "644", &draft.path().to_string_lossy(), &path.to_string_lossy()])
                    .map(drop),
            }
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn remove(self, path: &Path) -> Result<()> {
        match self {
            Self::User => fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display())),
            Self::Root => self.run(&["rm", "-f", &path.to_string_lossy()]).map(drop),
        }
    }
}

pub fn finish(command: &mut Command) -> Result<Finished> {
    let name = command.get_program().to_string_lossy().into_owned();
    // Files, since a pipe could be held open by whatever it starts.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut child = match command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => bail!("there is no `{name}` on PATH"),
        spawned => spawned.with_context(|| format!("cannot run `{name}`"))?,
    };
    let Some(status) = wait(TIMEOUT, || Ok(child.try_wait()?))? else {
        let _ = (child.kill(), child.try_wait());
        bail!("`{name}` did not finish within {} seconds", TIMEOUT.as_secs());
    };
    let text = |mut file: fs::File| -> io::Result<String> {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok(Finished { succeeded: status.success(), stdout: text(stdout)?, stderr: text(stderr)? })
}

/// `None` if `probe` still has nothing after `limit`.
pub fn wait<T>(limit: Duration, mut probe: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let start = Instant::now();
    loop {
        match probe()? {
            None if start.elapsed() < limit => std::thread::sleep(PAUSE),
            found => return Ok(found),
        }
    }
}
