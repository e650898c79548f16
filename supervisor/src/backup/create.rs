//! Decides what goes into a backup, and writes it.

use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;

use super::copy::{Copier, Place, Treatment};
use super::manifest::{self, DATABASE, Manifest, OUTSIDE, STATE, is_journal};
use super::{Progress, STAYING, Scratch, stamp, swap};
use crate::config::{Secrets, Settings};
use crate::home::Home;

/// They can be downloaded again.
const MODELS: &str = "memory/models";

/// What a backup will hold. The paths are real ones.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Contents {
    pub archive: PathBuf,
    pub state: PathBuf,
    pub outside: Vec<PathBuf>,
    /// Inside the state folder.
    pub left_out: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

impl Contents {
    pub async fn plan(home: &Home, output: Option<&Path>, with_workspaces: bool) -> Result<Self> {
        let nothing = || format!("there is nothing to back up in {}", home.state.display());
        let (state, mut warnings) = (home.state.canonicalize().with_context(nothing)?, Vec::new());
        let (files, workspaces) = match Settings::load(home, Secrets::None).await {
            Ok(settings) => {
                let tls = &settings.config.gateway.tls;
                let keys = [&tls.cert_path, &tls.key_path].into_iter().flatten().map(|path| home.resolve(path));
                let workspaces = settings.agents.values().filter(|agent| agent.entry.node.is_none());
                (
                    keys.chain(settings.files.clone()).collect(),
                    workspaces.map(|agent| agent.workspace.clone()).collect(),
                )
            }
            Err(error) => {
                warnings.push(format!("the config has an error, so what it names elsewhere is left out: {error:#}"));
                (vec![home.config.clone()], vec![state.join("workspace")])
            }
        };
        let real = |paths: Vec<PathBuf>| paths.iter().filter_map(|path| path.canonicalize().ok()).collect::<Vec<_>>();
        let (mut outside, workspaces, mut left_out) = (real(files), real(workspaces), vec![MODELS.into()]);
        if with_workspaces {
            outside.extend(workspaces.iter().cloned());
        } else {
            left_out.extend(workspaces.iter().filter_map(|path| path.strip_prefix(&state).ok()).map(PathBuf::from));
        }
        // No agent runs in a workspace that holds the state folder.
        outside.retain(|path| !path.starts_with(&state) && !state.starts_with(path));
        left_out.retain(|path: &PathBuf| manifest::is_beneath(path));
        outside.sort();
        outside.dedup_by(|later, earlier| later.starts_with(earlier));

        let closed: Vec<_> =
            workspaces.into_iter().filter(|path| !state.starts_with(path)).chain([state.clone()]).collect();
        Ok(Self { archive: destination(home, output, &closed)?, state, outside, left_out, warnings })
    }

    fn treatment(&self, name: &Path) -> Treatment {
        let Ok(path) = name.strip_prefix(STATE) else { return Treatment::Copy };
        let is_temporary = ["sessions", "plugins"].iter().any(|top| path.starts_with(top))
            && path.iter().count() == 4
            && path.ends_with("tmp");
        let entry = Path::new(STATE).join(path);
        let is_in_snapshot = entry == Path::new(DATABASE) || is_journal(&entry);
        let stays = STAYING.iter().any(|name| path == Path::new(name));
        if is_temporary || is_in_snapshot || stays || self.left_out.iter().any(|left| left == path) {
            Treatment::Skip
        } else if path.parent() == Some("memory".as_ref()) && path.extension().is_some_and(|ending| ending == "db") {
            Treatment::Snapshot
        } else {
            Treatment::Copy
        }
    }
}

/// Never inside one of the `closed` folders: an archive holds every key, and agents read their workspaces.
fn destination(home: &Home, output: Option<&Path>, closed: &[PathBuf]) -> Result<PathBuf> {
    let is_open = |folder: &PathBuf| !closed.iter().any(|closed| folder.starts_with(closed));
    let given = match output {
        Some(output) => {
            std::path::absolute(output.strip_prefix("~").map_or(output.into(), |rest| home.user.join(rest)))?
        }
        None => std::env::current_dir().ok().filter(is_open).unwrap_or_else(|| home.user.clone()),
    };
    let is_folder = given.is_dir() || given.as_os_str().as_encoded_bytes().ends_with(b"/");
    let file = if is_folder { given.join(format!("{}-openclaw-supervisor-backup.tar.gz", stamp())) } else { given };
    let (folder, name) = file.parent().zip(file.file_name()).context("--output names no file")?;
    let folder = folder.canonicalize().with_context(|| format!("cannot use the folder {}", folder.display()))?;
    ensure!(is_open(&folder), "{} is inside the state folder or a workspace; name another place", folder.display());
    ensure!(file.symlink_metadata().is_err(), "{} exists already; name another file, or a folder", file.display());
    Ok(folder.join(name))
}

/// Returns how many files it holds. The archive has its name only once it is whole.
pub fn create(home: &Home, scratch: &Scratch, contents: &mut Contents, progress: Progress) -> Result<u64> {
    ensure!(!swap::is_pending(home), "a restore was interrupted; start the supervisor again to finish it");
    let folder = contents.archive.parent().context("--output names no file")?;
    let unwritable = || format!("cannot write {}", contents.archive.display());
    let draft = tempfile::Builder::new().prefix(".backup-").tempfile_in(folder).with_context(unwritable)?;
    let mut copier = Copier {
        archive: tar::Builder::new(GzEncoder::new(BufWriter::new(draft.as_file().try_clone()?), Compression::fast())),
        scratch: &scratch.folder,
        treatment: &|name| contents.treatment(name),
        progress,
        files: 0,
        warnings: Vec::new(),
    };
    let mut fill = || -> Result<()> {
        let manifest = Manifest::new(home, contents.outside.clone(), contents.left_out.clone());
        let manifest = serde_json::to_vec_pretty(&manifest)?;
        copier.bytes(manifest::NAME.as_ref(), manifest.len() as u64, &manifest[..])?;
        // It goes first, so that every file it speaks of is at least as new as it is.
        if home.database().exists() {
            copier.snapshot(&Place { source: home.database(), name: Path::new(STATE).join("state.db") })?;
        }
        copier.root(&Place { source: contents.state.clone(), name: STATE.into() })?;
        for (index, source) in contents.outside.iter().enumerate() {
            copier.root(&Place { source: source.clone(), name: Path::new(OUTSIDE).join(index.to_string()) })?;
        }
        Ok(())
    };
    fill().context("no backup was made")?;

    let Copier { archive, files, warnings, .. } = copier;
    let written = archive.into_inner().and_then(GzEncoder::finish);
    written.and_then(|buffer| buffer.into_inner()?.sync_all()).with_context(unwritable)?;
    draft.persist_noclobber(&contents.archive).with_context(unwritable)?;
    // Not every network drive can sync a folder.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    contents.warnings.extend(warnings);
    Ok(files)
}
