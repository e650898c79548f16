//! Gets a sentence model's files from the Hugging Face hub, so that the program that runs it needs no network.

use std::path::Path;

use reqwest::redirect;
use tokio::fs;
use tokio::io::AsyncWriteExt;

use super::Failure;

pub const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
const MAX_FILE_BYTES: usize = 2 << 30;

/// Whether it is `OWNER/NAME`, and so fit for a URL and a path.
pub fn is_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
    };
    name.split_once('/').is_some_and(|(owner, model)| is_part(owner) && is_part(model))
}

/// Fetches the files that `folder` lacks. Each is there whole or not at all. Only one may run for a folder at a time.
pub async fn fetch(hub: &str, token: Option<&str>, name: &str, folder: &Path) -> Result<(), Failure> {
    let unwritable = |error| Failure::Other(format!("cannot write to {}: {error}", folder.display()));
    for file in FILES.into_iter().filter(|file| !folder.join(file).is_file()) {
        tracing::info!("fetching {file} of {name} from {hub}");
        // The token does not follow a redirect to another host.
        let client = super::client(hub, redirect::Policy::default())?;
        let request = client.get(format!("{}/{name}/resolve/main/{file}", hub.trim_end_matches('/')));
        let mut response = token.into_iter().fold(request, |request, token| request.bearer_auth(token)).send().await?;
        if !response.status().is_success() {
            return Err(Failure::Other(format!("{hub} answered {} for {file} of {name}", response.status())));
        }
        let (partial, mut size) = (folder.join("partial"), 0);
        fs::create_dir_all(folder).await.map_err(unwritable)?;
        let mut sink = fs::File::create(&partial).await.map_err(unwritable)?;
        while let Some(piece) = response.chunk().await? {
            size += piece.len();
            if size > MAX_FILE_BYTES {
                return Err(Failure::Other(format!(
                    "{file} of {name} is over the limit of {} GiB",
                    MAX_FILE_BYTES >> 30
                )));
            }
            sink.write_all(&piece).await.map_err(unwritable)?;
        }
        sink.flush().await.map_err(unwritable)?;
        sink.sync_all().await.map_err(unwritable)?;
        fs::rename(partial, folder.join(file)).await.map_err(unwritable)?;
    }
    Ok(())
}
