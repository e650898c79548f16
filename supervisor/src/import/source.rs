//! OpenClaw's folder. The older generation keeps plain files, and the newer one databases.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use openclaw_backends::parse_json;
use serde_json::Value;

use super::database::Database;
use super::{Kind, Pass, paths};
use crate::config::{Settings, parse_json5};

const MAX_FILE_BYTES: u64 = 512 << 20;
/// The formats of OpenClaw 2026.9.6.
const STATE_FORMAT: u32 = 18;
const AGENT_FORMAT: u32 = 23;

pub struct Source {
    pub folder: PathBuf,
    pub state: Option<Database>,
    pub agents: BTreeMap<String, Agent>,
    pub damages: Vec<Damage>,
}

pub struct Agent {
    /// Holds its credentials.
    pub folder: PathBuf,
    /// The older generation's index of sessions, with the transcripts beside it.
    pub index: PathBuf,
    pub database: Option<Database>,
}

/// A file that cannot be made sense of. As an error, it ends the import with a report.
#[derive(Debug, Clone)]
pub struct Damage {
    pub file: PathBuf,
    pub problem: String,
}

impl Damage {
    pub fn new(file: &Path, problem: impl Display) -> Self {
        Self { file: file.to_owned(), problem: format!("{problem:#}") }
    }
}

impl Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.file.display(), self.problem)
    }
}

impl std::error::Error for Damage {}

/// The folder's real path.
pub fn find(folder: &Path) -> Result<PathBuf> {
    let fix = "name the folder that holds openclaw.json";
    let real = folder.canonicalize().with_context(|| format!("cannot read {}; {fix}", folder.display()))?;
    let signs = ["openclaw.json", "agents", "state/openclaw.sqlite", "cron/jobs.json", "workspace"];
    ensure!(signs.iter().any(|sign| real.join(sign).exists()), "{} is not OpenClaw's; {fix}", folder.display());
    Ok(real)
}

impl Source {
    pub fn open(theirs: &Settings, scratch: &Path) -> Self {
        let (folder, mut damages) = (theirs.home.state.clone(), Vec::new());
        let found = names(&folder.join("agents")).map_err(|damage| damages.push(damage)).unwrap_or_default();
        let mut open = |file: PathBuf, format| {
            Database::open(file, format, scratch).map_err(|damage| damages.push(damage)).ok().flatten()
        };
        let state = open(folder.join("state/openclaw.sqlite"), STATE_FORMAT);
        let ids: BTreeSet<_> = found.into_iter().chain(theirs.agents.keys().cloned()).collect();
        let agents = ids.into_iter().filter(|id| !id.starts_with('.')).map(|id| {
            let own = folder.join("agents").join(&id);
            let named = |path: &Value| Some(paths::locate(&theirs.home, &path.as_str()?.replace("{agentId}", &id)));
            let entry = theirs.agents.get(&id).and_then(|agent| {
                theirs.written("agents").pointer(&format!("/{}/agentDir", agent.path.0[1..].join("/")))
            });
            let folder = entry.and_then(named).unwrap_or(own.join("agent"));
            let index = named(theirs.written("session.store")).unwrap_or(own.join("sessions/sessions.json"));
            let name = "openclaw-agent.sqlite";
            let file = Some(folder.join(name)).filter(|file| file.exists()).unwrap_or(own.join("agent").join(name));
            (id, Agent { database: open(file, AGENT_FORMAT), folder, index })
        });
        Self { agents: agents.collect(), folder, state, damages }
    }

    /// `None` if this generation has no such table.
    pub fn rows(&self, table: &str) -> Result<Option<Vec<Value>>, Damage> {
        self.state.as_ref().map_or(Ok(None), |state| state.rows(table))
    }

    /// A path for the report.
    pub fn show(&self, path: &Path) -> String {
        path.strip_prefix(&self.folder).unwrap_or(path).display().to_string()
    }
}

impl Pass<'_> {
    /// For a file of the older generation where a database has taken over.
    pub(super) fn pass_over(&mut self, file: &Path) {
        if file.exists() {
            let why = "OpenClaw's database has replaced it; `openclaw doctor --fix` moves what is left into that";
            self.report.leave_out(Kind::File, self.source.show(file), why);
        }
    }
}

/// What a folder holds, in order. One that is not there holds nothing.
pub fn names(folder: &Path) -> Result<Vec<String>, Damage> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(name).collect::<io::Result<BTreeSet<_>>>());
    Ok(Vec::from_iter(optional(folder, listed)?.unwrap_or_default()))
}

/// Without its byte order mark.
pub fn read(file: &Path) -> Result<Option<Vec<u8>>, Damage> {
    let Some(facts) = optional(file, fs::metadata(file))? else { return Ok(None) };
    if !facts.is_file() || facts.len() > MAX_FILE_BYTES {
        return Err(Damage::new(file, format!("expected a plain file of at most {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let mut bytes = fs::read(file).map_err(|error| Damage::new(file, error))?;
    if bytes.starts_with("\u{feff}".as_bytes()) {
        bytes.drain(..3);
    }
    Ok(Some(bytes))
}

pub fn read_object(file: &Path) -> Result<Option<Value>, Damage> {
    let Some(bytes) = read(file)? else { return Ok(None) };
    let text = String::from_utf8(bytes).map_err(|_| Damage::new(file, "it is not UTF-8 text"))?;
    let value = parse_json(text.as_bytes()).or_else(|_| parse_json5(&text));
    match value.map_err(|problem| Damage::new(file, format!("line {problem}")))? {
        object @ Value::Object(_) => Ok(Some(object)),
        _ => Err(Damage::new(file, "expected an object, starting with {")),
    }
}

/// An id, which may be written as a number.
pub fn id(value: &Value) -> Option<String> {
    crate::schedule::id_as_text(value).ok().flatten()
}

pub fn strings(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(id).collect()
}

pub fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn optional<T>(path: &Path, result: io::Result<T>) -> Result<Option<T>, Damage> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        result => result.map(Some).map_err(|error| Damage::new(path, error)),
    }
}
