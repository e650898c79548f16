//! Pinning down what a command means, so that it cannot come to mean something else while it waits for an answer.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::paths::{absolute, follow, is_program};
use crate::profile::{Grant, search_path};
use crate::{Cell, Error};

/// Linux takes 128 KiB in one argument.
const MAX_COMMAND_BYTES: usize = 127 * 1024;
/// One stream keeps output in order. Stdin is not left a closed pipe, which `rg` would search in place of the folder.
const PROLOGUE: &str = "exec </dev/null 2>&1; ";
const PROLOGUE_APART: &str = "exec </dev/null; ";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ExecRequest {
    /// One bash script.
    pub command: String,
    /// As [`Cell::absolute`] takes it. The default is the workspace.
    pub workdir: Option<PathBuf>,
    /// Variables that change which code the shell or the loader runs are refused. Judge the rest as prefixes.
    pub env: BTreeMap<String, String>,
    pub timeout: Duration,
    pub widening: Widening,
    /// Absolute paths of the programs and scripts that the command was judged by. The plan is void if one changes.
    pub programs: Vec<PathBuf>,
}

/// More than the sandbox gives, for one command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Widening {
    #[default]
    None,
    /// Paths that exist. Here `~` is the user's home. In a [`Plan`] they are real paths, fit to show on a card.
    Paths { read: Vec<PathBuf>, write: Vec<PathBuf> },
    /// As the user, with their environment less our secrets.
    Elevated,
}

/// Exactly what will run. It holds nothing of the user's environment but `PATH`, so it can be stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    machine: String,
    workspace: PathBuf,
    command: String,
    cwd: PathBuf,
    cwd_inode: u64,
    env: BTreeMap<String, String>,
    timeout: Duration,
    widening: Widening,
    shell: Stamp,
    programs: Vec<Stamp>,
    stderr_apart: bool,
}

/// A file as it was. No program can set the time of the last change back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Stamp {
    path: PathBuf,
    real: PathBuf,
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    fn take(path: &Path) -> Result<Self, Error> {
        Self::of(path).map_err(Error::at("examine", path))
    }

    fn of(path: &Path) -> io::Result<Self> {
        let (real, found) = (path.canonicalize()?, path.metadata()?);
        Ok(Self { path: path.to_owned(), real, size: found.len(), changed: (found.ctime(), found.ctime_nsec()) })
    }
}

impl Plan {
    pub fn command(&self) -> &str {
        &self.command
    }

    /// The real path of the working folder.
    pub fn cwd(&self) -> &Path {
        &self.cwd
    }

    /// The request's variables, and `PATH`.
    pub fn env(&self) -> &BTreeMap<String, String> {
        &self.env
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    pub fn widening(&self) -> &Widening {
        &self.widening
    }

    /// For a caller that wants stderr by itself, and names the deadline only when it runs the plan.
    pub(crate) fn with_stderr_apart(self, timeout: Duration) -> Self {
        Self { stderr_apart: true, timeout, ..self }
    }

    /// Makes the plan void if one of `programs` changes.
    pub fn bound_to(self, programs: &[PathBuf]) -> Result<Self, Error> {
        Ok(Self { programs: programs.iter().map(|path| Stamp::take(path)).collect::<Result<_, _>>()?, ..self })
    }

    /// The variables that the request gave.
    pub fn overrides(&self) -> Vec<(&str, &str)> {
        let given = self.env.iter().filter(|(name, _)| *name != "PATH");
        given.map(|(name, value)| (name.as_str(), value.as_str())).collect()
    }

    pub(super) fn has_stderr_apart(&self) -> bool {
        self.stderr_apart
    }

    pub(super) fn shell(&self) -> &Path {
        &self.shell.path
    }

    pub(super) fn shell_args(&self) -> [String; 4] {
        let prologue = if self.stderr_apart { PROLOGUE_APART } else { PROLOGUE };
        ["--noprofile".into(), "--norc".into(), "-c".into(), format!("{prologue}{}", self.command)]
    }

    pub(super) fn grants(&self) -> Vec<Grant> {
        let Widening::Paths { read, write } = &self.widening else { return Vec::new() };
        let read = read.iter().map(|path| Grant::asked(path.clone(), false, "`readPaths`"));
        read.chain(write.iter().map(|path| Grant::asked(path.clone(), true, "`writePaths`"))).collect()
    }

    pub(super) fn verify(&self, cell: &Cell) -> Result<(), Error> {
        if self.machine != cell.0.machine.0.name || self.workspace != cell.workspace() {
            return Err(Error::Stale("the agent's machine or workspace has changed".to_owned()));
        }
        let opened = match &self.widening {
            Widening::Paths { read, write } => [&read[..], write].concat(),
            Widening::None | Widening::Elevated => Vec::new(),
        };
        let moved = opened.iter().chain([&self.cwd]).filter(|path| path.canonicalize().ok().as_ref() != Some(path));
        let replaced = Some(&self.cwd).filter(|cwd| !cwd.metadata().is_ok_and(|found| found.ino() == self.cwd_inode));
        let stamps = self.programs.iter().chain([&self.shell]);
        let rewritten =
            stamps.filter(|stamp| Stamp::of(&stamp.path).ok().as_ref() != Some(stamp)).map(|stamp| &stamp.path);
        match moved.chain(replaced).chain(rewritten).next() {
            Some(path) => Err(Error::Stale(format!("{} has changed", path.display()))),
            None => Ok(()),
        }
    }
}

impl Cell {
    /// Resolves and checks a request without running anything, so that nobody is asked about what could not run.
    pub fn prepare(&self, request: ExecRequest) -> Result<Plan, Error> {
        let ExecRequest { command, workdir, mut env, timeout, widening, programs } = request;
        check(&command, &env, timeout).map_err(Error::Request)?;
        let machine = &self.0.machine.0;
        let opened = |paths: Vec<PathBuf>| {
            paths
                .iter()
                .map(|path| existing(&absolute(path, &machine.user_home, self.workspace())))
                .collect::<Result<_, _>>()
        };
        let widening = match widening {
            Widening::Paths { read, write } if read.is_empty() && write.is_empty() => Widening::None,
            Widening::Paths { read, write } => Widening::Paths { read: opened(read)?, write: opened(write)? },
            other => other,
        };
        let path = match widening {
            Widening::Elevated => self.elevated_path(),
            Widening::None | Widening::Paths { .. } => self.0.layout.path.clone(),
        };
        env.insert("PATH".to_owned(), search_path(&path));

        let cwd = existing(&self.absolute(workdir.unwrap_or_default()))?;
        let folder = cwd.metadata().ok().filter(|found| found.is_dir());
        let folder = folder.ok_or_else(|| Error::Request(format!("`workdir` {} is not a folder", cwd.display())))?;
        let plan = Plan {
            machine: machine.name.clone(),
            workspace: self.workspace().to_owned(),
            cwd_inode: folder.ino(),
            shell: Stamp::take(&self.shell()?)?,
            programs: Vec::new(),
            stderr_apart: false,
            command,
            cwd,
            env,
            timeout,
            widening,
        };
        if matches!(plan.widening, Widening::Paths { .. }) {
            self.check(plan.grants())?;
        }
        plan.bound_to(&programs)
    }

    /// The first bash that the agent cannot replace.
    pub(crate) fn shell(&self) -> Result<PathBuf, Error> {
        let mut candidates = self.0.layout.path.iter().map(|folder| folder.join("bash"));
        let shell = candidates.find(|path| is_program(path) && self.is_fixed(path));
        shell.ok_or_else(|| Error::ProgramNotFound("bash".to_owned()))
    }

    /// A person who approves `git push` does not mean a `git` that the agent wrote.
    fn elevated_path(&self) -> Vec<PathBuf> {
        let user_path = &self.0.machine.0.user_path;
        let further = self.0.layout.path.iter().filter(|folder| !user_path.contains(folder));
        user_path.iter().chain(further).filter(|folder| self.is_fixed(folder)).cloned().collect()
    }

    fn is_fixed(&self, path: &Path) -> bool {
        follow(path).is_ok_and(|followed| !followed.depends_on(&self.0.layout.untrusted))
    }
}

fn existing(path: &Path) -> Result<PathBuf, Error> {
    path.canonicalize().map_err(|error| Error::Request(format!("{} cannot be used: {error}", path.display())))
}

fn check(command: &str, env: &BTreeMap<String, String>, timeout: Duration) -> Result<(), String> {
    if command.trim().is_empty() || command.contains('\0') {
        return Err("`command` must be a shell command, with no NUL character".to_owned());
    }
    if command.len() > MAX_COMMAND_BYTES {
        return Err(format!(
            "`command` is over the limit of {} KiB; write it to a file and run that",
            MAX_COMMAND_BYTES >> 10
        ));
    }
    if timeout.is_zero() {
        return Err("the timeout must be more than zero".to_owned());
    }
    for (name, value) in env {
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        if !is_name || value.contains('\0') || name.len() + value.len() > MAX_COMMAND_BYTES {
            return Err(format!("`env` has an entry that is not a valid variable: {name:?}"));
        }
        if redirects_code(name) {
            return Err(format!("`env` cannot set {name}, which changes what runs; set it in the command itself"));
        }
    }
    Ok(())
}

/// Whether a variable makes the shell run something other than the command as it reads.
fn redirects_code(name: &str) -> bool {
    ["PATH", "CDPATH", "ENV", "SHELLOPTS", "PS4", "POSIXLY_CORRECT", "GCONV_PATH", "EXECIGNORE"].contains(&name)
        || ["BASH", "LD_", "DYLD_"].iter().any(|start| name.starts_with(start))
}
