//! What a reply needs in order to join its thread, kept across restarts.

use std::{io, path::Path};

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use tokio::fs;

use crate::Error;

/// A reply in a thread that was forgotten starts a new one.
const MOST: usize = 1000;

#[derive(Serialize, Deserialize)]
pub struct Thread {
    pub chat: String,
    /// The `Message-ID`s of its first mail and of the newest that we received.
    pub first: String,
    pub newest: String,
    pub subject: String,
}

impl Thread {
    /// Short, and fit for a session key.
    pub fn id(&self) -> String {
        hex::encode(&digest(&SHA256, self.first.as_bytes()).as_ref()[..8])
    }
}

pub async fn find(file: &Path, chat: &str, id: &str) -> Result<Option<Thread>, Error> {
    Ok(load(file).await?.into_iter().find(|thread| thread.chat == chat && thread.id() == id))
}

pub async fn remember(file: &Path, thread: Option<Thread>) -> Result<(), Error> {
    let Some(thread) = thread else { return Ok(()) };
    let mut threads = load(file).await?;
    threads.retain(|other| other.chat != thread.chat || other.first != thread.first);
    threads.insert(0, thread);
    threads.truncate(MOST);
    let draft = file.with_extension("new");
    let save = async {
        fs::write(&draft, serde_json::to_vec(&threads)?).await?;
        fs::File::open(&draft).await?.sync_all().await?;
        fs::rename(&draft, file).await
    };
    save.await.map_err(|error| failure(file, error))
}

async fn load(file: &Path) -> Result<Vec<Thread>, Error> {
    match fs::read(file).await {
        Ok(bytes) => Ok(serde_json::from_slice(&bytes).unwrap_or_default()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(failure(file, error)),
    }
}

fn failure(file: &Path, error: io::Error) -> Error {
    Error::passing(format_args!("cannot keep {}: {error}", file.display()))
}
