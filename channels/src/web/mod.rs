//! What the platforms that speak HTTP and WebSocket have in common.

mod credential;
mod fields;
mod grant;
mod http;
mod settings;
mod socket;
mod unstored;
mod words;

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub use credential::{Credential, Token};
pub use fields::Fields;
pub use grant::Grant;
pub use http::{Answer, Http, body, file_part};
use serde::de::DeserializeOwned;
pub use settings::Address;
pub use socket::{Frame, Socket};
use tokio::{
    task::JoinSet,
    time::{Instant, Interval, MissedTickBehavior},
};
pub use unstored::Unstored;
pub use words::{defuse, forwarded, spelled_out};

use crate::{Attachment, Chat, ChatKind, Done, Error, File};

/// The deadline of a request made while listening, where the caller sets none.
const PATIENCE: Duration = Duration::from_secs(30);

pub async fn patiently<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    within(PATIENCE, work).await
}

pub async fn within<T>(deadline: Duration, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let late = |_| Error::passing(format_args!("the platform did not answer within {deadline:?}"));
    tokio::time::timeout(deadline, work).await.map_err(late)?
}

/// Ticks for pings: first after one `period`, and never in a burst after a stall.
pub fn beat(period: Duration) -> Interval {
    let mut beat = tokio::time::interval_at(Instant::now() + period, period);
    beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    beat
}

/// Reads an event. One of a shape that we do not know is skipped, since it would otherwise block all that follow.
pub fn understand<T: DeserializeOwned>(json: &str) -> Option<T> {
    // The error's own text may quote what somebody wrote.
    let warn = |e: &serde_json::Error| {
        tracing::warn!(shape = std::any::type_name::<T>(), column = e.column(), "skipped an unreadable event");
    };
    serde_json::from_str(json).inspect_err(warn).ok()
}

/// The chat with `user`, where it goes by their id.
pub fn direct(user: String) -> Done {
    Done::Chat { chat: Chat { kind: ChatKind::Direct, id: user, thread: None } }
}

/// For a platform that may not name what it has taken.
pub fn sent(id: Option<String>) -> Done {
    Done::Sent { message: id.unwrap_or_else(|| uuid::Uuid::new_v4().to_string()) }
}

pub fn too_large(limit: u64) -> Error {
    Error::permanent(format_args!("it is larger than the limit of {limit} bytes"))
}

pub fn downloaded(attachment: Attachment, bytes: Vec<u8>) -> Done {
    let mime = attachment.mime.unwrap_or_else(|| "application/octet-stream".into());
    Done::File { file: File { name: attachment.name, mime, bytes } }
}

/// Requests that must not hold up the next event, such as the notice for a press. Dropping it ends them.
#[derive(Default)]
pub struct Errands(JoinSet<()>);

impl Errands {
    const MOST: usize = 64;

    pub async fn start(&mut self, errand: impl Future<Output = Result<(), Error>> + Send + 'static) {
        while self.0.try_join_next().is_some() {}
        if self.0.len() >= Self::MOST {
            self.0.join_next().await;
        }
        self.0.spawn(async {
            if let Err(error) = patiently(errand).await {
                tracing::warn!(%error, "could not answer a button or command");
            }
        });
    }
}

/// Facts by id that can be asked for again, so all are forgotten when it is full.
pub struct Cache<T>(Mutex<HashMap<String, T>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Cache<T> {
    const MOST: usize = 4096;

    pub fn get(&self, id: &str) -> Option<T> {
        self.entries().get(id).cloned()
    }

    pub fn set(&self, id: &str, value: T) {
        let mut entries = self.entries();
        if entries.len() >= Self::MOST {
            entries.clear();
        }
        entries.insert(id.into(), value);
    }

    pub async fn get_or(&self, id: &str, ask: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        match self.get(id) {
            Some(known) => Ok(known),
            None => ask.await.inspect(|value| self.set(id, value.clone())),
        }
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<String, T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
