//! Fetches what an admitted sender attached, and puts it where their agent works.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use openclaw_backends::Image;
use openclaw_channels::{Action, Attachment, Done, ErrorKind, File};
use openclaw_policies::display::escape_bounded;
use serde_json::json;

use super::Arrival;
use crate::app::App;
use crate::inbox::Route;
use crate::places::Tenant;
use crate::store;

const MAX_FILES: usize = 10;
/// Model providers refuse larger images. The file is there all the same.
const MAX_SHOWN_IMAGE_BYTES: usize = 3_750_000;
const ATTEMPTS: u32 = 3;
const WAIT_FOR_LINK: Duration = Duration::from_secs(600);

/// Adds the files to the envelope. Returns what to tell the sender about each that could not be had.
pub async fn fetch(app: &Arc<App>, route: &Route, arrival: &mut Arrival) -> Vec<String> {
    let (mut listed, mut problems) = (Vec::new(), Vec::new());
    for (index, attachment) in arrival.attachments.clone().into_iter().enumerate() {
        let name = escape_bounded(&attachment.name, 100);
        let fetched = async {
            ensure!(index < MAX_FILES, "a message may have {MAX_FILES} files");
            let file = download(app, route, attachment).await?;
            let image = image(&file.bytes);
            anyhow::Ok((save(app, arrival, index, file).await?, image))
        };
        match fetched.await {
            Ok((path, image)) => {
                listed.push(json!({"name": name, "path": path}));
                arrival.envelope.images.extend(image);
            }
            Err(error) => {
                listed.push(json!({"name": name, "notFetched": format!("{error:#}")}));
                problems.push(format!("Could not take {name}: {error:#}."));
            }
        }
    }
    if !listed.is_empty() {
        arrival.envelope.context.insert("attachments".into(), listed.into());
    }
    problems
}

async fn download(app: &App, route: &Route, attachment: Attachment) -> Result<File> {
    let (limit, setting) = app.settings().file_limit(&route.account());
    ensure!(attachment.size.is_none_or(|size| size <= limit), "it is over the limit of {limit} bytes ({setting})");
    let account = route.account();
    let mut attempt = 0;
    loop {
        attempt += 1;
        let link =
            tokio::time::timeout(WAIT_FOR_LINK, app.chats.connected(&account)).await.context("the channel is down")?;
        tokio::time::sleep(link.quiet_for()).await;
        match link.perform(Action::Download { attachment: attachment.clone(), limit }).await {
            Ok(Done::File { file }) if file.bytes.len() as u64 <= limit => {
                return Ok(File { name: attachment.name, ..file });
            }
            Ok(_) => bail!("the channel gave no file within the limit of {limit} bytes ({setting})"),
            Err(error) if error.kind == ErrorKind::Permanent || attempt == ATTEMPTS => return Err(error.into()),
            Err(_) => tokio::time::sleep(Duration::from_secs(attempt.into())).await,
        }
    }
}

/// By its first bytes, since a provider refuses an image that is not what its type says.
fn image(bytes: &[u8]) -> Option<Image> {
    let kind = match bytes {
        [0x89, b'P', b'N', b'G', ..] => "png",
        [0xff, 0xd8, 0xff, ..] => "jpeg",
        [b'G', b'I', b'F', b'8', ..] => "gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "webp",
        _ => return None,
    };
    (bytes.len() <= MAX_SHOWN_IMAGE_BYTES)
        .then(|| Image { data: STANDARD.encode(bytes), mime_type: format!("image/{kind}") })
}

/// Returns the path from the agent's working folder.
async fn save(app: &Arc<App>, arrival: &Arrival, index: usize, file: File) -> Result<String> {
    let (key, profile) = (arrival.session.clone(), arrival.envelope.origin.profile());
    let mut agent = app.settings().agent(key.agent())?.clone();
    let session = app.store.run(move |tx| store::sessions::open(tx, &key)).await?;
    session.setup.apply(&mut agent, &profile);
    let place = Tenant { app, session: &session, agent, profile, hosts: None }.open().await?;
    let path = place.attach(index, file.name, file.bytes).await.context("cannot save it")?;
    Ok(path.to_string_lossy().into_owned())
}
