//! Follows edits to the config. Readers take the settings anew for each use, so only what changed has any effect.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use notify::event::{AccessKind, AccessMode, EventKind, EventKindMask};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use tokio::signal::unix::Signal;
use tokio::sync::{Mutex, Notify};

use super::{ReloadMode, Settings};
use crate::app::App;

/// An editor saves in several steps.
const SETTLE: Duration = Duration::from_millis(150);

/// Held from reading the config until it is applied, so that an older reading cannot win.
pub static CHANGING: Mutex<()> = Mutex::const_new(());

/// Reloads after each edit, and on `hangup`. `port` is the command line's, which outranks the file.
pub async fn follow(app: Arc<App>, port: Option<u16>, mut hangup: Signal, loaded_at: std::time::SystemTime) {
    let edited = Arc::new(Notify::new());
    let mut watcher = watch(&app.settings(), &edited);
    let modified = |file: &PathBuf| file.metadata().and_then(|found| found.modified()).is_ok_and(|at| at >= loaded_at);
    if watcher.is_some() && app.settings().files.iter().any(modified) {
        edited.notify_one();
    }
    let mut applied = app.settings_changes();
    loop {
        tokio::select! {
            () = edited.notified() => tokio::time::sleep(SETTLE).await,
            _ = hangup.recv() => {}
            Ok(()) = applied.changed() => {
                drop(std::mem::replace(&mut watcher, watch(&app.settings(), &edited)));
                continue;
            }
        }
        let _changing = CHANGING.lock().await;
        // One save raises several events, and this reading answers them all.
        edited.notified().now_or_never();
        let before = app.settings();
        // Editors that save by renaming leave a moment without the file, which must not read as an empty config.
        let mut home = before.home.clone();
        home.config_is_named |= before.has_config_file;
        match Settings::load_to_serve(&home, port).await {
            Ok(settings) => {
                drop(std::mem::replace(&mut watcher, watch(&settings, &edited)));
                apply(&app, settings);
                applied.mark_unchanged();
            }
            Err(error) => {
                tracing::error!("the config has an error, so the last good settings stay: {error:#}");
                *app.config_error.lock() = Some(format!("{error:#}"));
            }
        }
    }
}

pub fn apply(app: &App, settings: Settings) {
    let before = app.settings();
    app.apply(settings);
    let after = app.settings();
    if before.config.gateway.port() != after.config.gateway.port() {
        tracing::warn!("gateway.port takes effect at the next start");
    }
    after
        .warnings
        .iter()
        .filter(|warning| !before.warnings.contains(warning))
        .for_each(|warning| tracing::warn!("{warning}"));
    tracing::info!("config reloaded");
}

/// Watches folders, since editors replace files.
fn watch(settings: &Settings, edited: &Arc<Notify>) -> Option<RecommendedWatcher> {
    if settings.config.gateway.reload.mode == ReloadMode::Off {
        return None;
    }
    let in_real_folder = |file: &Path| Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?));
    let spellings = settings.files.iter().flat_map(|file| [in_real_folder(file), file.canonicalize().ok()]);
    let files: BTreeSet<_> = spellings.flatten().collect();
    let folders: BTreeSet<_> = files.iter().filter_map(|file| file.parent().map(Path::to_owned)).collect();

    let edited = edited.clone();
    let on_event = move |event: notify::Result<notify::Event>| {
        let ours = |event: &notify::Event| event.paths.iter().any(|path| files.contains(path));
        let is_change =
            |kind: EventKind| !kind.is_access() || kind == EventKind::Access(AccessKind::Close(AccessMode::Write));
        if event.is_ok_and(|event| is_change(event.kind) && (event.need_rescan() || ours(&event))) {
            edited.notify_one();
        }
    };
    // The database is in one of these folders, and each of its writes would wake us. Linux tells when a writer closes.
    let edits = if cfg!(target_os = "linux") { EventKindMask::ACCESS_CLOSE } else { EventKindMask::MODIFY_DATA };
    let kinds = EventKindMask::CORE.difference(EventKindMask::MODIFY_DATA) | edits;
    let started =
        RecommendedWatcher::new(on_event, notify::Config::default().with_event_kinds(kinds)).and_then(|mut watcher| {
            folders.iter().try_for_each(|folder| watcher.watch(folder, RecursiveMode::NonRecursive))?;
            Ok(watcher)
        });
    started.inspect_err(|error| tracing::warn!("cannot watch the config, so send SIGHUP after an edit: {error}")).ok()
}
