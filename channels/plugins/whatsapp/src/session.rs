//! One opened device, and its one connection.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use openclaw_channels::Error;
use tokio::{sync::mpsc, task::JoinHandle};
use whatsapp_rust::prelude::Event;

use crate::{
    config::Config,
    ears::{Acks, Batch, Ears},
    library::{Library, Me},
    recent::Recent,
    refusal::{self, Refusal},
};

const TIME_TO_STOP: Duration = Duration::from_secs(15);

pub struct Session<L> {
    pub library: L,
    pub config: Config,
    pub acks: Acks,
    pub recent: Recent,
    folder: PathBuf,
}

pub struct Connection<L> {
    session: Arc<Session<L>>,
    events: mpsc::Receiver<Arc<Event>>,
    /// A task, so that the library gets to tidy up whatever becomes of its caller.
    running: JoinHandle<Error>,
}

/// All that makes this a linked device. Without it, the account is as new.
pub fn device_folder(state_dir: &Path) -> PathBuf {
    state_dir.join("device")
}

/// A device that has not dialled yet.
pub struct Opened<L> {
    pub session: Arc<Session<L>>,
    heard: crate::ears::Heard,
}

impl<L: Library> Opened<L> {
    pub async fn new(config: &Config, folder: &Path) -> Result<Self, Error> {
        let acks = Acks::default();
        let (ears, heard) = Ears::new(acks.clone());
        let opened = async {
            tokio::fs::create_dir_all(folder).await?;
            L::open(config, folder, ears).await
        };
        let library = opened.await.map_err(|e| Error::permanent(format_args!("cannot open the device: {e:#}")))?;
        let session =
            Session { library, config: config.clone(), acks, recent: Recent::default(), folder: folder.into() };
        Ok(Self { session: Arc::new(session), heard })
    }

    /// Whoever drops the messages leaves them with WhatsApp, for the next connection.
    pub fn dial(self) -> (Connection<L>, mpsc::Receiver<Batch>) {
        let session = self.session.clone();
        let running = tokio::spawn(async move { session.library.run().await });
        (Connection { session: self.session, events: self.heard.events, running }, self.heard.batches)
    }
}

impl<L: Library> Session<L> {
    pub fn me(&self) -> Result<Me, Error> {
        self.library.me().ok_or_else(refusal::not_linked)
    }
}

impl<L: Library> Connection<L> {
    /// The next event that does not end the connection. It must not be called again after an error.
    pub async fn next(&mut self) -> Result<Arc<Event>, Error> {
        let event = tokio::select! {
            biased;
            Some(event) = self.events.recv() => event,
            ended = &mut self.running => {
                let ended = ended.unwrap_or_else(|e| Error::passing(format_args!("the library failed: {e}")));
                // Its reason may have come between the two looks.
                let reason = std::iter::from_fn(|| self.events.try_recv().ok()).find_map(|event| Refusal::of(&event));
                return Err(reason.map_or(ended, |refusal| refusal.keep(&self.session.folder)));
            }
        };
        Refusal::of(&event).map_or(Ok(event), |refusal| Err(refusal.keep(&self.session.folder)))
    }

    pub async fn connected(&mut self) -> Result<(), Error> {
        while !matches!(*self.next().await?, Event::Connected(_)) {}
        Ok(())
    }

    pub async fn close(self) {
        let _ = tokio::time::timeout(TIME_TO_STOP, self.session.library.stop()).await;
    }
}
