//! Keeps the store bounded. A session leaves it only after its transcript is safe in the archive.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::fs::File;
use tokio::io::AsyncWriteExt;

use super::export;
use crate::app::App;
use crate::home::create_private_dir;
use crate::store::sessions::{self, Session};
use crate::store::{approvals, audit, inbox};
use crate::{agents, clock};

const DAY_MS: i64 = 24 * 3600 * 1000;
/// How long a run id is remembered, so that a repeat is harmless and its outcome can be fetched.
const KEEP_OUTCOMES_MS: i64 = 7 * DAY_MS;
const KEEP_AUDIT_MS: i64 = 90 * DAY_MS;
const INTERVAL: Duration = Duration::from_secs(6 * 3600);

pub async fn prune_regularly(app: Arc<App>) {
    loop {
        if let Err(error) = prune(&app).await {
            tracing::error!("cannot prune old sessions: {error:#}");
        }
        if let Err(error) = crate::media::prune(&app).await {
            tracing::error!("cannot remove expired media: {error:#}");
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

/// Returns the archive's file, or `None` if the session is in use and was kept.
pub async fn put_away(app: &Arc<App>, session: Session) -> Result<Option<PathBuf>> {
    let settings = app.settings();
    let folder = settings.home.archive();
    let path = folder.join(format!("{}.jsonl", session.uuid));
    create_private_dir(&folder)?;
    let mut file = File::create(&path).await.with_context(|| format!("cannot write {}", path.display()))?;
    let mut after = None;
    loop {
        let (settings, session) = (settings.clone(), session.clone());
        let page = app.store.run(move |tx| export::page(tx, &settings, &session, after)).await?;
        file.write_all(page.jsonl.as_bytes()).await?;
        after = page.next;
        if after.is_none() {
            break;
        }
    }
    file.flush().await?;
    file.sync_all().await?;
    File::open(&folder).await?.sync_all().await?;

    let (task_app, doomed) = (app.clone(), session.clone());
    let deleted = app.store.run(move |tx| {
        let deleted = sessions::delete(tx, &doomed)?;
        if deleted {
            super::announce(&task_app, tx, &doomed, "delete");
        }
        Ok(deleted)
    });
    if !deleted.await? {
        tokio::fs::remove_file(&path).await?;
        return Ok(None);
    }
    app.pool.evict(&session.key);
    crate::places::end_background(app, &session.key);
    agents::remove_session_folders(&settings.home, &session).await;
    Ok(Some(path))
}

async fn prune(app: &Arc<App>) -> Result<()> {
    let (now, settings) = (clock::now(), app.settings());
    let stale = app.store.run(move |tx| {
        inbox::prune(tx, now - KEEP_OUTCOMES_MS)?;
        approvals::prune(tx, now - KEEP_OUTCOMES_MS)?;
        audit::prune(tx, now - KEEP_AUDIT_MS)?;
        let maintenance = &settings.config.session.maintenance;
        sessions::stale(tx, now - clock::after(0, maintenance.prune_after()), maintenance.max_entries())
    });
    for session in stale.await?.into_iter().filter(|session| !session.key.is_main()) {
        let key = session.key.clone();
        if app.settings().config.session.maintenance.only_warns() {
            tracing::warn!("{key} is due for the archive, and stays as session.maintenance.mode is \"warn\"");
            continue;
        }
        match put_away(app, session).await {
            Ok(Some(path)) => tracing::info!("archived {key} as {}", path.display()),
            Ok(None) => {}
            Err(error) => tracing::error!("cannot archive {key}: {error:#}"),
        }
    }
    Ok(())
}
