//! Where plugins are found: in the state folder, or with a manifest that is part of the supervisor.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::manifest::{FILE, is_id};
use super::{Entry, Manifest, Plugin};
use crate::home::Home;

pub(super) const FOLDER: &str = "extensions";
/// The plugins that ship with the supervisor. One that is installed under the same id takes its place.
const BUNDLED: &[(&str, &str)] = &[
    ("matrix", include_str!("../../../channels/plugins/matrix/openclaw.plugin.json")),
    ("whatsapp", include_str!("../../../channels/plugins/whatsapp/openclaw.plugin.json")),
];

pub fn ids(home: &Home) -> BTreeSet<String> {
    let folders = std::fs::read_dir(home.state.join(FOLDER)).into_iter().flatten().flatten();
    let installed = folders.filter_map(|folder| folder.file_name().into_string().ok());
    installed.filter(|id| is_installed(home, id)).chain(BUNDLED.iter().map(|(id, _)| (*id).to_owned())).collect()
}

pub fn is_installed(home: &Home, id: &str) -> bool {
    is_id(id) && folder(home, id).is_dir()
}

pub fn has(home: &Home, id: &str) -> bool {
    is_installed(home, id) || BUNDLED.iter().any(|(own, _)| *own == id)
}

pub fn read(home: &Home, id: &str, entry: Entry) -> Result<Plugin> {
    if !is_installed(home, id) {
        let (_, text) = BUNDLED.iter().find(|(own, _)| *own == id).context("there is no such plugin")?;
        return Ok(Plugin {
            manifest: Manifest::parse(text.as_bytes())?,
            folder: None,
            revision: String::new(),
            entry,
        });
    }
    let plugin = read_folder(&folder(home, id), entry)?;
    ensure!(plugin.id() == id, "the folder {FOLDER}/{id} holds the plugin {}; install that again", plugin.id());
    Ok(plugin)
}

pub(super) fn read_folder(folder: &Path, entry: Entry) -> Result<Plugin> {
    let file = folder.join(FILE);
    let read = file.metadata().and_then(|found| Ok((found, std::fs::read(&file)?)));
    let (found, bytes) = read.with_context(|| format!("cannot read {}", file.display()))?;
    let revision = format!("{}-{}.{}", found.ino(), found.mtime(), found.mtime_nsec());
    Ok(Plugin { manifest: Manifest::parse(&bytes)?, folder: Some(folder.to_owned()), revision, entry })
}

fn folder(home: &Home, id: &str) -> PathBuf {
    home.state.join(FOLDER).join(id)
}
