//! The events that a webhook has handed over, so that none is handed over again.
//!
//! The inbox knows only the messages that it acted on. Without this, what a stranger sent could be replayed once they
//! are paired. The file is a list of 24-byte marks. It is not synced, since the inbox covers a lost tail.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::json;
use tokio::{fs, io::AsyncWriteExt};

use crate::{Error, Event};

/// A day more than WhatsApp, the most patient platform, keeps trying.
const OLDEST_MS: i64 = 8 * 24 * 3600 * 1000;
const MOST: usize = 8192;
/// The id under which the time of the newest forgotten event is kept.
const FORGOTTEN: [u8; 16] = [0; 16];

#[derive(Clone, Copy)]
pub struct Mark {
    id: [u8; 16],
    /// When the platform says that it happened, or else when it came.
    at: i64,
}

impl Mark {
    /// A message is the same in any wrapping. A press has no id and may be repeated, so its request stands for it.
    pub fn of(event: &Event, body: &[u8], index: usize) -> Self {
        let (identity, at) = match event {
            Event::Message(it) => (json!([it.chat.id, it.id, it.sent_at]).to_string().into_bytes(), it.sent_at),
            Event::Press(_) | Event::Reaction(_) => ([&(index as u64).to_be_bytes(), body].concat(), None),
        };
        let mut id = [0; 16];
        id.copy_from_slice(&digest(&SHA256, &identity).as_ref()[..16]);
        Self { id, at: at.unwrap_or(i64::MAX).min(now()) }
    }

    fn bytes(self) -> impl Iterator<Item = u8> {
        self.id.into_iter().chain(self.at.to_be_bytes())
    }
}

pub struct Ledger {
    file: PathBuf,
    seen: HashMap<[u8; 16], i64>,
}

impl Ledger {
    pub async fn open(folder: &Path) -> Result<Self, Error> {
        let mut ledger = Self { file: folder.join("webhook-seen"), seen: HashMap::new() };
        let bytes = match fs::read(&ledger.file).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(|error| ledger.failure(error))?,
        };
        let (marks, torn) = bytes.as_chunks::<24>();
        ledger.seen =
            marks.iter().filter_map(|it| Some((*it.first_chunk()?, i64::from_be_bytes(*it.last_chunk()?)))).collect();
        if !torn.is_empty() {
            ledger.rewrite().await.map_err(|error| ledger.failure(error))?;
        }
        Ok(ledger)
    }

    /// What cannot be told from a forgotten event counts as one.
    pub fn objection(&self, mark: Mark) -> Option<&'static str> {
        if self.seen.contains_key(&mark.id) {
            return Some("its event has arrived before");
        }
        let horizon = self.seen.get(&FORGOTTEN).copied().unwrap_or(0).max(now() - OLDEST_MS);
        (mark.at <= horizon)
            .then_some("its event is too old to tell from a replay; if it is new, set this machine's clock")
    }

    pub async fn record(&mut self, mark: Mark) -> Result<(), Error> {
        self.seen.insert(mark.id, mark.at);
        let written = if self.seen.len() > MOST { self.forget_older_half().await } else { self.append(mark).await };
        written.map_err(|error| self.failure(error))
    }

    async fn append(&self, mark: Mark) -> io::Result<()> {
        let mut file = fs::OpenOptions::new().create(true).append(true).open(&self.file).await?;
        file.write_all(&mark.bytes().collect::<Vec<_>>()).await?;
        file.flush().await
    }

    async fn forget_older_half(&mut self) -> io::Result<()> {
        let mut times: Vec<i64> = self.seen.values().copied().collect();
        let middle = *times.select_nth_unstable(MOST / 2).1;
        self.seen.retain(|_, at| *at > middle);
        self.seen.insert(FORGOTTEN, middle);
        self.rewrite().await
    }

    async fn rewrite(&self) -> io::Result<()> {
        let bytes: Vec<u8> = self.seen.iter().flat_map(|(&id, &at)| Mark { id, at }.bytes()).collect();
        let draft = self.file.with_extension("new");
        let mut file = fs::File::create(&draft).await?;
        file.write_all(&bytes).await?;
        file.flush().await?;
        file.sync_all().await?;
        fs::rename(draft, &self.file).await
    }

    fn failure(&self, error: io::Error) -> Error {
        Error::passing(format_args!("cannot keep {}: {error}", self.file.display()))
    }
}

fn now() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn nothing_gets_in_twice_though_the_ledger_fills_and_its_file_is_torn() {
        let (folder, start) = (tempfile::tempdir().unwrap(), now() - 60_000);
        let mark = |number: usize| Mark { id: (number as u128 + 1).to_be_bytes(), at: start + number as i64 };
        let mut ledger = Ledger::open(folder.path()).await.unwrap();
        assert!(ledger.objection(Mark { at: start - OLDEST_MS, ..mark(0) }).is_some());
        ledger.seen.extend((0..MOST).map(mark).map(|mark| (mark.id, mark.at)));
        ledger.record(mark(MOST)).await.unwrap();
        std::fs::write(&ledger.file, [std::fs::read(&ledger.file).unwrap(), vec![7; 5]].concat()).unwrap();
        Ledger::open(folder.path()).await.unwrap().record(mark(MOST + 1)).await.unwrap();

        let ledger = Ledger::open(folder.path()).await.unwrap();
        assert!(ledger.seen.len() < MOST);
        assert!((0..=MOST + 1).all(|number| ledger.objection(mark(number)).is_some()));
        assert_eq!(ledger.objection(mark(MOST + 2)), None);
    }
}
