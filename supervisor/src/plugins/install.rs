//! Installing and removing a plugin, and turning it on and off. Nothing in it is run.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::manifest::FILE;
use super::{Entry, Manifest, Plugin, entry_path, is_built_in, shelf};
use crate::config::{KeyPath, Settings, edit};
use crate::home::Home;
use crate::skills::install::{Kind, fetch};

const PLUGIN: Kind = Kind { noun: "plugin", manifest: FILE };

#[derive(clap::Args)]
pub struct Order {
    /// A folder, a zip or tar archive, its URL, a git URL with an optional #REF, a folder's page on GitHub, or git:OWNER/REPO[@REF]
    pub source: String,
    /// The plugin's folder within the source, if that holds several
    #[arg(long)]
    pub path: Option<PathBuf>,
    /// Replace a plugin that is there
    #[arg(long)]
    pub force: bool,
}

pub async fn install(settings: &Settings, order: &Order) -> Result<Plugin> {
    let plugin = unpack(settings, order, &settings.home.state).await?;
    if !settings.written("plugins.entries")[plugin.id()].is_null() || settings.plugins.contains_key(plugin.id()) {
        nudge(&settings.home);
    }
    Ok(plugin)
}

/// Puts it on the shelf in `state`.
pub(super) async fn unpack(settings: &Settings, order: &Order, state: &Path) -> Result<Plugin> {
    let (state, force) = (state.to_owned(), order.force);
    fetch(settings, settings.default_agent(), PLUGIN, &order.source, order.path.clone(), move |mut bundle, _| {
        let manifest = Manifest::parse(bundle.0.get(Path::new(FILE)).map_or(&[], |file| &file.content))?;
        manifest.verify_thoroughly()?;
        if let Some(program) = manifest.command.strip_prefix("./") {
            let Some(file) = bundle.0.get_mut(Path::new(program)) else {
                bail!("its command {} is not among its files; if it has to be built, build it first", manifest.command)
            };
            // A zip file may have lost the mode.
            file.is_program = true;
        }
        let target = state.join(shelf::FOLDER).join(&manifest.id);
        ensure!(force || target.symlink_metadata().is_err(), "{} exists; replace it with --force", target.display());
        bundle.write(&state, shelf::FOLDER.as_ref(), &manifest.id)?;
        shelf::read_folder(&target, Entry::default())
    })
    .await
}

/// Removes its files and its entries in the config. Returns the folders of its data, which stay.
pub fn uninstall(settings: &Settings, id: &str) -> Result<Vec<PathBuf>> {
    let home = &settings.home;
    let is_ours = shelf::has(home, id) || is_built_in(id);
    if !shelf::is_installed(home, id) {
        ensure!(is_ours, "there is no plugin {id:?}; `plugins list` names them");
        bail!("{id} is part of the supervisor; turn it off with `plugins disable {id}`");
    }
    let _lock = edit::lock(home)?;
    let hook = format!("plugin:{id}");
    let stored = edit::read(home)?.unwrap_or_default();
    let mut edited = stored.clone();
    for (section, key) in [("plugins.entries", id), ("hooks.internal.entries", &hook)] {
        if !settings.written(section)[key].is_null() {
            edited = edit::with_value(home, &edited, &KeyPath::dotted(section).child(key), None)?;
        }
    }
    let folders = home.state.join(shelf::FOLDER);
    openclaw_node::remove_beneath(&folders, id)
        .with_context(|| format!("cannot remove {}", folders.join(id).display()))?;
    // One of ours takes its place, and the entry is then that one's.
    if shelf::has(home, id) {
        nudge(home);
    } else if edited != stored {
        edit::write(home, &edited)?;
    }
    Ok(["plugins", "channels"].iter().map(|kind| home.state.join(kind).join(id)).filter(|data| data.exists()).collect())
}

/// A running supervisor takes this for an edit, and so reads its plugins again.
fn nudge(home: &Home) {
    // Both times, or Linux reports a write, for which the watcher does not listen.
    let times = std::fs::FileTimes::new().set_accessed(SystemTime::now()).set_modified(SystemTime::now());
    let _ = std::fs::File::open(&home.config).and_then(|config| config.set_times(times));
}

pub fn switch(settings: &Settings, id: &str, on: bool) -> Result<()> {
    let (home, lists) = (&settings.home, &settings.config.plugins);
    let is_named =
        settings.written("plugins.entries")[id].is_object() || settings.written("channels")[id]["plugin"].is_object();
    ensure!(
        is_named || is_built_in(id) || shelf::has(home, id),
        "there is no plugin {id:?}; `plugins list` names them"
    );
    if on && let Some(denial) = lists.denial(id) {
        bail!("{id} would stay off, as {denial}; change that in {}", home.config.display());
    }
    if on && shelf::has(home, id) {
        shelf::read(home, id, Entry::default())?;
    }
    if on && !lists.allows(id) {
        edit::object(home, &KeyPath::dotted("plugins"), |plugins| {
            plugins.array_value_or_set("allow").append(edit::input(&json!(id)));
            Ok(())
        })?;
    }
    edit::object(home, &entry_path(id), |entry| {
        edit::set(entry, "enabled", &json!(on));
        Ok(())
    })
}
