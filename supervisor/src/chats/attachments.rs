//! Fetches what an admitted sender attached, and hands it to the intake.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use openclaw_channels::{Action, Attachment, Done, ErrorKind, File};

use super::Arrival;
use crate::app::App;
use crate::inbox::Route;
use crate::media::Intake;

const ATTEMPTS: u32 = 3;
const WAIT_FOR_LINK: Duration = Duration::from_secs(600);

/// Adds the files to the envelope. Returns how many could be had, and what to tell the sender.
pub async fn fetch(app: &Arc<App>, route: &Route, arrival: &mut Arrival) -> (usize, Vec<String>) {
    if arrival.attachments.is_empty() {
        return (0, Vec::new());
    }
    let mut intake = match Intake::open(app, arrival.session.clone(), &mut arrival.envelope).await {
        Ok(intake) => intake,
        Err(error) => return (0, vec![format!("Could not take the files: {error:#}.")]),
    };
    let mut taken = 0;
    for (index, attachment) in arrival.attachments.iter().enumerate() {
        let take = async {
            ensure!(index < Intake::MAX_FILES, "a message may have {} files", Intake::MAX_FILES);
            let file = download(app, route, attachment.clone()).await?;
            intake.add(&file.name, file.bytes).await
        };
        match take.await {
            Ok(()) => taken += 1,
            Err(error) => intake.miss(&attachment.name, &error),
        }
    }
    (taken, intake.finish())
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
                // On some platforms only the download says what the file is called.
                return Ok(if file.name.is_empty() { File { name: attachment.name, ..file } } else { file });
            }
            Ok(_) => bail!("the channel gave no file within the limit of {limit} bytes ({setting})"),
            // Some platforms give no size beforehand.
            Err(error) if error.message.ends_with(&format!("limit of {limit} bytes")) => bail!("{error} ({setting})"),
            Err(error) if error.kind == ErrorKind::Permanent || attempt == ATTEMPTS => return Err(error.into()),
            Err(_) => tokio::time::sleep(Duration::from_secs(attempt.into())).await,
        }
    }
}
