//! Files that we put where an agent works, and their removal once `attachments.ttlHours` have passed.

use std::io::ErrorKind;

use anyhow::{Context, Result};
use openclaw_node::remove_beneath;

use super::Content;
use crate::app::App;
use crate::places::Place;
use crate::{clock, store};

/// Saves it under a name of our own that ends like `name`. Returns the path from the agent's working folder.
pub async fn save(app: &App, place: &Place, index: usize, name: &str, content: &Content) -> Result<String> {
    let path = place.attach(index, content.named(name), content.bytes.to_vec()).await.context("cannot save it")?;
    let path = path.to_string_lossy().into_owned();
    if place.node().is_none() {
        let (folder, path) = (place.workspace().to_string_lossy().into_owned(), path.clone());
        app.store.run(move |tx| store::media::note_saved(tx, &folder, &path)).await?;
    }
    Ok(path)
}

pub async fn prune(app: &App) -> Result<()> {
    let before = clock::now() - clock::after(0, app.settings().config.media.attachments.lifetime());
    let expired = app.store.run(move |tx| store::media::saved_before(tx, before)).await?;
    let remove = move || {
        for (folder, path) in expired {
            let removed = std::fs::symlink_metadata(format!("{folder}/{path}"))
                .and_then(|_| remove_beneath(folder.as_ref(), &path));
            if let Some(error) = removed.err().filter(|error| error.kind() != ErrorKind::NotFound) {
                tracing::warn!("cannot remove {path} from {folder}: {error}");
            }
        }
    };
    tokio::task::spawn_blocking(remove).await?;
    app.store.run(move |tx| store::media::prune(tx, before)).await
}
