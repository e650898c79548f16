//! Brings an OpenClaw folder, of either generation, into the state folder.
//!
//! Every import is first rehearsed on a scratch copy of the store, which is all that a dry run does. Only one that
//! meets no damage is made for real, as one commit with its files.

mod advice;
mod approvals;
mod audience;
mod config;
mod credentials;
mod database;
mod devices;
mod files;
mod jobs;
mod moves;
mod names;
mod paths;
mod publish;
mod report;
mod senders;
mod sessions;
mod source;
mod transcript;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use moves::Moves;
use publish::{Content, Published};
pub use report::{Item, Kind, Report};
use source::{Damage, Source};

use crate::config::{Secrets, Settings};
use crate::home::Home;
use crate::store::{self, Store, Tx, imports};

/// Hears which step has begun.
pub type Progress = fn(&str);
type Part = fn(&mut Pass) -> Result<()>;

/// The config comes first, since the others are judged by it. Credentials precede the transcripts that may quote them.
const PARTS: [(&str, Part); 9] = [
    ("config", config::import),
    ("workspaces and skills", files::import),
    ("credentials", credentials::import),
    ("exec approvals", approvals::import),
    ("devices", devices::import),
    ("senders", senders::import),
    ("jobs", jobs::import),
    ("sessions", sessions::import),
    ("defaults", advice::give),
];

struct Import {
    source: Source,
    home: Home,
    moves: Moves,
    /// The source's config.
    theirs: Settings,
    /// The config that is here already. Its error counts only if it stays.
    ours: Result<Settings>,
    progress: Progress,
}

/// One walk through the source. It changes the store, and only plans the files.
struct Pass<'a> {
    source: &'a Source,
    home: &'a Home,
    moves: &'a Moves,
    theirs: &'a Settings,
    ours: &'a Result<Settings>,
    /// The config that holds afterwards.
    settings: &'a Settings,
    tx: &'a Tx<'a>,
    files: IndexMap<PathBuf, Content>,
    report: Report,
}

pub async fn run(home: &Home, folder: &Path, dry_run: bool, progress: Progress) -> Result<Report> {
    let folder = source::find(folder)?;
    check_apart(home, &folder)?;
    let lock = || home.lock().context("an import needs the supervisor to be stopped");
    let early_lock = (!dry_run && home.state.exists()).then(lock).transpose()?;

    progress("Reading the source");
    let scratch = tempfile::Builder::new().prefix("import").permissions(Permissions::from_mode(0o700)).tempdir()?;
    let import = match Import::prepare(home, folder, scratch.path(), progress).await {
        Ok(import) => import,
        Err(damage) => return Ok(Report::of_damage(vec![damage])),
    };
    let copy = scratch.path().join("rehearsal.db");
    if home.database().exists() {
        store::imports::copy(&home.database(), &copy)?;
    }
    let rehearse = move |tx: &Tx| Ok((import.pass(tx, "Checking")?.0, import));
    let (report, import) = Store::open(&copy)?.run(rehearse).await?;
    if dry_run || !report.damaged.is_empty() {
        return Ok(report);
    }

    home.create()?;
    let _lock = early_lock.map_or_else(lock, Ok)?;
    let perform = move |tx: &Tx| {
        let (report, files) = import.pass(tx, "Importing")?;
        if let Some(damage) = report.damaged.first() {
            bail!("{} changed meanwhile; stop OpenClaw, and import again", damage.name);
        }
        progress("Copying files");
        Ok((report, Published::new(&import.home, files)?))
    };
    let (report, files) = Store::open(&home.database())?.run(perform).await.context("nothing was imported")?;
    files.keep();
    Ok(report)
}

fn check_apart(home: &Home, source: &Path) -> Result<()> {
    let state = paths::real(&home.state);
    ensure!(
        !state.starts_with(source) && !source.starts_with(&state),
        "{} overlaps the state folder {}; name another folder, or change OPENCLAW_SUPERVISOR_HOME",
        source.display(),
        state.display()
    );
    ensure!(
        !paths::real(&home.config).starts_with(source) && !paths::real(home.config_dir()).starts_with(source),
        "our config {} lies in OpenClaw's folder, which is only read; unset OPENCLAW_CONFIG_PATH, or remove the link",
        home.config.display()
    );
    Ok(())
}

impl Import {
    async fn prepare(home: &Home, folder: PathBuf, scratch: &Path, progress: Progress) -> Result<Self, Damage> {
        let their_home = Home {
            config: folder.join("openclaw.json"),
            state: folder,
            user: home.user.clone(),
            config_is_named: false,
        };
        let theirs = Settings::load_adjusted(&their_home, Secrets::WithoutCommands, paths::locate_all).await;
        let theirs = theirs.map_err(|error| Damage::new(&their_home.config, error))?;
        let source = Source::open(&theirs, scratch);
        let moves = Moves::new(&theirs, home);
        let ours = Settings::load(home, Secrets::WithoutCommands).await;
        Ok(Self { source, home: home.clone(), moves, theirs, ours, progress })
    }

    /// Goes on past damage, so that one report names all of it.
    fn pass(&self, tx: &Tx, doing: &str) -> Result<(Report, IndexMap<PathBuf, Content>)> {
        let Self { source, home, moves, theirs, ours, progress } = self;
        let (files, report) = Default::default();
        let mut pass = Pass { source, home, moves, theirs, ours, settings: theirs, tx, files, report };
        let mut damages = source.damages.clone();
        for (name, part) in PARTS {
            progress(&format!("{doing} {name}"));
            if let Err(error) = part(&mut pass) {
                damages.push(error.downcast()?);
            }
        }
        Ok((if damages.is_empty() { pass.report } else { Report::of_damage(damages) }, pass.files))
    }
}

impl Pass<'_> {
    /// Whether an earlier import brought it. What has been removed or revoked here since must not come back.
    fn has_come(&self, kind: Kind, id: &str) -> Result<bool> {
        Ok(self.mark(kind, id)?.is_some())
    }

    /// What it was like when it came.
    fn mark(&self, kind: Kind, id: &str) -> Result<Option<String>> {
        imports::mark(self.tx, kind.name(), id)
    }

    fn set_mark(&self, kind: Kind, id: &str, mark: &str) -> Result<()> {
        imports::set_mark(self.tx, kind.name(), id, mark)
    }

    fn keeps_our_config(&self) -> bool {
        !std::ptr::eq(self.settings, self.theirs)
    }
}
