//! Files for the platforms that take only a link. Each is served under the webhook's path by a name that cannot be guessed.

use std::{
    io,
    path::Path,
    time::{Duration, SystemTime},
};

use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use reqwest::Url;
use tokio::fs;
use tokio_util::io::ReaderStream;

use super::Endpoint;
use crate::{Error, File, web::Address};

/// Both the folder and the segment of the URL.
const SHELF: &str = "files";
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
const MOST_BYTES: u64 = 256 << 20;
/// Anything else is a download, so that no page runs at the webhook's address.
const INLINE: [(&str, &str); 4] =
    [("png", "image/png"), ("jpg", "image/jpeg"), ("m4a", "audio/mp4"), ("aac", "audio/aac")];

pub struct Published {
    pub url: Url,
    /// It is served as a PNG or a JPEG.
    pub is_picture: bool,
}

impl Endpoint {
    pub async fn publish(&self, file: &File) -> Result<Published, Error> {
        let unknown =
            || Error::permanent("this platform takes files only as links: set webhookUrl to the public address");
        let mut public = self.url.clone().ok_or_else(unknown)?;
        public.set_query(None);
        let inline = INLINE.iter().find(|(_, mime)| file.mime.split(';').next() == Some(mime));
        let name = format!("{}.{}", uuid::Uuid::new_v4().simple(), inline.map_or("bin", |(ending, _)| ending));
        let folder = self.folder.join(SHELF);
        let stored = async {
            fs::create_dir_all(&folder).await?;
            prune(&folder, MOST_BYTES.saturating_sub(file.bytes.len() as u64)).await?;
            fs::write(folder.join(&name), &file.bytes).await
        };
        stored.await.map_err(|e| Error::passing(format_args!("cannot write to {}: {e}", folder.display())))?;
        let shown = if file.name.trim_matches('.').is_empty() { "file" } else { &file.name };
        let is_picture = inline.is_some_and(|(_, mime)| mime.starts_with("image/"));
        Ok(Published { url: Address(public).join([SHELF, &name, shown]), is_picture })
    }
}

/// Splits `WEBHOOK/files/NAME/SHOWN` into the webhook's path and the file's name.
pub fn locate(path: &str) -> Option<(&str, &str)> {
    let (path, name) = path.rsplit_once('/')?.0.rsplit_once('/')?;
    let (id, ending) = name.split_once('.')?;
    let is_ours = id.len() == 32 && id.bytes().chain(ending.bytes()).all(|byte| byte.is_ascii_alphanumeric());
    Some((path.strip_suffix(SHELF)?.strip_suffix('/')?, name)).filter(|_| is_ours)
}

pub async fn fetch(folder: &Path, name: &str) -> Option<Response> {
    let file = fs::File::open(folder.join(SHELF).join(name)).await.ok()?;
    let facts = file.metadata().await.ok().filter(|facts| facts.modified().is_ok_and(is_fresh))?;
    let inline = INLINE.iter().find(|(ending, _)| name.ends_with(ending));
    let (mime, disposition) = inline.map_or(("application/octet-stream", "attachment"), |(_, mime)| (mime, "inline"));
    let headers = [
        (header::CONTENT_TYPE, mime),
        (header::CONTENT_DISPOSITION, disposition),
        (header::CONTENT_LENGTH, &facts.len().to_string()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Some((headers, Body::from_stream(ReaderStream::new(file))).into_response())
}

fn is_fresh(written: SystemTime) -> bool {
    written.elapsed().unwrap_or_default() < KEPT_FOR
}

/// Keeps the newest files that fit in `room`.
async fn prune(folder: &Path, mut room: u64) -> io::Result<()> {
    let (mut entries, mut files) = (fs::read_dir(folder).await?, Vec::new());
    while let Some(entry) = entries.next_entry().await? {
        // Another upload may be pruning too.
        if let Ok(facts) = entry.metadata().await {
            files.push((facts.modified()?, facts.len(), entry.path()));
        }
    }
    files.sort();
    for (written, size, path) in files.into_iter().rev() {
        match room.checked_sub(size).filter(|_| is_fresh(written)) {
            Some(left) => room = left,
            None => drop(fs::remove_file(path).await),
        }
    }
    Ok(())
}
