//! What an archive holds. Its first entry says what the rest is.

use std::io::Read;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tar::EntryType;

use crate::clock;
use crate::home::Home;

pub const NAME: &str = "manifest.json";
pub const STATE: &str = "state";
pub const DATABASE: &str = "state/state.db";
pub const JOURNALS: [&str; 3] = ["state/state.db-wal", "state/state.db-shm", "state/state.db-journal"];
pub const OUTSIDE: &str = "outside";
pub const FOREIGN: &str =
    "it is no backup of openclaw-supervisor. For one of OpenClaw's, unpack it and use `openclaw-supervisor import`";
const PROGRAM: &str = "openclaw-supervisor";
const FORMAT: u64 = 1;
const MAX_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    program: String,
    format: u64,
    version: String,
    pub created_at: String,
    pub user_home: PathBuf,
    pub state: PathBuf,
    /// Where `outside/0`, `outside/1` and so on came from.
    pub outside: Vec<PathBuf>,
    /// Parts of the state folder that were left out. A restore keeps the ones that it finds.
    pub left_out: Vec<PathBuf>,
}

impl Manifest {
    pub fn new(home: &Home, outside: Vec<PathBuf>, left_out: Vec<PathBuf>) -> Self {
        Self {
            program: PROGRAM.into(),
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            created_at: clock::rfc3339(clock::now()),
            user_home: home.user.canonicalize().unwrap_or_else(|_| home.user.clone()),
            state: home.state.clone(),
            outside,
            left_out,
        }
    }

    pub fn read(source: impl Read) -> Result<Self> {
        let written: Value = serde_json::from_reader(source.take(MAX_BYTES)).context(FOREIGN)?;
        ensure!(written["program"] == PROGRAM, FOREIGN);
        ensure!(written["format"] == FORMAT, "it was written by a newer release; upgrade this program");
        let manifest: Self = serde_json::from_value(written).context("its manifest is damaged")?;
        let is_place = |path: &PathBuf| path.strip_prefix("/").is_ok_and(is_beneath);
        let is_sound = manifest.left_out.iter().all(|path| is_beneath(path)) && manifest.outside.iter().all(is_place);
        ensure!(is_sound, "its manifest is damaged");
        Ok(manifest)
    }
}

/// Whether an archive may hold this entry. What we open ourselves afterwards must not be a link.
pub fn belongs(name: &Path, kind: EntryType) -> bool {
    let is_usual = if name == Path::new(STATE) || name == Path::new(OUTSIDE) {
        kind.is_dir()
    } else if name == Path::new(DATABASE) {
        kind.is_file()
    } else {
        !is_journal(name) && (kind.is_file() || kind.is_dir() || kind.is_symlink())
    };
    is_usual && is_beneath(name) && (name.starts_with(STATE) || name.starts_with(OUTSIDE))
}

pub fn is_journal(name: &Path) -> bool {
    JOURNALS.iter().any(|journal| name == Path::new(journal))
}

/// Whether it names something inside whatever folder it is joined to.
pub fn is_beneath(path: &Path) -> bool {
    path.file_name().is_some() && path.components().all(|part| matches!(part, Component::Normal(_)))
}
